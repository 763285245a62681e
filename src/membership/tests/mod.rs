//! The rules, played out on a virtual clock.

mod bases;
mod histories;
mod joining;
mod leaving;
mod usability;
mod world;
