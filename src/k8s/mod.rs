//! Everything that talks to Kubernetes.

mod annotate;
mod api;
mod budgets;
mod cache;
mod configmap;
mod connection;
mod controllers;
mod decode;
mod events;
mod lease;
mod names;
mod objects;
mod pod_page;
mod pod_probe;
mod pod_spec;
mod reflector;
mod retry;
mod ring_pods;
mod routers;
mod tasks;
mod watches;

pub use annotate::Annotator;
pub use api::Api;
pub use budgets::{BudgetClient, GENERATED_LABEL};
pub use cache::{Cache, changed};
pub use connection::Credentials;
pub use controllers::ControllerPod;
pub use events::Recorder;
pub use lease::{Election, LeaseTiming};
pub use names::weigh_domain;
pub use objects::{POD_NAME_LABEL, PodObject, SetObject};
pub use pod_page::PodPage;
pub use pod_probe::probe;
pub use tasks::Tasks;
pub use watches::{Watches, follow_generated};
