//! Fixed jobs on generated records, each with a checksum that any engine can reproduce.

mod command_line;
#[cfg(doctest)]
mod manual;
mod records;
mod tally;
mod workloads;

pub use command_line::Run;
pub use records::{Event, Generator, Line};
pub use tally::Tally;
pub use workloads::{WORKLOADS, Workload, source};
