//! Running a plan's tasks: on threads, or one step at a time under a virtual clock.

mod background;
mod control;
mod control_thread;
mod coordinator;
mod job;
mod memory;
mod monitor;
mod opening;
mod query;
#[cfg(test)]
mod races;
mod runner;
#[doc(hidden)]
mod simulation;
mod snapshots;
mod threads;
mod worker;

pub use job::{Job, JobHandle};
pub use query::{QueryError, StateQuery};
pub use simulation::Simulation;
