//! The whole system on a virtual clock, around the real `Core`.
//!
//! | Module | Is |
//! |---|---|
//! | `setup` | What differs from one cluster to the next |
//! | `state`, `simulation` | The cluster as plain data, and the clock that moves it |
//! | `controller`, `objects`, `answers` | The process around the core, what its watches show, and what its calls do |
//! | `kubernetes` | The StatefulSet controller, kubelets and node drains |
//! | `receivers`, `routers`, `placement` | Thanos: heads and blocks, forwards, and where a series goes |
//! | `series` | The series in the heads, and the size that they need |
//! | `operator`, `faults` | What people do, and what goes wrong |
//! | `histories` | Which of those may happen together, drawn at random |
//! | `checks`, `endings` | What must hold at each moment, and in the end |
//!
//! Pods move and writes flow once a second, as a rule. The controller steps to the millisecond.

mod answers;
mod checks;
mod controller;
mod endings;
mod faults;
mod histories;
mod kubernetes;
mod objects;
mod operator;
mod placement;
mod receivers;
mod routers;
mod series;
mod setup;
mod simulation;
mod state;
mod tests;
