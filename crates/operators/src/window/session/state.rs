//! One session of one key.

use highwater_state::plumbing::Timed;
use highwater_state::stored_as_tuple;
use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

/// It holds both its bounds: a record exactly at `end` still joins it.
pub(crate) struct SessionState<V> {
    pub start: Timestamp,
    pub end: Timestamp,
    pub acc: V,
    pub phase: Phase,
    /// Records since the last early result that their number caused.
    pub uncounted: u32,
    pub has_changed: bool,
}

stored_as_tuple!(SessionState<V>: start, end, acc, phase, uncounted, has_changed);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "u8", try_from = "u8")]
pub(crate) enum Phase {
    Open = 0,
    /// Kept for the allowed lateness.
    Fired = 1,
    /// It holds a session that has fired, and now ends ahead of the watermark again.
    Reopened = 2,
}

impl From<Phase> for u8 {
    fn from(phase: Phase) -> Self {
        phase as Self
    }
}

impl TryFrom<u8> for Phase {
    type Error = &'static str;

    fn try_from(number: u8) -> Result<Self, Self::Error> {
        let mut phases = [Self::Open, Self::Fired, Self::Reopened].into_iter();
        phases.find(|&phase| u8::from(phase) == number).ok_or("a session's phase is unknown")
    }
}

impl<V> SessionState<V> {
    pub fn new(start: Timestamp, end: Timestamp, acc: V) -> Self {
        Self { start, end, acc, phase: Phase::Open, uncounted: 0, has_changed: false }
    }

    #[inline]
    pub fn cover(&mut self, start: Timestamp, end: Timestamp) {
        (self.start, self.end) = (self.start.min(start), self.end.max(end));
    }

    pub fn is_unfired(&self) -> bool {
        self.phase != Phase::Fired
    }
}

/// A key's sessions do not overlap, so the last one's end can grow without changing their order.
impl<V> Timed for SessionState<V> {
    #[inline]
    fn time(&self) -> Timestamp {
        self.end
    }
}
