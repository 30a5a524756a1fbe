//! The clocks that watermarks go by.

use std::time::Duration;

use highwater_time::{Clock, Stopwatch, Timestamp};

/// The clocks at one moment.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    pub now: Timestamp,
    pub elapsed: Duration,
    /// Like `elapsed`, but it stands still under back-pressure.
    pub unblocked: Duration,
}

#[derive(Default)]
pub(crate) struct Clocks {
    blocked: Stopwatch,
}

impl Clocks {
    /// Reads the clocks, and notes whether the task is blocked from now on.
    pub fn read(&mut self, clock: &Clock, is_blocked: bool) -> Moment {
        self.at(clock.elapsed(), clock.now(), is_blocked)
    }

    /// The moment after work that `took` so long. This spares reading the clocks again.
    pub fn after_work(&mut self, began: Moment, took: Duration) -> Moment {
        self.blocked.set_running(false, began.elapsed);
        self.at(began.elapsed + took, began.now.saturating_add(took), false)
    }

    fn at(&mut self, elapsed: Duration, now: Timestamp, is_blocked: bool) -> Moment {
        self.blocked.set_running(is_blocked, elapsed);
        Moment { now, elapsed, unblocked: elapsed.saturating_sub(self.blocked.read(elapsed)) }
    }
}
