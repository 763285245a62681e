//! The program under test, as a process.

use std::{
    fs,
    io::{self, Read, Write},
    net::TcpStream,
    path::PathBuf,
    process::{Command, Stdio},
    thread,
};

use serde_json::Value;

use crate::{Namespace, eventually, process::Process, wait::PATIENCE};

/// The path of the controller's binary.
#[derive(Clone)]
pub struct Program(pub PathBuf);

/// A running process, which is killed when dropped.
pub struct Daemon(Process);

#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Program {
    /// `arguments` are split at white space. No cluster but the one that they name can be reached.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(&self.0);
        command.args(arguments.split_whitespace()).env_clear().env("KUBECONFIG", "/nonexistent");
        command
    }

    /// Starts it against `namespace`, with further `arguments`.
    pub fn start(&self, namespace: &Namespace, arguments: &str) -> Daemon {
        Daemon::spawn(namespace, &mut self.command(&format!("{} {arguments}", namespace.flags())))
    }

    pub fn run(&self, arguments: &str) -> Finished {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&self, arguments: &str, input: &str) -> Finished {
        let mut command = self.command(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Finished {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Daemon {
    pub fn spawn(namespace: &Namespace, command: &mut Command) -> Self {
        Self(Process::spawn(command, &namespace.scratch("log")))
    }

    /// Standard output and standard error so far.
    pub fn log(&self) -> String {
        self.0.log()
    }

    #[track_caller]
    pub fn await_log(&self, words: &str) {
        eventually(&format!("{words:?} in the log"), || self.log().contains(words));
    }

    pub fn signal(&mut self, name: &str) {
        self.0.signal(name);
    }

    pub fn is_running(&mut self) -> bool {
        self.0.exit_status().is_none()
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> Option<i32> {
        eventually("the process to end", || !self.is_running());
        self.0.exit_status()?.code()
    }

    /// Where it serves HTTP.
    pub fn address(&self) -> String {
        self.await_log("listening");
        let log = self.log();
        let line = log.lines().find(|line| line.contains("listening")).unwrap();
        let port =
            line.split("127.0.0.1:").nth(1).unwrap().split(|c: char| !c.is_ascii_digit()).next().unwrap();
        format!("127.0.0.1:{port}")
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(&self.address(), path).unwrap()
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    /// One field of a pod in `/status`, or nothing.
    pub fn pod(&self, name: &str, field: &str) -> String {
        let status = self.status();
        let mut pods =
            status["rings"].as_array().unwrap().iter().flat_map(|ring| ring["pods"].as_array().unwrap());
        pods.find(|pod| pod["name"] == name).and_then(|pod| pod[field].as_str()).unwrap_or_default().into()
    }

    /// `series` is without the common prefix, as in `hashring_nodes{name="main"}`.
    pub fn metric(&self, series: &str) -> Option<f64> {
        let start = format!("thanos_receive_controller_{series} ");
        self.get("/metrics").1.lines().find_map(|line| line.strip_prefix(&start)?.parse().ok())
    }

    /// How many warnings of that kind its metrics show.
    pub fn warnings(&self, kind: &str) -> Option<f64> {
        let start = format!("thanos_receive_controller_warnings{{kind=\"{kind}\",");
        self.get("/metrics")
            .1
            .lines()
            .find_map(|line| line.strip_prefix(&start)?.split(' ').nth(1)?.parse().ok())
    }

    /// Waits until it leads and has made a pass with everything read.
    #[track_caller]
    pub fn await_leading(&self) {
        eventually("the controller to lead", || {
            self.status()["role"] == "leader" && self.get("/readyz").0 == 200
        });
    }

    /// A figure of `/proc/PID/status`, such as `VmHWM`.
    pub fn memory_mib(&self, field: &str) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() / 1024.0
    }

    pub fn cpu_seconds(&self) -> f64 {
        let statistics = fs::read_to_string(format!("/proc/{}/schedstat", self.0.id())).unwrap();
        statistics.split_whitespace().next().unwrap().parse::<f64>().unwrap() / 1e9
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("--- log of process {} ---\n{}", self.0.id(), self.log());
        }
    }
}

pub fn http_get(address: &str, path: &str) -> io::Result<(u16, String)> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nHost: {address}\r\n\r\n").as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let (head, body) = answer.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.into()))
}
