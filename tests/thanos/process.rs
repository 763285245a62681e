//! `thanos receive`, as a router or an ingester.

use std::{
    env, fs,
    net::TcpStream,
    path::{Path, PathBuf},
    process::Command,
};

use testbed::{Daemon, Namespace, eventually, free_port, http_get};

pub struct Thanos {
    pub process: Daemon,
    pub grpc: String,
    pub remote_write: String,
    pub http: String,
    data: PathBuf,
    command: Command,
}

pub fn binary() -> PathBuf {
    let on_path = || {
        env::split_paths(&env::var_os("PATH")?)
            .map(|folder| folder.join("thanos"))
            .find(|path| path.is_file())
    };
    let found = env::var_os("THANOS").map(PathBuf::from).or_else(on_path).filter(|path| path.is_file());
    found.expect("these tests need Thanos 0.41: put `thanos` on PATH, or name the binary in THANOS")
}

impl Thanos {
    pub fn ingester(ns: &Namespace) -> Self {
        Self::start(ns, ns.scratch("tsdb"), &[], &[])
    }

    /// One that takes remote writes itself, keeps them in `data`, and uploads to the folder `bucket`.
    pub fn uploader(ns: &Namespace, data: &Path, bucket: &Path) -> Self {
        let bucket =
            format!("--objstore.config={{type: FILESYSTEM, config: {{directory: {}}}}}", bucket.display());
        Self::start(ns, data.into(), &[&bucket], &[])
    }

    pub fn router(ns: &Namespace, file: &Path, flags: &str) -> Self {
        Self::router_with(ns, file, flags, &[])
    }

    pub fn router_with(ns: &Namespace, file: &Path, flags: &str, env: &[(&str, &str)]) -> Self {
        let file = format!("--receive.hashrings-file={}", file.display());
        Self::start(
            ns,
            ns.scratch("tsdb"),
            &flags.split_whitespace().chain([file.as_str()]).collect::<Vec<_>>(),
            env,
        )
    }

    /// One that is Ready, but can store nothing for `tenant`.
    pub fn ingester_without_room(ns: &Namespace, tenant: &str) -> Self {
        let thanos = Self::ingester(ns);
        fs::create_dir_all(&thanos.data).unwrap();
        fs::write(thanos.data.join(tenant), "a file where the folder should be").unwrap();
        thanos
    }

    /// Returns once it is ready or has exited.
    fn start(ns: &Namespace, data: PathBuf, flags: &[&str], env: &[(&str, &str)]) -> Self {
        let [grpc, http, remote_write, capnproto] = [(); 4].map(|()| format!("127.0.0.1:{}", free_port()));
        let mut command = Command::new(binary());
        command.env_clear().envs(env.iter().copied()).arg("receive").args(flags).args([
            format!("--grpc-address={grpc}"),
            format!("--http-address={http}"),
            format!("--remote-write.address={remote_write}"),
            format!("--receive.capnproto-address={capnproto}"),
            format!("--tsdb.path={}", data.display()),
            format!("--label=replica=\"{grpc}\""),
        ]);
        let mut thanos =
            Self { process: Daemon::spawn(ns, &mut command), grpc, remote_write, http, data, command };
        thanos.await_start();
        thanos
    }

    /// Cleanly, and with the same addresses and data.
    pub fn restart(&mut self, ns: &Namespace) {
        self.process.signal("TERM");
        self.process.await_exit();
        self.process = Daemon::spawn(ns, &mut self.command);
        self.await_start();
    }

    fn await_start(&mut self) {
        // Thanos can be ready a moment before it listens for remote writes.
        eventually("Thanos to be ready, or to exit", || {
            (self.is_ready() && TcpStream::connect(&self.remote_write).is_ok()) || !self.process.is_running()
        });
    }

    pub fn is_ready(&self) -> bool {
        http_get(&self.http, "/-/ready").is_ok_and(|(code, _)| code == 200)
    }

    pub fn metric(&self, series: &str) -> Option<f64> {
        let (_, page) = http_get(&self.http, "/metrics").ok()?;
        page.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
    }
}
