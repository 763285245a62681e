//! Starts the three programs of the control plane.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex},
};

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{
    Api, eventually, free_port,
    process::{Process, Watchdog},
    tools,
};

pub struct ControlPlane {
    pub admin: Api,
    pub port: u16,
    etcd_url: String,
    api_server: Mutex<Option<Process>>,
    manager: Mutex<Option<Process>>,
    _etcd: Process,
    folder: TempDir,
    _folder_watchdog: Watchdog,
}

/// A call that a service account made, from the audit log.
#[derive(Clone, Debug, PartialEq)]
pub struct Call {
    pub verb: String,
    pub resource: String,
    pub code: u64,
    pub unix_millis: i64,
}

impl Call {
    pub fn is_write(&self) -> bool {
        !["get", "list", "watch"].contains(&self.verb.as_str())
    }
}

impl ControlPlane {
    /// The one that the tests of this process share, each in a namespace of its own.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<ControlPlane> = LazyLock::new(ControlPlane::start);
        &SHARED
    }

    pub fn start() -> Self {
        let [etcd, _, manager] = ["etcd", "kube-apiserver", "kube-controller-manager"].map(tools::find);
        let folder = tempfile::Builder::new().prefix("control-plane-").tempdir().unwrap();
        let watchdog = Watchdog::new(r#"sleep 1; rm -rf "$1""#, folder.path());
        let dir = folder.path();
        let token = write_credentials(dir);
        let [port, etcd_port, peer_port] = [(); 3].map(|()| free_port());

        let etcd_url = format!("http://127.0.0.1:{etcd_port}");
        let etcd_flags = format!(
            "--data-dir=etcd --listen-client-urls={etcd_url} --advertise-client-urls={etcd_url} \
             --listen-peer-urls=http://127.0.0.1:{peer_port}"
        );
        let etcd = spawn(&etcd, &etcd_flags, dir);
        let admin_config = kubeconfig(&format!("https://127.0.0.1:{port}"), dir, json!({"token": token}));
        fs::write(dir.join("admin"), admin_config.to_string()).unwrap();
        let admin = Api::new(&admin_config);
        let api_server = start_api_server(dir, &etcd_url, port, &admin);
        let manager_flags = "--kubeconfig=admin --leader-elect=false --secure-port=0 \
             --controllers=statefulset,disruption,endpointslice,garbagecollector --kube-api-qps=2000 --kube-api-burst=2000";
        let manager = spawn(&manager, manager_flags, dir);
        Self {
            admin,
            port,
            etcd_url,
            api_server: Some(api_server).into(),
            manager: Some(manager).into(),
            _etcd: etcd,
            folder,
            _folder_watchdog: watchdog,
        }
    }

    pub fn kill_api_server(&self) {
        self.api_server.lock().unwrap().take();
    }

    pub fn kill_stateful_set_controller(&self) {
        self.manager.lock().unwrap().take();
    }

    /// Returns once it is ready.
    pub fn restart_api_server(&self) {
        *self.api_server.lock().unwrap() =
            Some(start_api_server(self.folder.path(), &self.etcd_url, self.port, &self.admin));
    }

    /// A file of the control plane: `admin` is a kubeconfig, and `ca.crt` the authority.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn kubeconfig(&self, server: &str, user: Value) -> Value {
        kubeconfig(server, self.folder.path(), user)
    }

    pub(crate) fn calls_by(&self, user: &str) -> Vec<Call> {
        let log = fs::read_to_string(self.path("audit.log")).unwrap();
        let user = format!(r#""username":"{user}""#);
        let entries = log
            .lines()
            .filter(|line| line.contains(&user))
            .filter_map(|line| serde_json::from_str::<Value>(line).ok());
        // A watch is logged when it starts, and again when it ends.
        let once_each =
            entries.filter(|entry| (entry["verb"] == "watch") == (entry["stage"] == "ResponseStarted"));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        once_each
            .map(|entry| Call {
                verb: text(&entry["verb"]),
                resource: text(&entry["objectRef"]["resource"]),
                code: entry["responseStatus"]["code"].as_u64().unwrap_or(0),
                unix_millis: text(&entry["requestReceivedTimestamp"])
                    .parse::<k8s_openapi::jiff::Timestamp>()
                    .unwrap()
                    .as_millisecond(),
            })
            .collect()
    }
}

fn start_api_server(dir: &Path, etcd_url: &str, port: u16, admin: &Api) -> Process {
    let flags = format!(
        "--etcd-servers={etcd_url} --bind-address=127.0.0.1 --advertise-address=127.0.0.1 --secure-port={port} \
         --endpoint-reconciler-type=none --tls-cert-file=api.crt --tls-private-key-file=api.key \
         --token-auth-file=tokens --authorization-mode=RBAC --disable-admission-plugins=ServiceAccount \
         --enable-admission-plugins=OwnerReferencesPermissionEnforcement --feature-gates=HostnameOverride=true \
         --service-account-key-file=api.pub --service-account-signing-key-file=api.key \
         --service-account-issuer=https://127.0.0.1 --service-cluster-ip-range=10.0.0.0/24 \
         --audit-policy-file=audit.json --audit-log-path=audit.log"
    );
    let mut server = spawn(&tools::find("kube-apiserver"), &flags, dir);
    eventually("the API server to be ready", || {
        assert_eq!(server.exit_status(), None, "the API server has ended:\n{}", server.log());
        admin.try_call("GET", "/readyz", &Value::Null).is_ok()
    });
    server
}

fn spawn(program: &Path, flags: &str, dir: &Path) -> Process {
    let log = dir.join(program.file_name().unwrap()).with_extension("log");
    Process::spawn(Command::new(program).args(flags.split_whitespace()).current_dir(dir), &log)
}

/// Returns the administrator's token.
fn write_credentials(dir: &Path) -> String {
    // rustls refuses a server certificate that is its own authority.
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(DnType::CommonName, "testbed authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate = CertificateParams::new(["127.0.0.1".into(), "localhost".into()])
        .unwrap()
        .signed_by(&key, &authority)
        .unwrap();
    let token: String =
        KeyPair::generate().unwrap().public_key_raw().iter().map(|byte| format!("{byte:02x}")).collect();
    let audit = json!({
        "apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"],
        "rules": [{"level": "Metadata", "userGroups": ["system:serviceaccounts"]}],
    });
    for (name, contents) in [
        ("ca.crt", authority.pem()),
        ("api.crt", certificate.pem()),
        ("api.key", key.serialize_pem()),
        ("api.pub", key.public_key_pem()),
        ("tokens", format!("{token},admin,admin,system:masters\n")),
        ("audit.json", audit.to_string()),
    ] {
        fs::write(dir.join(name), contents).unwrap();
    }
    token
}

fn kubeconfig(server: &str, dir: &Path, user: Value) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "testbed",
        "clusters": [{"name": "testbed", "cluster": {"server": server, "certificate-authority": dir.join("ca.crt")}}],
        "users": [{"name": "testbed", "user": user}],
        "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "testbed"}}],
    })
}
