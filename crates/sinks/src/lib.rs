//! Collector, channel and writer sinks for highwater.

mod json_lines;

pub use json_lines::JsonLines;
