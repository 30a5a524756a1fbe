//! What an operator keeps, for snapshots.

use std::time::Duration;

use highwater_time::Timestamp;

/// The fields mean what those of `OperatorSnapshot` do, for one instance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StateStats {
    pub waits_for: Option<Timestamp>,
    pub open_windows: usize,
    pub keys: usize,
    pub timers: usize,
    pub waiting_records: usize,
    pub memory_bytes: usize,
    pub disk_bytes: u64,
    pub lookups: u64,
    pub misses: u64,
    pub disk_wait: Duration,
    pub calls: usize,
    pub records_in_calls: usize,
    /// When its oldest call began, or if that was earlier, when it paused its sources.
    pub calls_since: Option<Duration>,
}
