//! Fixed jobs on generated records, each with a checksum that any engine can reproduce.

mod command_line;
mod deadline;
#[cfg(doctest)]
mod manual;
mod records;
mod tally;
#[cfg(test)]
mod tests;
#[cfg(feature = "cluster")]
mod traffic;
pub mod tutorial;
pub mod workloads;

pub use command_line::Run;
pub use deadline::in_time;
pub use records::{Event, Generator, Line, draw};
pub use tally::{Audit, Row, Tally, window_row, word_key};
pub use workloads::{WORKLOADS, Workload, source};
