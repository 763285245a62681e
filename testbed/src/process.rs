//! Children and folders that do not outlive this process, even if it is killed.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
};

/// A shell that runs a clean-up when its standard input closes without a word, as it does when we die.
pub(crate) struct Watchdog(Child);

pub(crate) struct Process {
    child: Child,
    watchdog: Option<Watchdog>,
    log: PathBuf,
}

impl Watchdog {
    /// `script` gets `subject` as `$1`.
    pub fn new(script: &str, subject: impl AsRef<std::ffi::OsStr>) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("read -r _ || {{ {script}; }}"), "watchdog"]).arg(subject);
        // In a group of its own, it survives the Ctrl-C that ends us.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self(shell.spawn().unwrap())
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        writeln!(self.0.stdin.take().unwrap()).ok();
        self.0.wait().ok();
    }
}

impl Process {
    /// Both of its outputs go to the file `log`.
    pub fn spawn(command: &mut Command, log: &Path) -> Self {
        let output = File::create(log).unwrap();
        command.stdin(Stdio::null()).stdout(output.try_clone().unwrap()).stderr(output);
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let watchdog = Some(Watchdog::new(r#"kill -s KILL "$1""#, child.id().to_string()));
        Self { child, watchdog, log: log.into() }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap()).into()
    }

    pub fn signal(&mut self, name: &str) {
        assert_eq!(self.exit_status(), None, "it has ended:\n{}", self.log());
        assert!(
            Command::new("sh")
                .args(["-c", &format!("kill -s {name} {}", self.id())])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        let status = self.child.try_wait().unwrap();
        // Its id may now be given to a stranger.
        self.watchdog.take_if(|_| status.is_some());
        status
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.watchdog = None;
        self.child.wait().ok();
    }
}
