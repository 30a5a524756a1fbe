//! The traits behind every input.

use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::BoxError;

use super::{Helpers, Origin, SourceOutput};
use crate::{Data, Key};

/// An input made of partitions, each read in order and with a watermark of its own.
///
/// The runtime spreads the partitions over its workers. All methods run on workers, one call at a
/// time, and should return promptly. An error stops the job.
///
/// ```
/// use highwater::sources::{Discovery, OpenContext, ReadStatus, Reader, Source, SourceOutput};
/// use highwater::{BoxError, Pipeline};
///
/// /// Two partitions, each of which counts to 1,000.
/// struct Counters;
///
/// struct Counter(u32);
///
/// impl Source for Counters {
///     type Item = u32;
///     type Partition = char;
///     type Reader = Counter;
///
///     fn discover(&mut self, cx: &mut Discovery<'_, char>) -> Result<(), BoxError> {
///         cx.add('a');
///         cx.add('b');
///         Ok(())
///     }
///
///     fn open(
///         &mut self,
///         _: &char,
///         resume: Option<u32>,
///         _: &OpenContext<'_>,
///     ) -> Result<Counter, BoxError> {
///         Ok(Counter(resume.unwrap_or(0)))
///     }
/// }
///
/// impl Reader for Counter {
///     type Item = u32;
///     type Position = u32;
///
///     fn read(&mut self, out: &mut SourceOutput<'_, u32>) -> Result<ReadStatus, BoxError> {
///         while out.room() > 0 && self.0 < 1_000 {
///             self.0 += 1;
///             out.emit(self.0);
///         }
///         Ok(if self.0 < 1_000 { ReadStatus::More } else { ReadStatus::End })
///     }
///
///     fn position(&self) -> u32 {
///         self.0
///     }
/// }
///
/// let pipeline = Pipeline::new();
/// pipeline.source(Counters).discard();
/// assert_eq!(pipeline.run()?.read(), 2_000);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a source",
    note = "wrap a collection in `sources::iter`; tell `Files` how to decode, as with `.csv()`"
)]
pub trait Source: Send + 'static {
    /// The records.
    type Item: Send + 'static;
    /// What identifies a partition, from one run to the next.
    type Partition: Key + Debug;
    /// Reads one partition.
    type Reader: Reader<Item = Self::Item>;

    /// Lists the partitions. No watermark leaves the source before the first call has returned,
    /// and there is no second call unless this one [asks for it](Discovery::look_again_in). A source
    /// that must ask a server does so on a thread, and [postpones](Discovery::postpone) meanwhile.
    fn discover(&mut self, cx: &mut Discovery<'_, Self::Partition>) -> Result<(), BoxError>;

    /// Opens a partition just before its first read: at its start, or at `resume`, which is a
    /// [position](Reader::position) that an earlier reader reported.
    fn open(
        &mut self,
        partition: &Self::Partition,
        resume: Option<<Self::Reader as Reader>::Position>,
        cx: &OpenContext<'_>,
    ) -> Result<Self::Reader, BoxError>;

    /// A durable checkpoint holds this position, which a reader of this run reported. A source can
    /// now acknowledge upstream. It is called on a thread of its own, but still one call at a time, so
    /// it should return promptly: hand slow work to another thread.
    fn checkpointed(
        &mut self,
        partition: &Self::Partition,
        position: <Self::Reader as Reader>::Position,
    ) -> Result<(), BoxError> {
        let _ = (partition, position);
        Ok(())
    }

    /// The checkpoint that the job starts from says that this partition has ended, at `position`.
    /// It will not be opened. This follows the first [`discover`](Self::discover).
    fn already_ended(
        &mut self,
        partition: &Self::Partition,
        position: <Self::Reader as Reader>::Position,
    ) -> Result<(), BoxError> {
        let _ = (partition, position);
        Ok(())
    }

    /// The checkpoint that the job starts from says that this partition goes on from `position`.
    /// This follows the first [`discover`](Self::discover) in every process of a cluster, although
    /// only one will open the partition.
    fn will_resume(
        &mut self,
        partition: &Self::Partition,
        position: <Self::Reader as Reader>::Position,
    ) -> Result<(), BoxError> {
        let _ = (partition, position);
        Ok(())
    }

    /// What errors and reports call a partition. By default it is the `Debug` form, unquoted.
    fn partition_name(&self, partition: &Self::Partition) -> String {
        let name = format!("{partition:?}");
        let unquoted = name.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
        unquoted.unwrap_or(&name).to_owned()
    }

    /// Whether its partitions exist in this process alone, as those of a channel do. In a cluster
    /// each process then reads all of its own. Otherwise process 0's list is shared out.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether it may have nothing to read for long without ending, as a queue or a followed file.
    /// A table from such a source must say how long a join is to wait for it.
    fn is_live(&self) -> bool {
        false
    }

    /// Whether records come with timestamps, through [`SourceOutput::emit_at`].
    fn has_timestamps(&self) -> bool {
        false
    }

    /// Whether readers send watermarks, through [`SourceOutput::advance_watermark`].
    fn has_watermarks(&self) -> bool {
        false
    }

    /// Whether it is known to have one partition, whose decoding can keep a core busy.
    fn fills_one_core(&self) -> bool {
        false
    }

    /// Whether records must keep the order in which they are read, from one partition to another. One
    /// worker of each process then reads all partitions, and a stop asks even those not yet opened.
    fn needs_one_worker(&self) -> bool {
        false
    }

    /// Whether a partition that had ended at `position` has more after all, and should go on from
    /// there. It is asked unless the whole source had ended.
    fn reopens(
        &mut self,
        _: &Self::Partition,
        _position: <Self::Reader as Reader>::Position,
    ) -> Result<bool, BoxError> {
        Ok(false)
    }

    /// Whether it adds this partition only once, so that nothing need be kept of it after its end.
    fn forgets(&self, _: &Self::Partition) -> bool {
        false
    }

    /// Tells whether it would read a file that a sink writes.
    fn input_files(&self) -> Option<PathTest> {
        None
    }

    /// Why no pipeline can start with it.
    fn problem(&self) -> Option<String> {
        None
    }

    /// Why a pipeline that takes checkpoints cannot.
    fn problem_with_checkpoints(&self) -> Option<String> {
        None
    }
}

/// Says whether a source would read the file at a path.
pub type PathTest = Box<dyn Fn(&Path) -> Overlap + Send>;

/// What a source makes of a file that a sink writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Overlap {
    /// It would not read the file.
    None,
    /// It would, so the pipeline is refused.
    Read,
    /// It is in a subdirectory of the input, and from now on left out.
    LeftOut,
}

/// Reads one partition of a [`Source`]. It is dropped when the partition or the job ends.
pub trait Reader: Send + 'static {
    /// The records.
    type Item;
    /// A place in the partition to resume from.
    type Position: Data;

    /// Emits the records that are at hand, about [`room`](SourceOutput::room) at most.
    ///
    /// This must not wait for input, as it shares its thread with other work. With nothing at
    /// hand, return [`Pending`](ReadStatus::Pending) or [`RetryIn`](ReadStatus::RetryIn).
    fn read(&mut self, out: &mut SourceOutput<'_, Self::Item>) -> Result<ReadStatus, BoxError>;

    /// The place just after the last record, readable or not.
    fn position(&self) -> Self::Position;

    /// Where a record of the latest `read` came from, with 0 for the first one emitted. The runtime
    /// asks when a later step finds the record unreadable, so that the error can point to it.
    fn origin(&self, index: usize) -> Option<Origin> {
        let _ = index;
        None
    }

    /// Alignment has paused the partition, perhaps for long. A reader may let go of what it holds,
    /// such as an open file, until its next [`read`](Self::read).
    fn pause(&mut self) {}

    /// The job is being drained. By default the partition ends here. A reader that holds records
    /// it has already accepted should accept no more and return `true`: it is then read until it
    /// returns [`End`](ReadStatus::End).
    fn drain(&mut self) -> bool {
        false
    }

    /// The job is about to take its last checkpoint and stop. A reader that holds records which no
    /// later run could read should accept no more and return `true`: it is then read and asked
    /// again, until it returns `false`.
    fn stop(&mut self) -> bool {
        false
    }
}

/// When to read a partition again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ReadStatus {
    /// As soon as there is room: more may be at hand.
    More,
    /// After the reader calls its [waker](OpenContext::waker).
    Pending,
    /// After this long, or when the waker is called.
    RetryIn(Duration),
    /// Never: the partition has ended.
    End,
    /// Not in this run: whoever fed the partition has gone without saying that it was complete. A
    /// job with checkpoints stops, so that a later one can carry on. In any other job, and in a
    /// drain, it is the [`End`](Self::End).
    Disconnected,
}

/// Takes the partitions that [`Source::discover`] finds.
#[derive(Debug)]
pub struct Discovery<'a, P> {
    pub(crate) found: &'a mut Vec<P>,
    /// How many at the front of `found` come from a checkpoint.
    pub(crate) saved: usize,
    pub(crate) is_restored: bool,
    pub(crate) is_shared: bool,
    pub(crate) is_draining: bool,
    pub(crate) again_in: Option<Duration>,
    pub(crate) is_complete: bool,
}

impl<P> Discovery<'_, P> {
    /// Adds a partition. One that is already known is ignored.
    pub fn add(&mut self, partition: P) {
        self.found.push(partition);
    }

    /// In the first call, the partitions of the checkpoint that the job starts from, ended or not.
    /// They are known already.
    pub fn saved(&self) -> &[P] {
        &self.found[..self.saved]
    }

    /// In the first call, whether the source goes on from a checkpoint, even one without partitions.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// Whether the partitions are shared out among several processes. Only those that process 0
    /// adds then count, and another may be asked to open one that it has not found itself.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Whether this is the last call, because the job is being drained.
    #[doc(hidden)]
    pub fn is_draining(&self) -> bool {
        self.is_draining
    }

    /// Asks for another call after `delay`. Until a call does not ask, the source cannot end.
    pub fn look_again_in(&mut self, delay: Duration) {
        self.again_in = Some(delay);
    }

    /// Says that the first list is not ready, and asks for another call after `delay`. Until a call
    /// does not say so, no partition is opened and no watermark or checkpoint passes the source.
    pub fn postpone(&mut self, delay: Duration) {
        (self.again_in, self.is_complete) = (Some(delay), false);
    }
}

/// What [`Source::open`] gets from the runtime.
#[derive(Debug)]
pub struct OpenContext<'a> {
    pub(crate) waker: &'a Waker,
    pub(crate) helpers: Option<&'a Arc<Helpers>>,
}

impl OpenContext<'_> {
    /// Present if the job has several workers on real threads.
    #[doc(hidden)]
    pub fn helpers(&self) -> Option<Arc<Helpers>> {
        self.helpers.cloned()
    }

    /// Has the partition read again. Keep a clone, and wake it from any thread when input arrives.
    pub fn waker(&self) -> &Waker {
        self.waker
    }
}
