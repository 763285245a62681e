//! A real etcd, kube-apiserver and StatefulSet controller on loopback, and the means to play
//! everything around them: the kubelet, the network and the user.
//!
//! The interface is blocking, and panics on anything unexpected.

mod api;
mod control_plane;
mod daemon;
mod history;
mod metrics_page;
mod namespace;
mod ports;
mod process;
mod relay;
pub mod remote_write;
pub mod tools;
mod wait;
mod workload;

use std::path::{Path, PathBuf};

pub use api::Api;
pub use control_plane::{Call, ControlPlane};
pub use daemon::{Daemon, Finished, Program, http_get};
pub use history::{History, members_of};
pub use metrics_page::{Behaviour, Counter, MetricsPage};
pub use namespace::{ACCOUNT, BASE, FILE, GENERATED, Namespace, yaml_documents};
pub use ports::free_port;
pub use relay::{Relay, Treatment};
pub use wait::{eventually, eventually_eq, within};
pub use workload::{LABEL, RING_LABEL, managed_stateful_set, pods, receiving, stateful_set, storing};

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(path)
}
