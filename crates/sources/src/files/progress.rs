//! How far a file source has got.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How much of some [`Files`](super::Files) has been read, for a progress bar. Clones share their
/// counts, and any thread may ask.
#[derive(Clone, Debug, Default)]
pub struct FileProgress(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    read: AtomicU64,
    /// One more than the total, or zero while it is unknown.
    total: AtomicU64,
}

impl FileProgress {
    /// The bytes read so far, as they are stored: before decompression.
    pub fn bytes_read(&self) -> u64 {
        self.0.read.load(Relaxed)
    }

    /// The size of all the files when the job started. It is `None` before that, when following,
    /// and when one of them is a pipe.
    pub fn bytes_total(&self) -> Option<u64> {
        self.0.total.load(Relaxed).checked_sub(1)
    }

    pub(super) fn advance(&self, bytes: u64) {
        self.0.read.fetch_add(bytes, Relaxed);
    }

    /// Adds to the total, if there is one.
    pub(super) fn expect(&self, bytes: u64) {
        self.set_total(self.bytes_total().map(|total| total + bytes));
    }

    pub(super) fn set_total(&self, total: Option<u64>) {
        self.0.total.store(total.map_or(0, |total| total.saturating_add(1)), Relaxed);
    }
}
