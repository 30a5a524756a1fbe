//! When a source ticks.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::flow::{Build, Step};

/// Says when the periodic part of a watermark policy is due.
pub(crate) struct Ticker {
    interval: Duration,
    due: Option<Duration>,
    requests_seen: u64,
}

impl Ticker {
    pub fn new(is_needed: bool, build: &Build<'_>) -> Self {
        let interval = build.settings.watermark_interval;
        let due = (is_needed && !interval.is_zero()).then_some(interval);
        Self { interval, due, requests_seen: 0 }
    }

    pub fn is_due(&mut self, elapsed: Duration, step: &mut Step<'_>) -> bool {
        let requests = step.requests.ticks.load(Ordering::Relaxed);
        let mut is_due = std::mem::replace(&mut self.requests_seen, requests) != requests;
        if let Some(due) = &mut self.due {
            if *due <= elapsed {
                (*due, is_due) = (elapsed.saturating_add(self.interval), true);
            }
            step.wake_at(*due);
        }
        step.progressed |= is_due;
        is_due
    }
}
