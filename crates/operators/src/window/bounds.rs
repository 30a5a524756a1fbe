//! Stretches of time: a window, and the timestamps in it.

use std::time::Duration;

use highwater_state::stored_as_tuple;
use highwater_time::Timestamp;

/// Nanoseconds since the epoch. A window may reach beyond the range of timestamps.
pub(super) type Nanos = i128;

pub(super) fn nanos(ts: Timestamp) -> Nanos {
    ts.as_nanos().into()
}

/// A window, `[start, end)`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Bounds {
    pub start: Nanos,
    pub end: Nanos,
}

impl Bounds {
    pub fn span(self) -> Span {
        Span { start: Timestamp::clamped(self.start), last: Timestamp::clamped(self.end - 1) }
    }
}

/// The timestamps in a stretch of time. It holds `last`, so that it can reach the end of the range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start: Timestamp,
    pub last: Timestamp,
}

stored_as_tuple!(Span: start, last);

impl Span {
    pub fn end(self) -> Timestamp {
        self.last.saturating_add(Duration::from_nanos(1))
    }

    /// Whether another span of this length fits between this one and `ts`.
    pub fn is_far_before(self, ts: Timestamp) -> bool {
        nanos(ts) - nanos(self.last) > nanos(self.last) - nanos(self.start) + 1
    }

    #[inline]
    pub fn contains(self, ts: Timestamp) -> bool {
        // One comparison does for both bounds.
        let offset = |time: Timestamp| time.as_nanos().wrapping_sub(self.start.as_nanos()) as u64;
        offset(ts) <= offset(self.last)
    }
}
