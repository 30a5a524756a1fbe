//! Collector, channel and writer sinks for highwater.

mod appending;
mod channel;
mod collector;
mod csv;
mod disk;
mod json_controls;
mod json_lines;
mod output;
mod partitioned;
mod rows;
mod staged;
mod stamped;

pub use channel::{ChannelSink, Receiver, channel};
pub use collector::Collector;
pub use csv::Csv;
pub use json_lines::JsonLines;
#[doc(hidden)]
pub use partitioned::PartEncoder;
pub use partitioned::Partitioned;
pub use stamped::Stamped;
