//! Runs planned operations on `manifests/example` under a write load, and counts what they cost.
//!
//! `cargo run --example drill -- --context NAME rollout`. docs/performance.md has the method.

mod cluster;
mod install;
mod layout;
mod load;
mod operations;
mod sender;

use std::{path::PathBuf, process::ExitCode, time::Instant};

use anyhow::ensure;
use clap::Parser;

use cluster::Cluster;
use layout::Layout;
use operations::Operation;

/// Installs the example in a namespace of its own, runs each operation under a write load, and removes it again.
/// Exits 1 if a write failed or a sample could not be read.
#[derive(Parser)]
pub struct Options {
    /// The kubeconfig's context. There is no default, so that no cluster is used by accident
    #[arg(long, value_name = "NAME")]
    context: String,
    /// The controller's image, which the nodes must have or be able to pull
    #[arg(long, default_value = concat!("thanos-receive-controller:", env!("CARGO_PKG_VERSION")))]
    image: String,
    /// How writes reach the receivers
    #[arg(long, default_value = "routers")]
    layout: Layout,
    /// For comparison: let Kubernetes roll the pods, under a static budget
    #[arg(long)]
    without_guard: bool,
    /// Allow the operation `nodes`, which evicts other people's pods too
    #[arg(long)]
    drain_nodes: bool,
    /// A folder that all nodes share and anyone may write, as the bucket. `scale`, `series` and `wipe` need it
    #[arg(long, value_name = "PATH")]
    bucket_dir: Option<PathBuf>,
    /// Keep the samples on an emptyDir, and not on a claim. It needs --bucket-dir
    #[arg(long, requires = "bucket_dir")]
    empty_dir: bool,
    #[arg(required = true)]
    operations: Vec<Operation>,
}

fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    let has = |operation| options.operations.contains(&operation);
    ensure!(
        options.drain_nodes || !(has(Operation::Nodes) || has(Operation::Wipe)),
        "`nodes` and `wipe` drain nodes that have a receiver; pass --drain-nodes"
    );
    ensure!(
        options.bucket_dir.is_some()
            || !(has(Operation::Scale) || has(Operation::Series) || has(Operation::Wipe)),
        "`scale`, `series` and `wipe` need a bucket; pass --bucket-dir"
    );
    ensure!(
        !options.without_guard || !(has(Operation::Series) || has(Operation::Memory)),
        "`series` and `memory` need the guard; drop --without-guard"
    );
    ensure!(
        options.layout != Layout::Routing || !(has(Operation::Routers) || has(Operation::Deaf)),
        "`routers` and `deaf` need separate routers; choose another --layout"
    );

    let cluster = Cluster::enter(&options.context)?;
    install::example(&cluster, &options)?;
    let (mut rows, mut is_clean) = (Vec::new(), true);
    for &operation in &options.operations {
        operations::await_rest(&cluster)?;
        eprintln!("{operation}: begins");
        operation.cause_fault(&cluster, &options)?;
        let began = Instant::now();
        let tally = load::during(&cluster, options.layout, || operation.run(&cluster, &options))?;
        // With Cap'n Proto, Thanos itself stalls on one dead address.
        let excused = if options.layout == Layout::Capnproto { tally.stalled } else { 0 };
        is_clean &= match operation {
            Operation::Memory => tally.missing == 0,
            _ => tally.failed == excused && tally.unreadable == 0,
        };
        let (missing, seconds) = (tally.missing, began.elapsed().as_secs());
        rows.push(format!("{operation}: {tally}, {missing} samples were missing at the end, in {seconds} s"));
        eprintln!("{}", rows[rows.len() - 1]);
    }
    println!("{}", rows.join("\n"));
    Ok(if is_clean { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
