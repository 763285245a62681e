//! A namespace of its own in the user's cluster, by way of kubectl. Dropping it removes that.

use std::{
    io::{BufRead, BufReader},
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

/// Longer than any operation should take.
const PATIENCE: Duration = Duration::from_mins(40);

static IS_INTERRUPTED: AtomicBool = AtomicBool::new(false);

pub struct Cluster {
    context: String,
    pub namespace: String,
    /// `kubectl proxy`, and its address on loopback.
    proxy: Option<(Child, String)>,
}

impl Cluster {
    pub fn enter(context: &str) -> anyhow::Result<Self> {
        // kubectl would take an empty one for its current context.
        ensure!(!context.is_empty(), "--context is empty; name one of `kubectl config get-contexts`");
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        thread::spawn(move || {
            IS_INTERRUPTED.store(runtime.block_on(tokio::signal::ctrl_c()).is_ok(), Ordering::Relaxed)
        });

        let namespace = format!("thanos-drill-{}", testbed::remote_write::unix_millis());
        run(Command::new("kubectl").args(["--context", context, "create", "namespace", &namespace]))?;
        eprintln!("created the namespace {namespace}");
        let mut cluster = Self { context: context.into(), namespace, proxy: None };

        let mut proxy = cluster.command("proxy --port=0").stdout(Stdio::piped()).spawn()?;
        let greeting = proxy.stdout.take().and_then(|output| BufReader::new(output).lines().next()?.ok());
        let address = greeting.as_ref().and_then(|line| line.split_whitespace().last());
        cluster.proxy = Some((proxy, address.context("`kubectl proxy` did not start")?.into()));
        Ok(cluster)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new("kubectl");
        command
            .args(["--context", &self.context, "--namespace", &self.namespace])
            .args(words.split_whitespace());
        command
    }

    pub fn kubectl(&self, words: &str) -> anyhow::Result<String> {
        run(&mut self.command(words))
    }

    pub fn list(&self, words: &str) -> anyhow::Result<Vec<Value>> {
        let mut list: Value = serde_json::from_str(&self.kubectl(&format!("get {words} -o json"))?)?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    pub fn proxy_address(&self) -> &str {
        self.proxy.as_ref().map_or("", |(_, address)| address)
    }

    /// That address, and the path at which the API server passes each request on. `kind` is `pods` or `services`.
    pub fn proxy_to(&self, kind: &str, name: &str, port: u16) -> (&str, String) {
        (self.proxy_address(), format!("/api/v1/namespaces/{}/{kind}/{name}:{port}/proxy", self.namespace))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some((mut proxy, _)) = self.proxy.take() {
            proxy.kill().and_then(|()| proxy.wait()).ok();
        }
        eprintln!("removing the namespace {}", self.namespace);
        // A namespace that still has pods is looked at again only after half their grace period.
        self.kubectl("delete statefulsets,deployments --all --cascade=foreground --timeout=5m").ok();
        if let Err(error) = self.kubectl(&format!("delete namespace {} --timeout=5m", self.namespace)) {
            eprintln!("{error}; remove it by hand");
        }
    }
}

pub fn run(command: &mut Command) -> anyhow::Result<String> {
    let output = command.output().context("cannot run kubectl; put it on PATH")?;
    ensure!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}

pub fn wait_until(what: &str, mut is_done: impl FnMut() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let deadline = Instant::now() + PATIENCE;
    eprintln!("  waiting for {what}");
    while !is_done()? {
        if IS_INTERRUPTED.load(Ordering::Relaxed) || Instant::now() > deadline {
            bail!("gave up waiting for {what}");
        }
        thread::sleep(Duration::from_secs(3));
    }
    Ok(())
}

pub fn pause(why: &str, seconds: u64) -> anyhow::Result<()> {
    let end = Instant::now() + Duration::from_secs(seconds);
    wait_until(&format!("{seconds} s, {why}"), || Ok(Instant::now() >= end))
}
