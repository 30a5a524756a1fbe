//! Collector, channel and writer sinks for highwater.
