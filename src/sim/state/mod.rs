//! The parts of the cluster, as plain data.

mod api_server;
mod faults;
mod pods;
mod process;
mod receiver;
mod router;
mod volume;

pub use api_server::{ApiServer, MAIN_RING, NodeDrain, SetManifest};
pub use faults::{Faults, Refusable};
pub use pods::{MOST_ORDINALS, OWN_SET, PodKey, PodSet, SET_NAMES};
pub use process::{ALL_CACHES, ControllerProcess, InFlight, LATENCY};
pub use receiver::{AHEAD, PodPhase, PodTemplate, ProcessCounters, Receiver, Sickness};
pub use router::Router;
pub use volume::{DataVolume, Head};
