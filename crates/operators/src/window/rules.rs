//! When windows emit, and which records they still take.

use std::time::Duration;

use highwater_time::Timestamp;

use super::Firing;
use crate::keyed::Context;

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub(super) lateness: Duration,
    pub(super) is_strict: bool,
    pub(super) early_records: Option<u32>,
    pub(super) early_interval: Option<Duration>,
    /// For sessions only.
    pub(super) max_length: Option<Duration>,
    pub(super) may_overlap: bool,
    pub(super) marks_final: bool,
    pub(super) has_trigger: bool,
    pub(super) is_queryable: bool,
    pub(super) key_time: Option<KeyTime>,
}

/// Gives each key a watermark of its own.
#[derive(Clone, Copy, Debug)]
pub(super) struct KeyTime {
    pub lag: Duration,
    pub timeout: Duration,
}

impl Rules {
    pub(super) fn problem(&self) -> Option<&'static str> {
        if self.early_records == Some(0) || self.early_interval == Some(Duration::ZERO) {
            Some("early results are due every zero records or seconds; choose more")
        } else if self.max_length == Some(Duration::ZERO) {
            Some("the session's greatest length is zero; give it a length")
        } else if self.is_strict && !self.lateness.is_zero() {
            Some(
                "with `strict` or `max_length` every record behind the watermark is late, so \
                  `allowed_lateness` cannot apply; raise the watermark's lag instead",
            )
        } else {
            None
        }
    }

    pub(super) fn has_early_results(&self) -> bool {
        self.early_records.is_some() || self.early_interval.is_some()
    }

    /// What a window's result is called when the watermark closes it.
    pub(super) fn on_time(&self) -> Firing {
        if self.marks_final && self.lateness.is_zero() { Firing::Final } else { Firing::OnTime }
    }

    /// Whether a window fires once more when its allowed lateness is over.
    pub(super) fn fires_at_expiry(&self) -> bool {
        self.marks_final && !self.lateness.is_zero()
    }
}

/// Says when the windows that have changed are due for early results.
pub(super) struct EarlyRounds {
    interval: Option<Duration>,
    next: Timestamp,
}

impl EarlyRounds {
    pub fn new(rules: &Rules) -> Self {
        Self { interval: rules.early_interval, next: Timestamp::MIN }
    }

    /// Notes a change to one of a key's windows, and sets that window's flag.
    #[inline]
    pub fn note<K, T, O>(&mut self, has_changed: &mut bool, cx: &mut Context<'_, K, T, O>) {
        if let Some(time) = self.next_round(cx.time.now)
            && !std::mem::replace(has_changed, true)
        {
            cx.wake_on_clock(time);
        }
    }

    /// The first change after a round starts the wait for the next.
    pub fn next_round(&mut self, now: Timestamp) -> Option<Timestamp> {
        let latest = now.saturating_add(self.interval?);
        self.next = if self.next <= now { latest } else { self.next.min(latest) };
        Some(self.next)
    }
}
