//! The guard, played out on a virtual clock beside the rules of membership.

mod cluster;
mod disks;
mod evidence;
mod holds;
mod retiring;
mod rollouts;
mod states;
mod traffic;
