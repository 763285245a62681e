//! The hashrings file: how it is read and written, what Thanos can load, and where it sends series.
//!
//! Nothing here knows of Kubernetes.

mod digest;
mod gate;
mod glob;
mod keys;
mod meaning;
mod placement;
mod quorum;
mod read;
mod ring;
mod routers;
mod routing;
mod sharding;
mod usable;
mod write;
mod zones;

pub use digest::Digests;
pub use gate::{Loadable, check_file};
pub use keys::KNOWN_KEYS;
pub use placement::{Layout, share_moved};
pub use quorum::Member;
pub use read::FileError;
pub use ring::{Algorithm, Endpoint, EndpointFormat, Hashrings, Ring, RingId};
pub use routers::Routers;
pub use routing::{Matcher, TenantTable, routes};
pub use usable::{Defect, RouterFlags};
pub use zones::ZoneSizes;
