//! A source instance's part in checkpoints.

use std::sync::Arc;
use std::sync::atomic::Ordering::Acquire;

use highwater_time::{BoxError, Timestamp};

use super::outlets::Outlets;
use super::partitions::assignment::{PartitionAssigner, SharedFeed};
use super::partitions::partition::{Partitions, Place};
use super::saved::{Entry, SavedPartition, SavedTime};
use super::time::moment::Moment;
use crate::flow::{Event, Signal, StateHandle, Step};

#[derive(Default)]
pub(super) struct Barriers {
    pub state_handle: Option<StateHandle>,
    /// Whether the restored watermark has yet to be sent.
    pub is_resuming: bool,
    /// The last barrier has been sent, so nothing more is read.
    pub is_halted: bool,
    pub is_under_way: bool,
    pub sent: u64,
    /// What its saved partitions give as their process.
    pub process: usize,
    pub ended: Vec<Place>,
    /// No record of this run was later, outliers aside.
    pub read_until: Option<Timestamp>,
}

impl Barriers {
    pub fn is_due(&self, step: &Step<'_>) -> bool {
        step.requests.barrier.load(Acquire) > self.sent
    }

    /// Saves the instance's state and queues the barrier that is due. All that was read must have
    /// been sent on.
    pub fn send<T: Send + 'static>(
        &mut self,
        partitions: &Partitions<T>,
        partition_assigner: Option<&PartitionAssigner>,
        feed: &SharedFeed<T>,
        outlets: &mut Outlets<T>,
        at: Moment,
        step: &mut Step<'_>,
    ) -> Result<bool, BoxError> {
        let number = step.requests.barrier.load(Acquire);
        let Some(state_handle) = &self.state_handle else { return Ok(false) };

        let mut places: Vec<(Place, Option<SavedTime>)> = Vec::new();
        for place in &mut self.ended {
            places.push((place.clone(), None));
            place.is_news = false;
        }
        for (slot, partition) in partitions.iter().enumerate() {
            let Some(partition) = partition else { continue };
            let time = partition.time.save(outlets.merge.is_behind(slot + 1), at);
            let saved = partition.place().and_then(|place| Ok((place, Some(time?))));
            places.push(saved.map_err(|error| partition.blame(error))?);
        }
        let (progress, merged) = (outlets.merge.progress(), outlets.merge.shared());
        let mut news = Vec::new();
        state_handle.save(step, |state| {
            if progress.is_active() {
                state.put::<Entry>(&Entry::Reached(progress.watermark))?;
            }
            if !merged.has_ended() {
                state.put::<Entry>(&Entry::Merged(merged.watermark))?;
            }
            if let Some(time) = self.read_until.max(*outlets.instance.node.read_until.lock()) {
                state.put::<Entry>(&Entry::ReadUntil(time))?;
            }
            if let Some(time) = outlets.highest {
                state.put::<Entry>(&Entry::Highest(time))?;
            }
            for partition in partition_assigner
                .iter()
                .flat_map(|partition_assigner| &partition_assigner.departed)
            {
                state.put::<Entry>(&Entry::Partition(Box::new(partition.clone())))?;
            }
            let mut feed = feed.lock();
            places.into_iter().try_for_each(|(Place { number, reader, is_news }, time)| {
                news.extend(
                    reader
                        .iter()
                        .filter(|_| is_news)
                        .map(|reader| (number, reader.position.clone())),
                );
                let key = feed.base().key(number)?;
                state.put::<Entry>(&Entry::Partition(Box::new(SavedPartition {
                    number,
                    process: self.process,
                    key,
                    reader,
                    time,
                    is_reopened: false,
                })))
            })
        })?;

        let (feed, instance) = (Arc::clone(feed), &outlets.instance);
        let notify = move || {
            news.iter().try_for_each(|(number, at)| feed.lock().base().checkpointed(*number, at))
        };
        step.requests.tell(Event::WhenDurable(instance.index, Box::new(notify)));
        step.requests.count(instance);
        outlets.segments.cut(0, Signal::Barrier(number));
        (self.sent, self.is_under_way) = (number, true);
        self.is_halted = step.requests.is_last_barrier.load(Acquire);
        step.progressed = true;
        Ok(true)
    }
}
