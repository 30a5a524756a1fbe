//! Which window of a regular series holds an instant.

use std::time::Duration;

use highwater_time::Timestamp;

/// A stretch of time. It holds `last`, so that the final window of the range has bounds too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: Timestamp,
    pub last: Timestamp,
}

impl Span {
    /// `[start, end)` in nanoseconds, cut to the range of timestamps.
    pub fn clamped(start: i128, end: i128) -> Self {
        Self { start: Timestamp::clamped(start), last: Timestamp::clamped(end - 1) }
    }

    pub fn end(self) -> Timestamp {
        self.last.saturating_add(Duration::from_nanos(1))
    }

    #[inline]
    pub fn contains(self, ts: Timestamp) -> bool {
        // One comparison does for both bounds.
        let offset = |time: Timestamp| time.as_nanos().wrapping_sub(self.start.as_nanos()) as u64;
        offset(ts) <= offset(self.last)
    }
}

/// Windows of one size, end to end.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub size: Duration,
    pub offset: Duration,
}

impl Grid {
    pub fn span_of(&self, ts: Timestamp) -> Span {
        let (size, ts) = (self.size.as_nanos() as i128, i128::from(ts.as_nanos()));
        let start = ts - (ts - self.offset.as_nanos() as i128).rem_euclid(size);
        Span::clamped(start, start + size)
    }
}
