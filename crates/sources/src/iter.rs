//! Iterators as a source.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::{fmt, io};

use highwater_core::{Discovery, OpenContext, ReadStatus, Reader, Source, SourceOutput};
use highwater_time::BoxError;

use crate::push::{PushHandle, QueueReader};

/// Items taken from a blocking iterator and not yet read.
const READ_AHEAD: usize = 1024;
/// The items that one read of every partition should come to. The watermark waits for the last of
/// those reads, so all of them are held in state downstream.
const ROUND: usize = 640_000;
/// Below this, starting a read costs more than its items do.
const LEAST_READ: usize = 16;

/// A source with one partition: the items of `records`.
///
/// The iterator runs on a worker, so it must not wait for its items. For one that does, such as a
/// channel's, add [`blocking`](IterSource::blocking).
///
/// A job that starts from a checkpoint skips as many items as had been read, so the iterator must
/// then yield the same ones again. For items that come only once, use [`push`](crate::push()).
pub fn iter<I: IntoIterator>(records: I) -> IterSource<I::IntoIter> {
    partitions([records])
}

/// A source with one partition for each iterator. They are read in parallel, each with its own
/// watermark. Otherwise it is like [`iter`]. In a cluster one process reads each, so all must give
/// the same.
pub fn partitions<I: IntoIterator>(
    partitions: impl IntoIterator<Item = I>,
) -> IterSource<I::IntoIter> {
    let share = Share::default();
    let partitions = partitions.into_iter().map(|items| Some((items.into_iter(), share.clone())));
    IterSource {
        partitions: partitions.collect(),
        may_block: false,
        is_replayable: false,
        is_shared: false,
    }
}

/// A partition's part of a round. Each that has not ended holds a clone.
#[derive(Clone, Default)]
struct Share(Arc<()>);

impl Share {
    fn items(&self) -> usize {
        (ROUND / Arc::strong_count(&self.0)).max(LEAST_READ)
    }
}

/// The source that [`iter`] and [`partitions`] return.
pub struct IterSource<I> {
    partitions: Vec<Option<(I, Share)>>,
    may_block: bool,
    is_replayable: bool,
    is_shared: bool,
}

impl<I> IterSource<I> {
    /// Runs each iterator on a thread of its own, where it may wait for its items without holding
    /// up a worker or the end of the job. An item that it yields after the job was drained or
    /// stopped is dropped, and the thread then ends.
    ///
    /// Such items are taken to arrive in this process alone, so in a cluster each process reads all
    /// of its own iterators, unless they are [`shared`](Self::shared). They are also taken to come
    /// only once, so a pipeline with checkpoints is refused unless they are
    /// [`replayable`](Self::replayable).
    ///
    /// A channel's iterator ends in the same way whether its senders finished or panicked. Feed
    /// [`push`](crate::push()) instead, which fails the job after a panic.
    #[must_use]
    pub fn blocking(self) -> Self {
        Self { may_block: true, ..self }
    }

    /// Says that [`blocking`](Self::blocking) iterators start again from the same first item in
    /// every run, so that a restart can skip those that were read.
    #[must_use]
    pub fn replayable(self) -> Self {
        Self { is_replayable: true, ..self }
    }

    /// Says that they are [`replayable`](Self::replayable), and yield the same items in every process
    /// of a cluster, so that only one process reads each.
    #[must_use]
    pub fn shared(self) -> Self {
        Self { is_shared: true, ..self.replayable() }
    }
}

impl<I> fmt::Debug for IterSource<I> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("IterSource")
            .field("partitions", &self.partitions.len())
            .finish_non_exhaustive()
    }
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Source for IterSource<I> {
    type Item = I::Item;
    type Partition = usize;
    type Reader = IterReader<I>;

    fn discover(&mut self, cx: &mut Discovery<'_, usize>) -> Result<(), BoxError> {
        (0..self.partitions.len()).for_each(|partition| cx.add(partition));
        Ok(())
    }

    fn open(
        &mut self,
        &partition: &usize,
        resume: Option<u64>,
        cx: &OpenContext<'_>,
    ) -> Result<IterReader<I>, BoxError> {
        let position = resume.unwrap_or(0);
        self.checkpointed(&partition, position)?;
        let (mut records, share) = crate::take_partition(&mut self.partitions, partition)?;
        let skip = usize::try_from(position)?;
        let supply = if self.may_block {
            Supply::Thread(on_own_thread(records.skip(skip), cx.waker().clone())?)
        } else {
            records.by_ref().take(skip).for_each(drop);
            Supply::Inline(records, share)
        };
        Ok(IterReader { supply, position })
    }

    fn checkpointed(&mut self, _: &usize, position: u64) -> Result<(), BoxError> {
        // A source that wraps this one hides the problem from `spawn`.
        let problem = self.problem_with_checkpoints().filter(|_| position > 0);
        problem.map_or(Ok(()), |problem| Err(problem.into()))
    }

    fn problem_with_checkpoints(&self) -> Option<String> {
        let problem = "a restart would skip as many items of this blocking iterator as had been \
                       read; add `replayable` if it yields them again, or else use `sources::push`";
        (self.may_block && !self.is_replayable).then(|| problem.into())
    }

    fn already_ended(&mut self, &partition: &usize, _: u64) -> Result<(), BoxError> {
        // It may be a channel's, whose senders would otherwise wait for ever.
        drop(crate::take_partition(&mut self.partitions, partition));
        Ok(())
    }

    fn is_live(&self) -> bool {
        self.may_block
    }

    fn is_local(&self) -> bool {
        self.may_block && !self.is_shared
    }

    fn partition_name(&self, partition: &usize) -> String {
        format!("partition {partition}")
    }
}

fn on_own_thread<T: Send + 'static>(
    mut items: impl Iterator<Item = T> + Send + 'static,
    waker: Waker,
) -> io::Result<QueueReader<T>> {
    let (handle, intake) = PushHandle::new(READ_AHEAD);
    // Never joined: it may be stuck in the iterator for good.
    crate::source_thread().spawn(move || {
        let feed = || items.all(|item| handle.send(item).is_ok());
        let panic = catch_unwind(AssertUnwindSafe(feed)).err();
        handle.queue().state.lock().panic = panic;
        handle.end();
    })?;
    Ok(QueueReader::new(intake, waker))
}

pub struct IterReader<I: Iterator> {
    supply: Supply<I>,
    position: u64,
}

enum Supply<I: Iterator> {
    Inline(I, Share),
    Thread(QueueReader<I::Item>),
}

impl<I: Iterator<Item: Send + 'static> + Send + 'static> Reader for IterReader<I> {
    type Item = I::Item;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<'_, I::Item>) -> Result<ReadStatus, BoxError> {
        let room = out.room();
        let status = match &mut self.supply {
            Supply::Inline(records, share) => {
                let wanted = room.min(share.items());
                out.extend(records.take(wanted));
                if room - out.room() == wanted { ReadStatus::More } else { ReadStatus::End }
            }
            Supply::Thread(thread) => thread.read(out)?,
        };
        self.position += (room - out.room()) as u64;
        Ok(status)
    }

    fn position(&self) -> u64 {
        self.position
    }

    fn drain(&mut self) -> bool {
        let Supply::Thread(thread) = &mut self.supply else { return false };
        thread.drain()
    }
}
