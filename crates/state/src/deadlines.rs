//! When a key next has something due.

use highwater_time::{Timestamp, Watermark};

/// One deadline for each clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Deadlines {
    /// Due once the watermark has passed it.
    pub event: Option<Timestamp>,
    /// Due once the wall clock has reached it.
    pub clock: Option<Timestamp>,
}

impl Deadlines {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.event.is_none() && self.clock.is_none()
    }

    /// The earlier of each.
    #[inline]
    pub fn and(self, other: Self) -> Self {
        let earlier = |a: Option<Timestamp>, b| a.zip(b).map(|(a, b)| a.min(b)).or(a).or(b);
        Self { event: earlier(self.event, other.event), clock: earlier(self.clock, other.clock) }
    }
}

/// The first watermark that passes `time`. There is no wait if `watermark` has done so, and none to
/// name for what is due only when the input ends.
pub fn wait_for(time: Timestamp, watermark: Watermark) -> Option<Timestamp> {
    let next = time.as_nanos().checked_add(1).filter(|_| !watermark.has_passed(time));
    next.map(Timestamp::from_nanos)
}
