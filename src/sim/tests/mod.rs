//! Histories, by what they are about. `script` has the words that they are written in.

mod budgets;
mod checks;
mod evidence;
mod health;
mod holds;
mod layouts;
mod losses;
mod memory;
mod operations;
mod queries;
mod restarts;
mod retiring;
mod rollouts;
mod script;
mod sizing;
mod slow;
mod status;
