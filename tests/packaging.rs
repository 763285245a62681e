//! Each way of getting the binary gives one that does the main job, away from this checkout.
//!
//! These build the whole program several times, so plain `cargo test` leaves them out:
//! run `cargo test --test packaging`.

use std::{
    env::consts::ARCH,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, PoisonError},
};

use testbed::{
    ACCOUNT, BASE, ControlPlane, Daemon, GENERATED, Namespace, Program, pods, repository, stateful_set,
};

const NAME: &str = env!("CARGO_PKG_NAME");
const MODE: &str = "--allow-only-ready-replicas --replication-factor=3";

#[track_caller]
fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
}

/// All builds share one folder, so that the dependencies are compiled once.
fn build_folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("packaging")
}

fn cargo(arguments: &str) -> Command {
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .args(arguments.split_whitespace())
        .current_dir(repository(""))
        .env("CARGO_TARGET_DIR", build_folder());
    cargo
}

fn does_the_main_job(start: impl FnOnce(&Namespace) -> Command) {
    let ns = ControlPlane::shared().namespace();
    ns.deploy(&stateful_set("r", 5));
    ns.unready("r-4");
    let history = ns.history();
    let mut daemon = Daemon::spawn(&ns, &mut start(&ns));
    history.await_members(&pods("r", 0..4));
    ns.scale("r", 3);
    history.await_exactly(&[pods("r", 0..4), pods("r", 0..3)]);
    assert_eq!(daemon.metric("leader"), Some(1.0));
    daemon.signal("TERM");
    assert_eq!(daemon.await_exit(), Some(0));
}

fn installs_from(flag: &str, source: &str) {
    // They all leave their binary at the same path before it is copied.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let root = tempfile::tempdir().unwrap();
    let turn = ONE_AT_A_TIME.lock().unwrap_or_else(PoisonError::into_inner);
    // Cargo goes by file times, and could take another source's build for this one's.
    run(&mut cargo(&format!("clean --package {NAME}")));
    run(cargo("install --locked --debug").args([flag, source, "--root"]).arg(root.path()));
    drop(turn);
    does_the_main_job(|ns| {
        let mut command =
            Program(root.path().join("bin").join(NAME)).command(&format!("{} {MODE}", ns.flags()));
        command.current_dir(root.path());
        command
    });
}

#[test]
fn cargo_install_from_the_path() {
    installs_from("--path", ".");
}

#[test]
fn cargo_install_from_a_clone() {
    let clone = tempfile::tempdir().unwrap();
    run(Command::new("git").arg("clone").arg(repository("")).arg(clone.path()));
    installs_from("--git", &format!("file://{}", clone.path().display()));
}

#[test]
fn cargo_install_from_the_packaged_crate() {
    run(&mut cargo("package --locked --allow-dirty --no-verify"));
    let name = format!("{NAME}-{}", env!("CARGO_PKG_VERSION"));
    let unpacked = tempfile::tempdir().unwrap();
    run(Command::new("tar")
        .arg("-xf")
        .arg(build_folder().join(format!("package/{name}.crate")))
        .arg("-C")
        .arg(unpacked.path()));
    installs_from("--path", unpacked.path().join(name).to_str().unwrap());
}

#[test]
fn the_images_static_binary_works_in_an_empty_root_as_any_user() {
    let dockerfile = fs::read_to_string(repository("Dockerfile")).unwrap();
    let quoted_after = |start: &str| dockerfile.split(start).nth(1).unwrap().split('"').nth(1).unwrap();
    let (rustflags, entrypoint) = (quoted_after("ENV RUSTFLAGS="), quoted_after("ENTRYPOINT"));
    let target = format!("{ARCH}-unknown-linux-gnu");
    assert!(dockerfile.contains(&target) && dockerfile.contains("cargo build --release --locked --target"));

    // Only what .dockerignore lets through, so that a file missing from the build context shows.
    let context = build_folder().join("context");
    fs::remove_dir_all(&context).ok();
    fs::create_dir_all(&context).unwrap();
    let ignore = fs::read_to_string(repository(".dockerignore")).unwrap();
    let admitted = ignore.lines().filter_map(|line| line.strip_prefix('!'));
    run(Command::new("cp").arg("-Rp").args(admitted).arg(&context).current_dir(repository("")));
    run(cargo(&format!("build --release --locked --target {target}"))
        .current_dir(&context)
        .env("RUSTFLAGS", rustflags));

    let root = tempfile::tempdir().unwrap();
    fs::set_permissions(&root, fs::Permissions::from_mode(0o755)).unwrap();
    let place = |path: &str| {
        let path = root.path().join(path.trim_start_matches('/'));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    };
    fs::copy(build_folder().join(&target).join("release").join(NAME), place(entrypoint)).unwrap();
    // Some clusters give the API server's address as a name, which the static C library must resolve.
    fs::write(place("/etc/hosts"), "127.0.0.1 localhost\n").unwrap();
    for host in ["127.0.0.1", "localhost"] {
        does_the_main_job(|ns| {
            let secret = |name| place(&format!("/var/run/secrets/kubernetes.io/serviceaccount/{name}"));
            fs::write(secret("token"), ns.token(ACCOUNT)).unwrap();
            fs::write(secret("namespace"), &ns.name).unwrap();
            fs::copy(ns.plane.path("ca.crt"), secret("ca.crt")).unwrap();
            let mut command = confined_to(root.path());
            let flags = format!(
                "--namespace={} --configmap-name={BASE} --configmap-generated-name={GENERATED} {MODE}",
                ns.name
            );
            command.arg(entrypoint).args(flags.split_whitespace()).arg("--internal-addr=127.0.0.1:0");
            command
                .env_clear()
                .env("KUBERNETES_SERVICE_HOST", host)
                .env("KUBERNETES_SERVICE_PORT", ns.plane.port.to_string());
            command
        });
    }
}

/// Runs a program in `root`, under a user id such as OpenShift assigns.
fn confined_to(root: &Path) -> Command {
    let is_superuser = root.metadata().unwrap().uid() == 0;
    let mut command = Command::new(testbed::tools::find(if is_superuser { "chroot" } else { "unshare" }));
    if is_superuser {
        command.arg("--userspec=1000680000:0");
    } else {
        command.args(["--map-user=1000680000", "--root"]);
    }
    command.arg(root);
    command
}
