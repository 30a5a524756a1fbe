//! The task that reads one worker's share of a source's partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::Receiver;
use highwater_time::{BoxError, Progress, Stopwatch};

use super::assignment::{Assignment, Dealer, Receipt, SharedFeed};
use super::convoy::Member;
use super::outlets::Outlets;
use super::partition::Partition;
use super::ready::ReadyQueue;
use super::ticker::Ticker;
use super::timekeeper::{Findings, Moment, Timekeeper};
use crate::connector::{Harvest, ReadStatus, SourceOutput};
use crate::flow::{Flow, Ration, Step, Task};
use crate::strategy::WatermarkStrategy;

/// The merge's first input stands for partitions yet to be found. It holds the watermark until the
/// first discovery, and keeps the source from ending until the last.
const UNDISCOVERED: usize = 0;

pub(super) struct SourceTask<T> {
    pub feed: SharedFeed<T>,
    pub dealer: Option<Dealer>,
    pub assignments: Receiver<Assignment>,
    pub receipt: Option<Arc<Receipt>>,
    pub strategy: WatermarkStrategy<T>,
    /// Emptied when they end. Partition `i` is input `i + 1` of the merge.
    pub partitions: Vec<Option<Box<Partition<T>>>>,
    pub ready: ReadyQueue,
    pub convoy: Member,
    /// Whether it waits for the convoy. That is back-pressure too.
    pub is_ahead: bool,
    pub ticker: Ticker,
    pub read_size: Ration,
    pub blocked: Stopwatch,
    pub is_draining: bool,
    pub harvest: Harvest<T>,
    pub found: Findings,
    pub outlets: Outlets<T>,
}

impl<T: Send + 'static> Task for SourceTask<T> {
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        let mut flow = self.outlets.drain(step)?;
        let at = self.moment(flow, step);
        self.follow_requests(at, step)?;
        if flow == Flow::Drained && !self.outlets.merge.progress().has_ended() {
            flow = self.take_in(at, step)?;
        }
        if flow == Flow::Drained && self.receipt.take().is_some() {
            step.progressed = true;
        }
        self.outlets.flush(step)?;
        Ok(flow == Flow::Drained && self.outlets.merge.progress().has_ended())
    }
}

impl<T: Send + 'static> SourceTask<T> {
    fn follow_requests(&mut self, at: Moment, step: &mut Step<'_>) -> Result<(), BoxError> {
        step.running = Some(self.outlets.instance.index);
        if !self.is_draining && step.requests.drain.load(Ordering::Acquire) {
            self.is_draining = true;
            (0..self.partitions.len()).for_each(|slot| self.ready.push(slot));
        }
        if let Some(dealer) = &mut self.dealer {
            dealer.poll(&self.feed, self.is_draining, at.elapsed, step)?;
        }
        Ok(())
    }

    fn take_in(&mut self, mut at: Moment, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.adopt_partitions(at, step);
        self.ready.refresh(at.elapsed);
        if self.ticker.is_due(at.elapsed, step) {
            self.tick(at)?;
        }
        let mut flow = self.outlets.drain(step)?;

        let (mut records, enough) = (0, self.read_size.get());
        while flow == Flow::Drained
            && records < enough
            && step.has_fuel()
            && let Some(slot) = self.next_partition()
        {
            step.begin(&self.outlets.instance);
            records += self.read(slot, at, step)?;
            self.convoy.note_read(self.outlets.merge.progress().watermark, self.ready.len());
            flow = self.outlets.drain(step)?;
            at = self.moment(flow, step);
        }
        self.ready.next_retry().into_iter().for_each(|retry| step.wake_at(retry));
        Ok(flow)
    }

    fn next_partition(&mut self) -> Option<usize> {
        let watermark = self.outlets.merge.progress().watermark;
        self.is_ahead = !self.convoy.may_read(watermark, self.ready.len());
        if self.is_ahead { None } else { self.ready.pop() }
    }

    fn moment(&mut self, flow: Flow, step: &Step<'_>) -> Moment {
        let elapsed = step.clock.elapsed();
        self.blocked.set_running(flow == Flow::Held || self.is_ahead, elapsed);
        let unblocked = elapsed.saturating_sub(self.blocked.read(elapsed));
        Moment { now: step.clock.now(), elapsed, unblocked }
    }

    fn adopt_partitions(&mut self, at: Moment, step: &mut Step<'_>) {
        while let Ok(Assignment { partitions, is_last, receipt }) = self.assignments.try_recv() {
            self.receipt = self.receipt.take().or(receipt);
            step.progressed = true;
            for id in partitions {
                let time = Timekeeper::new(&self.strategy, id.name.clone(), at);
                self.partitions.push(Some(Box::new(Partition::new(id, time, self.ready.add()))));
                self.outlets.merge.add_input();
            }
            let idle = Progress { watermark: None, idle: true };
            self.found.change(0, if is_last { Progress::ENDED } else { idle });
            self.outlets.take_changes(UNDISCOVERED, &mut self.found);
        }
    }

    fn tick(&mut self, at: Moment) -> Result<(), BoxError> {
        for (slot, partition) in self.partitions.iter_mut().enumerate() {
            let Some(partition) = partition else { continue };
            partition.owes_tick = self.ready.contains(slot);
            if !partition.owes_tick {
                partition.time.tick(0, at, &mut self.found).map_err(|e| partition.blame(e))?;
                self.outlets.take_changes(slot + 1, &mut self.found);
            }
        }
        Ok(())
    }

    /// Reads one partition once, and returns how many records it had.
    fn read(&mut self, slot: usize, mut at: Moment, step: &Step<'_>) -> Result<usize, BoxError> {
        let Self { harvest, found, .. } = self;
        let Some(partition) = &mut self.partitions[slot] else { return Ok(0) };
        harvest.backlog = partition.time.backlog();
        let mut out = SourceOutput { harvest, limit: self.read_size.get(), now: at.now };
        let status = partition
            .read(&self.feed, self.is_draining, &mut out)
            .map_err(|e| partition.blame(e))?;
        let count = harvest.records.len() + harvest.rejected.len();
        let took = step.clock.elapsed().saturating_sub(at.elapsed);
        self.read_size.adapt(count, took);
        at.unblocked += took;

        let time = &mut partition.time;
        time.set_backlog(harvest.backlog);
        let mut timed = time.observe(&harvest.records, harvest.marks.drain(..), at, found);
        time.set_waiting(status != ReadStatus::More, at);
        if timed.is_ok() && std::mem::take(&mut partition.owes_tick) {
            timed = time.tick(harvest.records.len(), at, found);
        }
        timed.map_err(|error| partition.blame(error))?;
        if status == ReadStatus::End {
            found.change(harvest.records.len(), Progress::ENDED);
        }
        self.outlets.take_changes(slot + 1, found);
        self.outlets.take_records(&partition.id.name, harvest, found)?;

        match status {
            ReadStatus::More => self.ready.push(slot),
            ReadStatus::Pending => {}
            ReadStatus::RetryIn(wait) => {
                // A wait of zero would keep a virtual clock from ever moving.
                let wait = wait.max(Duration::from_micros(1));
                self.ready.push_at(slot, at.elapsed.saturating_add(wait));
            }
            ReadStatus::End => self.partitions[slot] = None,
        }
        Ok(count)
    }
}
