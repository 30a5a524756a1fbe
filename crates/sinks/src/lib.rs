//! Collector, channel and writer sinks for highwater.

mod channel;
mod collector;
mod json_lines;

pub use channel::{ChannelSink, Receiver, channel};
pub use collector::Collector;
pub use json_lines::JsonLines;
