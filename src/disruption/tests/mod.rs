//! The guard, played out on a virtual clock beside the rules of membership.

mod cluster;
mod histories;
mod rollouts;
mod states;
