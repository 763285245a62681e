//! Finds the programs that the tests run, or installs pinned versions once under `target/tools`.

use std::{
    env,
    fs::{self, File},
    io::{Write, stderr},
    path::{Path, PathBuf},
    process::Command,
};

use crate::repository;

/// Programs, and the conda-forge package that has each.
const FROM_CONDA: [(&str, &str); 8] = [
    ("actionlint", "actionlint=1.7.12"),
    ("argocd", "argocd-cli=3.4.3"),
    ("etcd", "etcd=3.4.16"),
    ("kube-apiserver", "kubernetes-server=1.34.3"),
    ("kube-controller-manager", "kubernetes-server=1.34.3"),
    ("kubectl", "kubernetes-client=1.34.3"),
    ("helm", "kubernetes-helm=4.2.0"),
    ("kustomize", "kustomize=5.8.1"),
];

pub fn find(program: &str) -> PathBuf {
    if let Some(path) = installed(program) {
        return path;
    }
    match FROM_CONDA.iter().find(|(name, _)| *name == program) {
        Some((_, package)) => {
            install_once(package, |prefix| from_conda(package, prefix)).join("bin").join(program)
        }
        None if program == "promtool" => install_once(program, promtool_from_apt).join("usr/bin/promtool"),
        None => panic!("{program} is needed; put it on PATH"),
    }
}

fn installed(program: &str) -> Option<PathBuf> {
    let folders = ["KUBEBUILDER_ASSETS", "PATH"].into_iter().filter_map(env::var_os);
    folders
        .flat_map(|list| env::split_paths(&list).collect::<Vec<_>>())
        .map(|folder| folder.join(program))
        .find(|path| path.is_file())
}

fn install_once(package: &str, install: impl FnOnce(&Path)) -> PathBuf {
    let tools = repository("target/tools");
    fs::create_dir_all(&tools).unwrap();
    let lock = File::create(tools.join("lock")).unwrap();
    lock.lock().unwrap();
    let prefix = tools.join(package.replace('=', "-"));
    let done = prefix.join("complete");
    if !done.exists() {
        // Not `eprintln!`, which the test harness would hold back.
        writeln!(stderr(), "Installing {package} under target/tools. This happens once.").ok();
        fs::remove_dir_all(&prefix).ok();
        install(&prefix);
        File::create(done).unwrap();
    }
    prefix
}

fn from_conda(package: &str, prefix: &Path) {
    let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(installed).unwrap_or_else(|| {
        panic!("{package} is needed: install micromamba, mamba or conda, or put its programs on PATH or in KUBEBUILDER_ASSETS")
    });
    let mut create = Command::new(installer);
    create
        .args(["create", "--yes", "--override-channels", "--channel=conda-forge", "--prefix"])
        .arg(prefix)
        .arg(package);
    run(&mut create)
        .unwrap_or_else(|output| panic!("could not install {package} from conda-forge:\n{output}"));
}

/// conda-forge's Prometheus lacks promtool. With package lists of its own, apt needs no root.
fn promtool_from_apt(prefix: &Path) {
    const ADVICE: &str =
        "promtool is needed, and apt could not fetch it: install Prometheus and put promtool on PATH";
    let apt = prefix.join("apt");
    fs::create_dir_all(apt.join("partial")).unwrap();
    let apt_get = |arguments: &[&str]| {
        let options =
            ["Dir::State::Lists", "Dir::Cache"].map(|option| format!("-o{option}={}", apt.display()));
        run(Command::new("apt-get").args(options).args(arguments).current_dir(&apt))
    };
    apt_get(&["update"]).ok();
    // Newer releases give promtool a package of its own.
    let download = apt_get(&["download", "promtool"]).or_else(|_| apt_get(&["download", "prometheus"]));
    download.unwrap_or_else(|output| panic!("{ADVICE}:\n{output}"));
    let mut files = apt.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let package =
        files.find(|path| path.extension().is_some_and(|extension| extension == "deb")).expect(ADVICE);
    run(Command::new("dpkg-deb").arg("--extract").arg(package).arg(prefix))
        .unwrap_or_else(|output| panic!("{ADVICE}:\n{output}"));
    fs::remove_dir_all(apt).unwrap();
}

/// What the command printed is in the error.
fn run(command: &mut Command) -> Result<(), String> {
    let output = command.output().map_err(|error| error.to_string())?;
    let printed = || String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned();
    if output.status.success() { Ok(()) } else { Err(printed()) }
}
