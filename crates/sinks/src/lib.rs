//! Collector, channel and writer sinks for highwater.

mod channel;
mod collector;
mod json_lines;
mod stamped;

pub use channel::{ChannelSink, Receiver, channel};
pub use collector::Collector;
pub use json_lines::JsonLines;
pub use stamped::Stamped;
