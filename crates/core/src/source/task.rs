//! The task that reads one worker's share of a source's partitions.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::Receiver;
use highwater_time::{BoxError, Progress, Timestamp, Watermark};

use super::barriers::Barriers;
use super::feed::PartitionId;
use super::outlets::Outlets;
use super::partitions::assignment::{Assignment, PartitionAssigner, Receipt, SharedFeed};
use super::partitions::partition::{Partition, Partitions, Place};
use super::partitions::turns::Turns;
use super::saved::{Extent, SavedPartition};
use super::time::moment::{Clocks, Moment};
use super::time::partition_watermark::{Owner, PartitionWatermark};
use super::time::ticker::Ticker;
use super::time::timing::Timing;
use super::time::updates::ProgressUpdates;
use crate::connector::{ReadBatch, ReadStatus, SourceOutput};
use crate::flow::{BatchLimit, Event, Flow, StateHandle, Step, Task};
use crate::observe::Distances;

/// The records of a read that took longer do not wait for the next.
const BRIEF_READ: Duration = Duration::from_micros(50);

pub(super) struct SourceTask<T> {
    pub feed: SharedFeed<T>,
    pub partition_assigner: Option<PartitionAssigner>,
    pub assignments: Receiver<Assignment>,
    pub receipt: Option<Arc<Receipt>>,
    pub timing: Timing<T>,
    pub distances: Distances,
    /// Partition `i` is input `i + 1` of the merge.
    pub partitions: Partitions<T>,
    pub turns: Turns,
    pub barriers: Barriers,
    pub ticker: Ticker,
    pub read_size: BatchLimit,
    pub clocks: Clocks,
    pub read_batch: ReadBatch<T>,
    pub found: ProgressUpdates,
    pub outlets: Outlets<T>,
}

impl<T: Send + 'static> Task for SourceTask<T> {
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError> {
        let mut flow = self.outlets.drain(step)?;
        let at = self.moment(flow, step);
        self.follow_requests(at, step)?;
        if flow == Flow::Drained && self.send_barrier(at, step)? {
            flow = self.outlets.drain(step)?;
        }
        if flow == Flow::Drained && std::mem::take(&mut self.barriers.is_under_way) {
            step.progressed = true;
            step.requests.tell(Event::Passed);
        }
        if flow == Flow::Drained
            && !self.barriers.is_halted
            && !self.outlets.merge.progress().has_ended()
        {
            flow = self.take_in(at, step)?;
        }
        if flow == Flow::Drained && self.receipt.take().is_some() {
            step.progressed = true;
        }
        let is_blocked =
            flow == Flow::Held && step.has_fuel() || self.turns.is_ahead || self.is_paused(step);
        self.outlets.meter.set_blocked(is_blocked, &step.laps);
        self.outlets.flush(step)?;
        Ok(flow == Flow::Drained && self.outlets.merge.progress().has_ended())
    }
}

impl<T: Send + 'static> SourceTask<T> {
    fn follow_requests(&mut self, at: Moment, step: &mut Step<'_>) -> Result<(), BoxError> {
        step.running = Some(self.outlets.instance.index);
        if !self.turns.is_draining && step.requests.drain.load(Ordering::Acquire) {
            self.turns.is_draining = true;
            (0..self.partitions.len()).for_each(|slot| self.turns.ready.push(slot));
        }
        if let Some(partition_assigner) = &mut self.partition_assigner {
            partition_assigner.poll(
                &self.feed,
                self.barriers.state_handle.as_mut(),
                self.turns.is_draining,
                at.elapsed,
                step,
            )?;
            if let Some(Extent { read_until, open, ended }) = partition_assigner.restored.take() {
                self.outlets.note_end(ended);
                self.barriers.read_until = self.barriers.read_until.max(read_until);
                // The first release did not store how far it had read.
                let lag = self.timing.strategy.lag.unwrap_or_default();
                let time = read_until.or(open.map(|watermark| watermark.saturating_add(lag)));
                self.outlets.instance.node.note_read_until(time.or(Some(Timestamp::MIN)));
            }
        }
        Ok(())
    }

    fn send_barrier(&mut self, at: Moment, step: &mut Step<'_>) -> Result<bool, BoxError> {
        // Before its first partitions, an instance would save none of those that were restored.
        if !self.turns.has_partitions || !self.barriers.is_due(step) {
            return Ok(false);
        }
        let is_last = step.requests.is_last_barrier.load(Ordering::Acquire);
        if is_last && self.turns.stop(&mut self.partitions) {
            return Ok(false);
        }
        let Self { barriers, partitions, partition_assigner, feed, outlets, .. } = self;
        barriers.send(partitions, partition_assigner.as_ref(), feed, outlets, at, step)
    }

    fn take_in(&mut self, mut at: Moment, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        self.adopt_partitions(at, step)?;
        self.outlets.merge.follow(self.outlets.segments.cut_at(0));
        self.turns.ready.refresh(at.elapsed);
        if self.ticker.is_due(at.elapsed, step) {
            self.tick(at)?;
        }
        let mut flow = self.outlets.drain(step)?;

        let was_ready = self.turns.ready.len();
        let (mut records, enough) = (0, self.read_size.get());
        while flow == Flow::Drained
            && records < enough
            && step.has_fuel()
            && !self.is_paused(step)
            && let watermark = self.watermark()
            && let Some(slot) = self.turns.next(&mut self.partitions, watermark, at)
        {
            step.begin(&self.outlets.instance);
            let (count, took) = self.read(slot, records, at, step)?;
            records += count;
            self.turns.note(slot, &self.partitions);
            self.turns.pacer.note_read(self.turns.ready.len());
            if took < BRIEF_READ && self.outlets.wants_more(self.read_size.get()) {
                at = self.clocks.after_work(at, took);
            } else {
                flow = self.outlets.send_records(step)?;
                at = self.moment(flow, step);
            }
        }
        if flow == Flow::Drained && self.outlets.has_unsent() {
            flow = self.outlets.send_records(step)?;
            self.moment(flow, step);
        }
        if records > 0 {
            self.turns.pacer.is_folded = 2 * step.folded > records;
        }
        self.turns.report(self.watermark());
        // Pausing a partition can free another task to go on.
        step.progressed |= self.turns.ready.len() != was_ready;
        self.turns.ready.next_retry().into_iter().for_each(|retry| step.wake_at(retry));
        Ok(flow)
    }

    /// A drain or a stop must get past the records that readers hold.
    fn is_paused(&self, step: &Step<'_>) -> bool {
        self.outlets.instance.node.is_paused()
            && !self.turns.is_draining
            && !step.requests.is_last_barrier.load(Ordering::Acquire)
    }

    fn watermark(&self) -> Option<Watermark> {
        self.outlets.merge.own_watermark()
    }

    fn moment(&mut self, flow: Flow, step: &Step<'_>) -> Moment {
        self.clocks
            .read(step.clock, flow == Flow::Held || self.turns.is_ahead || self.is_paused(step))
    }

    fn adopt_partitions(&mut self, at: Moment, step: &mut Step<'_>) -> Result<(), BoxError> {
        while let Ok(Assignment { partitions, reached, is_last, receipt, hold }) =
            self.assignments.try_recv()
        {
            self.receipt = self.receipt.take().or(receipt);
            step.progressed = true;
            if self.barriers.is_resuming {
                self.outlets.merge.resume_at(reached);
            }
            for (id, saved) in partitions {
                self.adopt(id, saved.map(|saved| *saved), at)?;
            }
            self.turns.has_partitions = true;
            self.outlets.merge.end_discovery(is_last, self.outlets.segments.cut_at(0));
            drop(hold);
            if std::mem::take(&mut self.barriers.is_resuming) {
                self.outlets.segments.resume_at(self.outlets.merge.progress());
            }
        }
        Ok(())
    }

    fn adopt(
        &mut self,
        id: PartitionId,
        saved: Option<SavedPartition>,
        at: Moment,
    ) -> Result<(), BoxError> {
        let (reader, saved_time) = match saved {
            Some(SavedPartition { reader, time: None, is_reopened: false, .. }) => {
                self.barriers.ended.push(Place { number: id.number, reader, is_news: false });
                return Ok(());
            }
            Some(SavedPartition { reader, time, .. }) => (reader, time),
            None => (None, None),
        };
        let Outlets { instance, meter, .. } = &self.outlets;
        let owner = Owner {
            node: &instance.node,
            operator_metrics: &instance.node.operator_metrics,
            meter,
            distances: &self.distances,
        };
        let mut time = PartitionWatermark::new(&self.timing, Arc::clone(&id.name), owner, at);
        if let Some(saved) = &saved_time {
            let discarded = self.barriers.state_handle.as_ref().map(StateHandle::discarded_fields);
            let restored = time.restore(saved, discarded.unwrap_or_default(), at, &mut self.found);
            restored.map_err(|error| id.blame(error))?;
        }
        self.found.changes.clear();
        let is_behind = saved_time.is_some_and(|saved| saved.is_behind);
        let (slot, waker) = self.turns.ready.add();
        self.outlets.merge.add(slot + 1, time.progress(), is_behind);
        self.partitions.resize_with(self.partitions.len().max(slot + 1), || None);
        self.partitions[slot] = Some(Box::new(Partition::new(id, time, reader, waker)));
        self.turns.note(slot, &self.partitions);
        Ok(())
    }

    fn tick(&mut self, at: Moment) -> Result<(), BoxError> {
        for slot in 0..self.partitions.len() {
            let Some(partition) = &mut self.partitions[slot] else { continue };
            partition.owes_tick = partition.is_paused || self.turns.ready.contains(slot);
            if !partition.owes_tick {
                partition.time.tick(0, at, &mut self.found).map_err(|e| partition.blame(e))?;
                self.outlets.take_changes(slot + 1, &mut self.found);
                self.turns.note(slot, &self.partitions);
            }
        }
        Ok(())
    }

    /// Reads one partition once, and after `earlier` records in this step, and returns how many it had
    /// and how long that took.
    fn read(
        &mut self,
        slot: usize,
        earlier: usize,
        mut at: Moment,
        step: &mut Step<'_>,
    ) -> Result<(usize, Duration), BoxError> {
        let Self { read_batch, found, .. } = self;
        let Some(partition) = &mut self.partitions[slot] else { return Ok((0, Duration::ZERO)) };
        self.outlets.meter.set_blocked(false, &step.laps);
        self.outlets.meter.enter(partition.last_read_size, &mut step.laps);
        self.outlets.lend(&mut read_batch.records);
        read_batch.backlog = partition.time.backlog();
        let most =
            if self.turns.aligner.is_some() { partition.aligned_read_size() } else { usize::MAX };
        let room = self.read_size.get() - self.outlets.segments.len();
        let mut out = SourceOutput { read_batch, limit: room.min(most), now: at.now };
        let asks_first = self.turns.needs_one_worker && self.turns.last_reads.is_some();
        let status = partition
            .read(&self.feed, (self.turns.is_draining, asks_first), &mut out)
            .map_err(|e| partition.blame(e))?;
        let status = match status {
            ReadStatus::Disconnected if self.barriers.state_handle.is_none() => ReadStatus::End,
            ReadStatus::Disconnected if self.turns.is_draining => ReadStatus::End,
            other => other,
        };
        read_batch.unstamped.clear();
        let count = read_batch.records.len() + read_batch.rejected.len();
        let took = step.clock.elapsed().saturating_sub(at.elapsed);
        self.read_size.adapt(earlier + count, took);
        at.unblocked += took;

        // A policy that waits for ticks would otherwise overshoot its group by a whole interval.
        partition.owes_tick |= count > 0 && self.turns.aligner.is_some();
        let time = &mut partition.time;
        time.set_backlog(read_batch.backlog);
        if count > 0 || read_batch.is_caught_up {
            time.note_loaded();
        }
        if found.late.is_some() && !read_batch.records.is_empty() {
            time.wake_at(self.outlets.wait_for(slot + 1));
        }
        let mut timed =
            time.observe(&mut read_batch.records, read_batch.marks.drain(..), at, found);
        time.set_waiting(status != ReadStatus::More && read_batch.outage.is_none(), at);
        if timed.is_ok() && std::mem::take(&mut partition.owes_tick) {
            timed = time.tick(read_batch.records.len(), at, found);
        }
        timed.map_err(|error| partition.blame(error))?;
        found.forget_brief_idleness(read_batch.records.len());
        partition.report(read_batch, status, at);
        let has_policy = self.timing.strategy.makes_watermarks;
        if self.barriers.state_handle.is_some() || !has_policy {
            let latest = match self.timing.strategy.lag {
                Some(lag) => partition
                    .time
                    .progress()
                    .watermark
                    .and_then(Watermark::timestamp)
                    .map(|it| it.saturating_add(lag)),
                None => read_batch.records.iter().map(|&(ts, _)| ts).max(),
            };
            self.barriers.read_until = self.barriers.read_until.max(latest);
        }
        partition.time.announce_leaps(self.outlets.instance.index, step.requests);
        self.outlets.meter.leave(count, 0, &mut step.laps);
        if status == ReadStatus::End {
            // Without watermarks, time runs up to the latest record.
            let latest = self.barriers.read_until.filter(|&it| !has_policy && it > Timestamp::MIN);
            let watermark = partition.time.progress().watermark.and_then(Watermark::timestamp);
            self.outlets.note_end(watermark.or(latest));
            found.change(read_batch.records.len(), Progress::ENDED);
        }
        self.outlets.take_changes(slot + 1, found);
        self.outlets.take_records(
            &partition.id.name,
            |index| partition.origin(index),
            read_batch,
            found,
        )?;

        match status {
            ReadStatus::More => self.turns.requeue(slot, partition, at),
            ReadStatus::Pending => {}
            ReadStatus::Disconnected => step.requests.tell(Event::Wanted { is_last: true }),
            ReadStatus::RetryIn(wait) => {
                // A wait of zero would keep a virtual clock from ever moving.
                let wait = wait.max(Duration::from_micros(1));
                self.turns.ready.push_at(slot, at.elapsed.saturating_add(wait));
            }
            ReadStatus::End => {
                // After a drain, the next run must know what had been read.
                let is_forgotten =
                    !self.turns.is_draining && self.feed.lock().base().forget(partition.id.number);
                if self.barriers.state_handle.is_some() && !is_forgotten {
                    self.barriers
                        .ended
                        .push(partition.place().map_err(|error| partition.blame(error))?);
                }
                self.partitions[slot] = None;
                self.turns.ready.remove(slot);
            }
        }
        Ok((count, took))
    }
}
