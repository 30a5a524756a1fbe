//! Aggregation before an exchange, and the guard that keeps it from changing any result.
//!
//! A folded record can no longer be found late, so it must reach its window before that fires.
//! That is certain only while every receiver's watermark waits for this sender's. After a start, a
//! restore or idleness, records therefore travel as they are until each receiver has said so.

use highwater_time::{Progress, Timestamp, Watermark};

use crate::flow::{Batch, BatchLimit, Build, Partials, Signal, Step};
use crate::observe::{Meter, Node, StateStats};

/// Folds records that are on their way to an exchange.
pub trait Combiner<T>: Send {
    /// Takes out of `batch` the records that it folds. Their windows must be open at `watermark`.
    /// Returns whether all that it holds must be released now.
    fn fold(&mut self, batch: &mut Batch<T>, watermark: Watermark) -> bool;

    /// Gives up what `watermark` has passed, in a batch of partials for each receiver that gets any.
    fn release(&mut self, watermark: Watermark, shares: &mut [Option<Partials>]);

    /// Whether a window fires or expires between these watermarks.
    fn tells_apart(&self, earlier: Watermark, later: Watermark) -> bool;

    /// What it has folded and not yet released.
    fn state_stats(&self) -> StateStats {
        StateStats::default()
    }
}

pub(super) struct Guarded<T> {
    pub combiner: Box<dyn Combiner<T>>,
    /// The node whose aggregate runs.
    owner: usize,
    meter: Meter,
    batch_limit: BatchLimit,
    sent: Progress,
    /// Counts from 1, and rises with each signal of idleness.
    spell: u64,
}

impl<T> Guarded<T> {
    pub fn new(combiner: Box<dyn Combiner<T>>, owner: &Node, build: &Build<'_>) -> Self {
        Self {
            combiner,
            owner: owner.index,
            meter: owner.operator_metrics.add_deputy(),
            batch_limit: BatchLimit::new(build),
            sent: Progress::default(),
            spell: 1,
        }
    }

    /// Follows a batch and the signal behind it. `acknowledged` is the lowest spell of activity in
    /// which a receiver has said that it waits for this sender.
    pub fn pass(
        &mut self,
        batch: &mut Batch<T>,
        signal: Option<Signal>,
        acknowledged: u64,
        shares: &mut [Option<Partials>],
        step: &mut Step<'_>,
    ) {
        let may_fold = acknowledged == self.spell && !self.sent.idle && !batch.is_empty();
        let records = batch.len();
        self.meter.enter(if may_fold { records } else { 0 }, &mut step.laps);
        let is_full = may_fold && self.fold(batch, step);
        if let Some(progress) = signal.and_then(Signal::progress) {
            self.sent = progress;
            self.spell += u64::from(progress.idle);
        }
        let passed = match signal {
            Some(Signal::Progress(Progress { watermark, idle: false })) if !is_full => watermark,
            None if !is_full => None,
            _ => Some(Watermark::END),
        };
        passed.into_iter().for_each(|watermark| self.combiner.release(watermark, shares));
        step.folded += records - batch.len();
        self.meter.leave(records - batch.len(), 0, &mut step.laps);
    }

    /// Ends a step.
    pub fn flush(&mut self, step: &Step<'_>) {
        let is_busy = step.progressed && !self.sent.has_ended();
        self.meter.refresh_state_stats(is_busy, &step.laps, || self.combiner.state_stats());
    }

    /// A slow aggregate gets only the last few records. The rest are then spread over the workers.
    fn fold(&mut self, batch: &mut Batch<T>, step: &mut Step<'_>) -> bool {
        let watermark = self.sent.watermark.unwrap_or(Watermark::at(Timestamp::MIN));
        let (caller, started) = (step.running.replace(self.owner), step.clock.elapsed());
        let records = if self.batch_limit.is_full() {
            batch.len()
        } else {
            batch.len().min(self.batch_limit.get())
        };
        let is_full = if records == batch.len() {
            self.combiner.fold(batch, watermark)
        } else {
            let mut last = batch.split_off(batch.len() - records);
            self.combiner.fold(&mut last, watermark);
            batch.append(&mut last);
            true
        };
        if self.batch_limit.adapt(records, step.clock.elapsed().saturating_sub(started)) {
            step.cut_short();
        }
        step.running = caller;
        // Nothing may be held while a part of the next batch can go unfolded, and overtake it.
        is_full || !self.batch_limit.is_full()
    }
}
