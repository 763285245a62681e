//! What users install: the manifests, the chart, the alerts, the dashboard and the manual.

mod argocd;
mod imports;
mod manifests;
mod manual;
mod monitoring;
mod policy;

use std::{fs, process::Command};

use testbed::{repository, tools};

fn read(path: &str) -> String {
    fs::read_to_string(repository(path)).unwrap()
}

/// Runs a tool in the repository, and returns its output, or its complaint.
fn try_tool(tool: &str, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(tools::find(tool));
    command.args(arguments.split_whitespace()).current_dir(repository("")).env("KUBECONFIG", "/nonexistent");
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

#[track_caller]
fn tool(tool: &str, arguments: &str) -> String {
    try_tool(tool, arguments).unwrap_or_else(|complaint| panic!("{tool} {arguments}: {complaint}"))
}
