//! Objects as they come over the wire. Only the fields that the rules read are parsed.

mod meta;
mod pod;
mod slice;
mod stateful_set;

pub(super) use meta::Object;
pub use pod::{POD_NAME_LABEL, PodObject};
pub(super) use slice::SliceObject;
pub use stateful_set::SetObject;
