//! How one partition stands.

use std::sync::Arc;
use std::time::Duration;

use highwater_inspect::{PartitionSnapshot, PartitionState};
use highwater_time::{Progress, Timestamp, Watermark};
use parking_lot::Mutex;

use super::leaps::Outlook;
use super::suspects::Suspect;

pub(crate) type SharedStatus = Arc<Mutex<Status>>;

/// Times are on the monotonic clock.
#[derive(Default)]
pub(crate) struct Status {
    pub name: Arc<str>,
    pub progress: Progress,
    /// The highest watermark before the end.
    pub(super) reached: Option<Watermark>,
    pub suspects: Vec<Suspect>,
    pub risen_at: Duration,
    pub records: u64,
    pub unreadable: u64,
    pub last_timestamp: Option<Timestamp>,
    pub last_record_at: Duration,
    pub is_dry: bool,
    pub is_paused: bool,
    pub backlog: Option<u64>,
    pub outage: Option<String>,
    /// The greatest distance outside the time that follows a leap, in nanoseconds.
    pub(super) worst_without_leaps: u64,
    pub(super) outlook: Option<Box<Outlook>>,
}

impl Status {
    pub fn set_progress(&mut self, progress: Progress, at: Duration) {
        if progress.watermark > self.progress.watermark {
            self.risen_at = at;
        }
        self.progress = progress;
        if !progress.has_ended() {
            self.reached = progress.watermark;
        }
    }

    pub(super) fn snapshot(&self, is_blocked: bool, now: Duration) -> PartitionSnapshot {
        let mut partition = PartitionSnapshot::default();
        partition.name = self.name.to_string();
        partition.state = match self {
            _ if self.progress.has_ended() => PartitionState::Ended,
            _ if self.is_paused => PartitionState::Paused,
            _ if self.progress.idle => PartitionState::Idle,
            _ if is_blocked => PartitionState::Blocked,
            _ => PartitionState::Active,
        };
        partition.watermark = self.progress.watermark;
        partition.still_for = now.saturating_sub(self.risen_at);
        (partition.records, partition.unreadable) = (self.records, self.unreadable);
        partition.last_timestamp = self.last_timestamp;
        partition.silent_for = now.saturating_sub(self.last_record_at);
        partition.is_dry = self.is_dry;
        partition.backlog = self.backlog;
        partition.outage = self.outage.clone();
        partition
    }
}
