//! When windows emit, and which records they still take.

use std::time::Duration;

use highwater_core::plumbing::{Batch, Output};
use highwater_time::{Clock, Timestamp, Watermark};

#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub(super) lateness: Duration,
    pub(super) is_strict: bool,
    pub(super) early_records: Option<u32>,
    pub(super) early_interval: Option<Duration>,
    /// For sessions only.
    pub(super) max_length: Option<Duration>,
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

    pub(super) fn reject_behind<T, O>(
        &self,
        watermark: Watermark,
        input: &mut Batch<T>,
        out: &mut Output<O, T>,
    ) {
        if self.is_strict {
            let behind =
                input.extract_if(.., |(ts, _): &mut (Timestamp, T)| watermark.has_passed(*ts));
            behind.for_each(|(ts, record)| out.late(ts, record));
        }
    }
}

/// The keys that have changed since the last round of early results, and when the next is due.
pub(super) struct EarlyRounds {
    interval: Option<Duration>,
    clock: Clock,
    due_at: Duration,
    changed: Vec<u32>,
    current: Vec<u32>,
    /// By key number. Numbers are used again, so the lists stay as short as the state is small.
    is_listed: Vec<bool>,
}

impl EarlyRounds {
    pub fn new(rules: &Rules, clock: Clock) -> Self {
        let (changed, current) = (Vec::new(), Vec::new());
        Self {
            interval: rules.early_interval,
            clock,
            due_at: Duration::ZERO,
            changed,
            current,
            is_listed: Vec::new(),
        }
    }

    /// Notes a change to one of a key's windows, and sets that window's flag.
    #[inline]
    pub fn note(&mut self, at: u32, has_changed: &mut bool) {
        if self.interval.is_some() {
            *has_changed = true;
            self.list(at);
        }
    }

    /// Puts a key on the next round.
    #[inline]
    pub fn list(&mut self, at: u32) {
        let Some(interval) = self.interval else { return };
        self.is_listed.resize(self.is_listed.len().max(at as usize + 1), false);
        if !std::mem::replace(&mut self.is_listed[at as usize], true) {
            if self.changed.is_empty() {
                self.due_at = self.clock.elapsed().saturating_add(interval);
            }
            self.changed.push(at);
        }
    }

    pub fn due_in(&self) -> Option<Duration> {
        (!self.changed.is_empty()).then(|| self.due_at.saturating_sub(self.clock.elapsed()))
    }

    /// The next key of a round that is due.
    pub fn next(&mut self) -> Option<u32> {
        if self.current.is_empty() && self.due_in() == Some(Duration::ZERO) {
            std::mem::swap(&mut self.current, &mut self.changed);
        }
        self.current.pop().inspect(|&at| self.is_listed[at as usize] = false)
    }
}
