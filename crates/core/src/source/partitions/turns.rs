//! Decides which partition is read next, and which must wait.

use highwater_state::plumbing::prefetch_whole;
use highwater_time::Watermark;

use super::pacer::Member;
use super::partition::{Partition, Partitions};
use super::ready::ReadyQueue;
use crate::source::time::moment::Moment;
use crate::watermark::Aligner;

pub(crate) struct Turns {
    pub ready: ReadyQueue,
    pub pacer: Member,
    /// Whether the instance waits for the pacer. That is back-pressure too.
    pub is_ahead: bool,
    pub aligner: Option<Aligner>,
    /// Before its first partitions, an instance must not tell its group that it has none.
    pub has_partitions: bool,
    pub is_draining: bool,
    /// At a stop, a partition that has not been opened is read if it is local. If the source needs one
    /// worker, it is opened and asked.
    pub is_local: bool,
    pub needs_one_worker: bool,
    /// Once the job is stopping: the partitions that hold records which must not be left behind.
    pub last_reads: Option<Vec<usize>>,
}

impl Turns {
    /// The next partition to read. `watermark` is the instance's own.
    pub fn next<T: 'static>(
        &mut self,
        partitions: &mut Partitions<T>,
        watermark: Option<Watermark>,
        at: Moment,
    ) -> Option<usize> {
        // Those that it would wait for may have stopped already.
        if let Some(slots) = &mut self.last_reads {
            self.is_ahead = false;
            return slots.pop();
        }
        self.report(watermark);
        self.is_ahead = !self.pacer.may_read(watermark, self.ready.len());
        while !self.is_ahead
            && let Some(slot) = self.ready.pop()
        {
            self.prefetch(partitions);
            let Some(partition) = &mut partitions[slot] else { continue };
            if !self.pause_if_ahead(slot, partition, at) {
                return Some(slot);
            }
            if self.ready.len() == 0 {
                self.report(watermark);
            }
        }
        None
    }

    /// Gives another turn to a partition that has more. While the others have yet to be read, it would
    /// be paused at that turn, so it need not hold its buffers until then.
    pub fn requeue<T: 'static>(&mut self, slot: usize, partition: &mut Partition<T>, at: Moment) {
        let is_starting = self.aligner.as_ref().is_some_and(Aligner::is_starting)
            && self.ready.len() > 0
            && self.last_reads.is_none();
        if !(is_starting && self.pause_if_ahead(slot, partition, at)) {
            self.ready.push(slot);
        }
    }

    fn pause_if_ahead<T: 'static>(
        &mut self,
        slot: usize,
        partition: &mut Partition<T>,
        at: Moment,
    ) -> bool {
        let Some(aligner) = self.aligner.as_mut().filter(|_| !self.is_draining) else {
            return false;
        };
        // The others do not wait for an idle partition, so a pause could only make it late.
        let verdict = partition.time.verdict();
        let is_ahead = !verdict.idle && aligner.pause_if_ahead(slot, verdict.floor);
        if is_ahead {
            partition.pause(at);
        }
        is_ahead
    }

    /// Thousands of partitions do not stay in cache from one turn to the next.
    fn prefetch<T: 'static>(&self, partitions: &Partitions<T>) {
        let mut upcoming = self.ready.upcoming().map(|slot| partitions[slot].as_deref());
        upcoming.next().flatten().into_iter().for_each(Partition::prefetch_parts);
        upcoming.next().flatten().into_iter().for_each(prefetch_whole);
    }

    /// Has the partitions accept no more, and returns whether any must still be read.
    pub fn stop<T: 'static>(&mut self, partitions: &mut Partitions<T>) -> bool {
        let slots = (0..partitions.len()).filter(|&slot| {
            partitions[slot]
                .as_mut()
                .is_some_and(|it| it.stop(self.is_local || self.needs_one_worker))
        });
        !self.last_reads.insert(slots.collect()).is_empty()
    }

    /// Notes where a partition stands after anything that may have moved it.
    pub fn note<T: 'static>(&mut self, slot: usize, partitions: &Partitions<T>) {
        if let Some(aligner) = &mut self.aligner {
            aligner.note(
                slot,
                partitions[slot].as_ref().and_then(|partition| partition.holds_group_at()),
            );
        }
    }

    /// Tells the pacer and the alignment group how the instance stands.
    pub fn report(&mut self, watermark: Option<Watermark>) {
        if let Some(aligner) = self.aligner.as_mut().filter(|_| self.has_partitions) {
            aligner.sync(|slot| self.ready.push(slot));
        }
        self.pacer.report(watermark, self.ready.len());
    }
}
