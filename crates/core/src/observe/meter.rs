//! Counts and times one instance of an operator.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_utils::CachePadded;
use highwater_time::{Clock, Progress, Timestamp, Watermark};
use parking_lot::Mutex;

use super::StateStats;
use super::counter::{Counter, Since};

/// A turn with fewer records is timed once in `SAMPLE`, as the clock would cost too much of it.
const WORTH_TIMING: usize = 256;
const SAMPLE: u32 = 16;
/// In nanoseconds. A sampled turn that takes longer stands only for itself.
const BRIEF: u64 = 100_000;
const SLOW_RECORD: u64 = 1_000_000;
/// How stale a busy operator's holdings may be.
const HOLDINGS_INTERVAL: u64 = 50_000_000;

/// The monotonic clock during one step. Where one turn follows another, one reading serves both.
pub(crate) struct Laps<'a> {
    clock: &'a Clock,
    /// The latest reading, in nanoseconds.
    at: u64,
    is_stale: bool,
}

impl<'a> Laps<'a> {
    pub fn new(clock: &'a Clock) -> Self {
        let mut laps = Self { clock, at: 0, is_stale: false };
        laps.read();
        laps
    }

    fn read(&mut self) {
        self.at = u64::try_from(self.clock.elapsed().as_nanos()).unwrap_or(u64::MAX);
        self.is_stale = false;
    }
}

/// What a [`Meter`] shows. Times are nanoseconds.
#[derive(Default)]
pub(super) struct Dials {
    pub records_in: Counter,
    pub records_out: Counter,
    pub busy: Counter,
    pub blocked: Counter,
    pub blocked_since: Since,
    pub inside_since: Since,
    pub risen_at: Counter,
    pub output_at: Counter,
    pub slow_since: Since,
    pub slow_busy: Counter,
    pub slow_records: Counter,
    pub state_stats: Mutex<StateStats>,
    level: Counter,
    is_idle: Counter,
}

impl Dials {
    /// Zero stands for no watermark, and the greatest value for the end.
    fn level_of(watermark: Option<Watermark>) -> u64 {
        let time = watermark.map_or(Timestamp::MIN, |w| w.timestamp().unwrap_or(Timestamp::MAX));
        time.as_nanos().abs_diff(i64::MIN)
    }

    pub fn progress(&self) -> Progress {
        let watermark = match self.level.get() {
            0 => None,
            u64::MAX => Some(Watermark::END),
            at => Some(Watermark::at(Timestamp::from_nanos(i64::MIN.wrapping_add_unsigned(at)))),
        };
        Progress { watermark, idle: self.is_idle.get() != 0 }
    }
}

pub(crate) struct Meter {
    pub(super) dials: Arc<CachePadded<Dials>>,
    turns: u32,
    /// How many turns the present one's time stands for. Zero if it is not timed.
    weight: u32,
    is_slow: bool,
    state_stats_due: Option<u64>,
}

impl Meter {
    pub(super) fn new() -> Self {
        Self { dials: Arc::default(), turns: 0, weight: 0, is_slow: true, state_stats_due: None }
    }

    /// Starts a turn on about this many records.
    #[inline]
    pub fn enter(&mut self, records: usize, laps: &mut Laps<'_>) {
        self.turns = self.turns.wrapping_add(1);
        self.weight = if records >= WORTH_TIMING || self.is_slow {
            1
        } else {
            SAMPLE * u32::from(self.turns.is_multiple_of(SAMPLE))
        };
        if self.weight > 0 && laps.is_stale {
            laps.read();
        }
        self.dials.inside_since.set(Some(laps.at));
    }

    /// Ends the turn, in which it has taken and given so many records.
    #[inline]
    pub fn leave(&mut self, taken: usize, given: usize, laps: &mut Laps<'_>) {
        self.stop_clock(taken.max(given), laps);
        self.count(taken, given, laps);
        self.state_stats_due.get_or_insert(laps.at.saturating_add(HOLDINGS_INTERVAL));
    }

    /// Ends a turn whose records are [counted](Self::count) apart.
    #[inline]
    pub fn stop_clock(&mut self, records: usize, laps: &mut Laps<'_>) {
        self.dials.inside_since.set(None);
        match self.weight {
            0 => laps.is_stale = true,
            _ => self.time(records as u64, laps),
        }
    }

    #[inline]
    pub fn count(&self, taken: usize, given: usize, laps: &Laps<'_>) {
        self.dials.records_in.add(taken);
        if given > 0 {
            self.dials.records_out.add(given);
            self.dials.output_at.set(laps.at);
        }
    }

    fn time(&mut self, records: u64, laps: &mut Laps<'_>) {
        let (dials, began) = (&self.dials, laps.at);
        laps.read();
        let took = laps.at - began;
        let weight = if took < BRIEF { self.weight.into() } else { 1 };
        dials.busy.set(dials.busy.get() + took * weight);
        if records == 0 {
            return;
        }
        self.is_slow = took >= SLOW_RECORD * records;
        if !self.is_slow {
            return dials.slow_since.set(None);
        }
        if dials.slow_since.get().is_none() {
            dials.slow_since.set(Some(began));
            [&dials.slow_busy, &dials.slow_records].into_iter().for_each(|sum| sum.set(0));
        }
        dials.slow_busy.set(dials.slow_busy.get() + took);
        dials.slow_records.add(records as usize);
    }

    #[inline]
    pub fn set_blocked(&self, is_blocked: bool, laps: &Laps<'_>) {
        let Dials { blocked, blocked_since, .. } = &**self.dials;
        match (blocked_since.get(), is_blocked) {
            (None, true) => blocked_since.set(Some(laps.at)),
            (Some(since), false) => {
                blocked_since.set(None);
                blocked.set(blocked.get() + laps.at.saturating_sub(since));
            }
            _ => {}
        }
    }

    #[inline]
    pub fn set_progress(&self, progress: Progress, laps: &Laps<'_>) {
        let level = Dials::level_of(progress.watermark);
        if level > self.dials.level.get() {
            self.dials.level.set(level);
            self.dials.risen_at.set(laps.at);
        }
        self.dials.is_idle.set(progress.idle.into());
    }

    /// Call this at the end of a step. A step that got something done is followed by another.
    #[inline]
    pub fn refresh_state_stats(
        &mut self,
        is_busy: bool,
        laps: &Laps<'_>,
        ask: impl Fn() -> StateStats,
    ) {
        if self.state_stats_due.take_if(|due| !is_busy || *due <= laps.at).is_some() {
            let state_stats = ask();
            *self.dials.state_stats.lock() = state_stats;
        }
    }
}

pub(super) fn duration(nanos: &Counter) -> Duration {
    Duration::from_nanos(nanos.get())
}
