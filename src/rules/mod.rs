//! The rules.

pub mod guard;
pub mod membership;
pub use guard::{GuardDecision, GuardMemory};
pub use membership::MembershipDecision;
