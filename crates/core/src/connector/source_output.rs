//! Where a reader puts what it has read.

use std::fmt;

use highwater_time::{Backlog, BoxError, Timestamp};

use super::Origin;

/// Something a reader said between two records.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mark {
    Watermark(Timestamp),
    Idle,
    Active,
}

/// All that one read produced.
pub(crate) struct ReadBatch<T> {
    pub records: Vec<(Timestamp, T)>,
    /// Each with the number of records before it.
    pub marks: Vec<(usize, Mark)>,
    /// Each with the number of records before it.
    pub rejected: Vec<(usize, Origin, BoxError)>,
    pub backlog: Option<Backlog>,
    pub outage: Option<String>,
    pub gaps: Vec<String>,
    pub is_caught_up: bool,
    /// Which records came without a timestamp, from a source that claims to have them.
    pub unstamped: Vec<usize>,
    pub expects_timestamps: bool,
}

impl<T> ReadBatch<T> {
    pub fn new(expects_timestamps: bool) -> Self {
        Self {
            records: Vec::new(),
            marks: Vec::new(),
            rejected: Vec::new(),
            backlog: None,
            outage: None,
            gaps: Vec::new(),
            is_caught_up: false,
            unstamped: Vec::new(),
            expects_timestamps,
        }
    }

    /// Rejects records that were pushed and have since been taken out. `failed` is in order.
    pub fn reject_removed(&mut self, failed: Vec<(usize, Origin, BoxError)>) {
        let removed: Vec<usize> = failed.iter().map(|&(index, ..)| index).collect();
        self.unstamped.retain(|index| removed.binary_search(index).is_err());
        self.rejected.extend(failed);
        self.rejected.sort_by_key(|&(index, ..)| index);
        let marks = self.marks.iter_mut().map(|(index, _)| index);
        let rejected = self.rejected.iter_mut().map(|(index, ..)| index);
        for index in marks.chain(rejected).chain(&mut self.unstamped) {
            *index -= removed.partition_point(|gone| gone < index);
        }
    }
}

/// Takes a [`Reader`](super::Reader)'s records, watermarks and status, in order.
pub struct SourceOutput<'a, T> {
    pub(crate) read_batch: &'a mut ReadBatch<T>,
    pub(crate) limit: usize,
    pub(crate) now: Timestamp,
}

impl<T> SourceOutput<'_, T> {
    /// How many more records, readable or not, this read should produce. It starts at 1 or more.
    /// Going over loses nothing, but holds more in memory.
    #[inline]
    pub fn room(&self) -> usize {
        self.limit.saturating_sub(self.read_batch.records.len() + self.read_batch.rejected.len())
    }

    /// The job's wall clock at the start of this read.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Adds a record that has no timestamp yet.
    #[inline]
    pub fn emit(&mut self, record: T) {
        if self.read_batch.expects_timestamps {
            self.read_batch.unstamped.push(self.read_batch.records.len());
        }
        self.read_batch.records.push((Timestamp::MIN, record));
    }

    /// Adds a record with its timestamp. The source must
    /// [say that it has them](super::Source::has_timestamps).
    #[inline]
    pub fn emit_at(&mut self, record: T, ts: Timestamp) {
        self.read_batch.records.push((ts, record));
    }

    /// Reports a record that cannot be decoded. The job stops with `cause`, unless the pipeline
    /// skips unreadable records or splits them off.
    pub fn report_unreadable(&mut self, origin: Origin, cause: impl Into<BoxError>) {
        self.read_batch.rejected.push((self.read_batch.records.len(), origin, cause.into()));
    }

    /// Promises that no later record of this partition is earlier than `time`. A rise ends
    /// idleness.
    pub fn advance_watermark(&mut self, time: Timestamp) {
        self.mark(Mark::Watermark(time));
    }

    /// Lets other inputs move on without this partition, until its next record.
    pub fn mark_idle(&mut self) {
        self.mark(Mark::Idle);
    }

    /// Makes other inputs wait for this partition again.
    pub fn mark_active(&mut self) {
        self.mark(Mark::Active);
    }

    /// Reports how much is left to read, or that this is not known. It holds until the next
    /// report. A partition with a backlog does not time out as idle.
    pub fn report_backlog(&mut self, backlog: Option<Backlog>) {
        self.read_batch.backlog = backlog;
    }

    /// Says why the partition cannot be reached just now. It is active, and does not time out as
    /// idle, until a read does not say this.
    pub fn report_outage(&mut self, reason: impl Into<String>) {
        self.read_batch.outage = Some(reason.into());
        self.mark(Mark::Active);
    }

    /// Reports that some records were gone before they could be read. The job goes on, and its
    /// report [counts the gap](crate::Report::gaps). `what` should name the partition and the place.
    pub fn report_gap(&mut self, what: impl Into<String>) {
        self.read_batch.gaps.push(what.into());
    }

    /// Says that more may never come, so that alignment pauses no other partition for this one
    /// until its next read. It still holds back the watermark.
    #[doc(hidden)]
    pub fn mark_caught_up(&mut self) {
        self.read_batch.is_caught_up = true;
    }

    fn mark(&mut self, mark: Mark) {
        self.read_batch.marks.push((self.read_batch.records.len(), mark));
    }
}

/// Adds records that have no timestamp yet, faster than one by one.
impl<T> Extend<T> for SourceOutput<'_, T> {
    #[inline]
    fn extend<I: IntoIterator<Item = T>>(&mut self, records: I) {
        let first = self.read_batch.records.len();
        self.read_batch.records.extend(records.into_iter().map(|record| (Timestamp::MIN, record)));
        if self.read_batch.expects_timestamps {
            self.read_batch.unstamped.extend(first..self.read_batch.records.len());
        }
    }
}

impl<T> fmt::Debug for SourceOutput<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SourceOutput").field("room", &self.room()).finish_non_exhaustive()
    }
}
