//! One partition's watermark and idle state.

use std::sync::Arc;
use std::time::Duration;

use highwater_time::{
    Backlog, BoxError, Progress, Stopwatch, Timestamp, Verdict, Watermark, WatermarkContext,
};

use crate::connector::Mark;
use crate::strategy::{Tracker, WatermarkStrategy};

/// The clocks at one moment.
#[derive(Clone, Copy)]
pub(super) struct Moment {
    pub now: Timestamp,
    pub elapsed: Duration,
    /// Like `elapsed`, but it stands still under back-pressure.
    pub unblocked: Duration,
}

/// What a [`Timekeeper`] found in a batch.
#[derive(Default)]
pub(super) struct Findings {
    /// Changes of progress, each with the number of on-time records before it.
    pub changes: Vec<(usize, Progress)>,
    /// Where the records are that are behind the watermark, if those are split off.
    pub late: Option<Vec<usize>>,
}

pub(super) struct Timekeeper<T> {
    tracker: Box<dyn Tracker<T>>,
    cx: WatermarkContext,
    published: Verdict,
    idle_timeout: Option<Duration>,
    /// For how long the partition has been asked and had nothing.
    quiet: Stopwatch,
}

impl<T: 'static> Timekeeper<T> {
    pub fn new(strategy: &WatermarkStrategy<T>, name: Arc<str>, at: Moment) -> Self {
        let mut cx = WatermarkContext::new(name);
        let published = cx.verdict();
        cx.set_clocks(at.now, at.elapsed);
        let (tracker, idle_timeout) = (strategy.start(&mut cx), strategy.idle_timeout);
        Self { tracker, cx, published, idle_timeout, quiet: Stopwatch::default() }
    }

    pub fn backlog(&self) -> Option<Backlog> {
        self.cx.backlog()
    }

    pub fn set_backlog(&mut self, backlog: Option<Backlog>) {
        self.cx.set_backlog(backlog);
    }

    /// Runs or stops the idle timer. It never runs while there is a backlog.
    pub fn set_waiting(&mut self, waiting: bool, at: Moment) {
        let has_backlog = self.backlog().is_some_and(|backlog| backlog.records > 0);
        if has_backlog {
            self.quiet = Stopwatch::default();
        }
        self.quiet.set_running(waiting && !has_backlog, at.unblocked);
    }

    /// Follows one read: its records, and what the reader said between them.
    pub fn observe(
        &mut self,
        records: &[(Timestamp, T)],
        marks: impl Iterator<Item = (usize, Mark)>,
        at: Moment,
        found: &mut Findings,
    ) -> Result<(), BoxError> {
        self.cx.set_clocks(at.now, at.elapsed);
        let mut seen = 0;
        for (index, mark) in marks {
            self.scan(&records[..index], seen, found)?;
            seen = index;
            let floor = self.cx.verdict().floor;
            match mark {
                Mark::Watermark(time) => self.cx.punctuate(time),
                Mark::Idle => self.cx.mark_idle(),
                Mark::Active => self.cx.mark_active(),
            }
            if self.cx.verdict().floor > floor || matches!(mark, Mark::Active) {
                self.quiet = Stopwatch::default();
            }
            self.publish(index, found)?;
        }
        self.scan(records, seen, found)?;
        self.publish(records.len(), found)
    }

    /// Runs the policy's periodic part, after `records` records of the current batch.
    pub fn tick(
        &mut self,
        records: usize,
        at: Moment,
        found: &mut Findings,
    ) -> Result<(), BoxError> {
        self.cx.set_clocks(at.now, at.elapsed);
        self.tracker.tick(&mut self.cx);
        if self.idle_timeout.is_some_and(|timeout| self.quiet.read(at.unblocked) > timeout) {
            self.cx.mark_idle();
        }
        self.publish(records, found)
    }

    fn scan(
        &mut self,
        records: &[(Timestamp, T)],
        mut next: usize,
        found: &mut Findings,
    ) -> Result<(), BoxError> {
        while let Some(&(ts, _)) = records.get(next) {
            self.quiet = Stopwatch::default();
            self.cx.mark_active();
            let is_behind = ts < self.cx.verdict().floor;
            // The watermark goes first, so that what is late does not depend on the batch size.
            if self.cx.is_urgent() || (is_behind && found.late.is_none()) {
                self.publish(next, found)?;
            }
            if is_behind && let Some(late) = &mut found.late {
                late.push(next);
            }
            next += self.tracker.scan(&records[next..], &mut self.cx);
            if self.cx.is_urgent() {
                self.publish(next, found)?;
            }
        }
        Ok(())
    }

    fn publish(&mut self, records: usize, found: &mut Findings) -> Result<(), BoxError> {
        let verdict = self.cx.take_verdict()?;
        if std::mem::replace(&mut self.published, verdict) != verdict {
            let watermark = self.cx.watermark().map(Watermark::at);
            found.change(records, Progress { watermark, idle: verdict.idle });
        }
        Ok(())
    }
}

impl Findings {
    /// Notes a change that follows `records` records, late ones included.
    pub fn change(&mut self, records: usize, progress: Progress) {
        self.changes.push((records - self.late.as_ref().map_or(0, Vec::len), progress));
    }
}
