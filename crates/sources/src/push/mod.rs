//! Records that the host program pushes in.

mod error;
mod handle;
mod positions;
mod queue;

use std::fmt;
use std::sync::Arc;

use highwater_core::{Discovery, OpenContext, Source};
use highwater_time::BoxError;

use error::Refusal;
pub use error::SendError;
pub use handle::PushHandle;
pub(crate) use positions::Place;
use queue::Queue;
pub(crate) use queue::{Intake, QueueReader};

const PANICKED: &str = "a thread panicked while it held a `PushHandle`, so records may be missing; \
    mend that panic, or lend the thread a reference to the handle if the job should outlive it";

/// A source with one partition, and the handle that feeds it. Senders wait while `capacity` records
/// (at least one) have not been read. In a cluster, each process reads what is pushed in it.
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let (input, source) = sources::push::<u32>(1024);
/// let doubled = sinks::Collector::new();
/// let pipeline = Pipeline::new();
/// pipeline.source(source).map(|n| 2 * n).sink(doubled.clone());
/// let job = pipeline.spawn()?;
///
/// input.send(1)?;
/// input.send_all([2, 3])?;
/// input.end();
/// job.join()?;
/// assert_eq!(doubled.take(), [2, 4, 6]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub fn push<T>(capacity: usize) -> (PushHandle<T>, PushSource<T>) {
    let (handle, intake) = PushHandle::new(capacity);
    (handle, PushSource::new(vec![intake]))
}

/// Like [`push`], with several partitions, each with a handle, a capacity and a watermark of its
/// own. Give each producer one if their clocks or their delays differ.
pub fn push_partitions<T>(
    partitions: usize,
    capacity: usize,
) -> (Vec<PushHandle<T>>, PushSource<T>) {
    let (handles, intakes) = (0..partitions).map(|_| PushHandle::new(capacity)).unzip();
    (handles, PushSource::new(intakes))
}

/// The source that [`push`] and [`push_partitions`] return.
pub struct PushSource<T> {
    partitions: Vec<Option<Intake<T>>>,
    queues: Vec<Arc<Queue<T>>>,
}

impl<T> PushSource<T> {
    fn new(intakes: Vec<Intake<T>>) -> Self {
        let queues = intakes.iter().map(|intake| Arc::clone(&intake.0)).collect();
        Self { partitions: intakes.into_iter().map(Some).collect(), queues }
    }
}

/// The source outlives its readers, since the last checkpoint may come after their end.
impl<T> Drop for PushSource<T> {
    fn drop(&mut self) {
        self.queues.iter().for_each(|queue| queue.end_checkpoints());
    }
}

impl<T> fmt::Debug for PushSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushSource").field("partitions", &self.partitions.len()).finish()
    }
}

impl<T: Send + 'static> Source for PushSource<T> {
    type Item = T;
    type Partition = usize;
    type Reader = QueueReader<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, usize>) -> Result<(), BoxError> {
        (0..self.partitions.len()).for_each(|partition| cx.add(partition));
        Ok(())
    }

    fn open(
        &mut self,
        &partition: &usize,
        resume: Option<Place>,
        cx: &OpenContext<'_>,
    ) -> Result<QueueReader<T>, BoxError> {
        let intake = crate::take_partition(&mut self.partitions, partition)?;
        intake.0.open(resume.and_then(Place::position));
        Ok(QueueReader::new(intake, cx.waker().clone()))
    }

    fn checkpointed(&mut self, &partition: &usize, place: Place) -> Result<(), BoxError> {
        self.queues.get(partition).into_iter().for_each(|queue| queue.note_checkpoint(place));
        Ok(())
    }

    fn already_ended(&mut self, &partition: &usize, place: Place) -> Result<(), BoxError> {
        let Some(queue) = self.queues.get(partition) else { return Ok(()) };
        queue.state.lock().checkpointed_position = place.position();
        queue.close(Refusal::EndedEarlier);
        match queue.state.lock().accepted {
            0 => Ok(()),
            sent => Err(format!("it was sent {sent} more, but {}", crate::ENDED_EARLIER).into()),
        }
    }

    fn is_live(&self) -> bool {
        true
    }

    fn is_local(&self) -> bool {
        true
    }

    fn partition_name(&self, partition: &usize) -> String {
        format!("partition {partition}")
    }
}
