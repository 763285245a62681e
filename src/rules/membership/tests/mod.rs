//! The rules, played out on a virtual clock.

mod addresses;
mod bases;
mod edits;
mod histories;
mod joining;
mod leaving;
mod manual;
mod routers;
mod usability;
pub mod world;
mod zones;
