//! When a source ticks, and how much it reads at once.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crate::flow::{Build, Step};

/// Says when the periodic part of a watermark policy is due.
pub(super) struct Ticker {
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

/// How many records to ask a reader for. A slow reader is asked for few, so that its records do
/// not wait for a batch to fill and its worker is soon free again.
pub(super) struct ReadSize {
    current: usize,
    most: usize,
}

impl ReadSize {
    const QUICK: Duration = Duration::from_millis(2);
    const SLOW: Duration = Duration::from_millis(10);

    pub fn new(build: &Build<'_>) -> Self {
        let most = build.settings.batch_size;
        Self { current: if build.clock.is_virtual() { most } else { 1 }, most }
    }

    pub fn get(&self) -> usize {
        self.current
    }

    pub fn adapt(&mut self, records: usize, took: Duration) {
        if took > Self::SLOW {
            self.current = self.current.div_ceil(4);
        } else if took < Self::QUICK && records >= self.current {
            self.current = self.most.min(2 * self.current);
        }
    }
}
