//! What Thanos does: its hashrings file, its flags and its metrics. Nothing here knows of Kubernetes's API.

mod command_line;
mod counters;
mod hashring;
mod metrics_page;
mod probe;
mod series_limits;
mod storage;
mod storage_flags;
mod storage_metrics;
mod tenant;
mod version;

pub use command_line::{CommandLine, FlagValue, UNKNOWN, expand_references};
pub use counters::{Counters, Detail, Metrics, NoAnswer, NotableTenants, Writes};
pub use hashring::{
    Algorithm, Defect, Digests, Endpoint, EndpointFormat, FileError, Hashrings, KNOWN_KEYS, Layout, Loadable,
    Matcher, Member, Ring, RingId, RouterFlags, Routers, TenantTable, ZoneSizes, check_file, routes,
    share_moved,
};
pub use metrics_page::CounterReader;
pub use probe::{CAPNPROTO_PORT, Probe, WritePorts};
pub use series_limits::SeriesLimits;
#[cfg(test)]
pub use storage::StorageToken;
pub use storage::{DataDir, OutOfOrder, Shipping, StorageHarm, StorageSpec};
pub use storage_flags::storage_spec;
pub use storage_metrics::{EarlierSyncs, Storage, shows_deleted_tenants};
pub use tenant::{TenantId, is_exact_name};
pub use version::Image;
