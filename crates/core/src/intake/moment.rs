//! The clocks that watermarks go by.

use std::time::Duration;

use highwater_time::{Clock, Stopwatch, Timestamp};

/// The clocks at one moment.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub now: Timestamp,
    pub elapsed: Duration,
    /// Like `elapsed`, but it stands still under back-pressure.
    pub unblocked: Duration,
}

#[derive(Default)]
pub(super) struct Clocks {
    blocked: Stopwatch,
}

impl Clocks {
    /// Reads the clocks, and notes whether the task is blocked from now on.
    pub fn read(&mut self, clock: &Clock, is_blocked: bool) -> Moment {
        let elapsed = clock.elapsed();
        self.blocked.set_running(is_blocked, elapsed);
        Moment {
            now: clock.now(),
            elapsed,
            unblocked: elapsed.saturating_sub(self.blocked.read(elapsed)),
        }
    }
}
