//! The counts that a report gives and a checkpoint keeps.

use serde::{Deserialize, Serialize};

/// The report's counts, over all runs so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Totals {
    pub read: u64,
    pub late: u64,
    pub partly_late: u64,
    pub unreadable: u64,
    pub written: u64,
    pub gaps: u64,
}

impl std::ops::AddAssign for Totals {
    fn add_assign(&mut self, other: Self) {
        self.read += other.read;
        self.late += other.late;
        self.partly_late += other.partly_late;
        self.unreadable += other.unreadable;
        self.written += other.written;
        self.gaps += other.gaps;
    }
}
