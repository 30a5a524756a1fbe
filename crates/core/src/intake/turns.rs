//! Decides which partition is read next, and which must wait.

use highwater_time::Watermark;

use super::convoy::Member;
use super::moment::Moment;
use super::partition::Partitions;
use super::ready::ReadyQueue;
use crate::alignment::Aligner;

pub(super) struct Turns {
    pub ready: ReadyQueue,
    pub convoy: Member,
    /// Whether the instance waits for the convoy. That is back-pressure too.
    pub is_ahead: bool,
    pub aligner: Option<Aligner>,
    /// Before its first partitions, an instance must not tell its group that it has none.
    pub has_partitions: bool,
    pub is_draining: bool,
}

impl Turns {
    /// The next partition to read. `watermark` is the instance's own.
    pub fn next<T: 'static>(
        &mut self,
        partitions: &mut Partitions<T>,
        watermark: Option<Watermark>,
        at: Moment,
    ) -> Option<usize> {
        self.report(watermark);
        self.is_ahead = !self.convoy.may_read(watermark, self.ready.len());
        while !self.is_ahead
            && let Some(slot) = self.ready.pop()
        {
            let Some(partition) = &mut partitions[slot] else { continue };
            let Some(aligner) = self.aligner.as_mut().filter(|_| !self.is_draining) else {
                return Some(slot);
            };
            // The others do not wait for an idle partition, so a pause could only make it late.
            let verdict = partition.time.verdict();
            if verdict.idle || !aligner.pause_if_ahead(slot, verdict.floor) {
                return Some(slot);
            }
            partition.pause(at);
            if self.ready.len() == 0 {
                self.report(watermark);
            }
        }
        None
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

    /// Tells the convoy and the alignment group how the instance stands.
    pub fn report(&mut self, watermark: Option<Watermark>) {
        if let Some(aligner) = self.aligner.as_mut().filter(|_| self.has_partitions) {
            aligner.sync(|slot| self.ready.push(slot));
        }
        self.convoy.report(watermark, self.ready.len());
    }
}
