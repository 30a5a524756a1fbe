//! Clusters whose processes are jobs in this one, connected over loopback.

mod admission;
mod channels;
mod endings;
mod restarts;
mod results;
mod sinks;
mod sources;
mod support;
mod time;
mod traffic;
mod waiting;
