//! The trait behind every output.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use highwater_time::{BoxError, Progress, Timestamp, Watermark};

use super::{Receipt, Receipts};
use crate::sync::AtomicBool;

/// Takes a stream's records out of the pipeline. Only [`write`](Self::write) is required.
///
/// A sink given to `Stream::sink` runs on a thread of its own and may block: that slows the
/// sources and loses nothing. An error from any method stops the job. If the job fails or is
/// cancelled, the sink is dropped without [`finish`](Self::finish).
///
/// ```
/// use std::io::{BufWriter, Stdout, Write, stdout};
///
/// use highwater::sinks::{Sink, SinkContext};
/// use highwater::{BoxError, Pipeline, sources};
///
/// struct Lines(BufWriter<Stdout>);
///
/// impl Sink<u32> for Lines {
///     fn write(&mut self, record: u32, _: &SinkContext<'_>) -> Result<(), BoxError> {
///         Ok(writeln!(self.0, "{record}")?)
///     }
///
///     fn flush(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
///         Ok(self.0.flush()?)
///     }
/// }
///
/// let pipeline = Pipeline::new();
/// pipeline.source(sources::iter([1, 2])).sink(Lines(BufWriter::new(stdout())));
/// assert_eq!(pipeline.run()?.written(), 2);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a sink for `{T}`",
    note = "give a closure to `for_each`; the file sinks need records that derive `serde::Serialize`"
)]
pub trait Sink<T>: Send + 'static {
    /// Runs once, before anything else.
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let _ = cx;
        Ok(())
    }

    /// Asked before each record. A sink that would rather not block returns `false`, and calls the
    /// [waker](SinkContext::waker) when it has room again.
    #[inline]
    fn is_ready(&mut self, cx: &SinkContext<'_>) -> Result<bool, BoxError> {
        let _ = cx;
        Ok(true)
    }

    /// Takes one record.
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError>;

    /// The [watermark](SinkContext::watermark) or the [idle state](SinkContext::is_idle) has
    /// changed. Every record that came before the change has been written.
    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let _ = cx;
        Ok(())
    }

    /// Runs after each burst of records, so that none lingers in a buffer, and before a checkpoint.
    /// What has been flushed by [then](SinkContext::is_checkpoint) is not written again after a
    /// restart.
    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let _ = cx;
        Ok(())
    }

    /// The stream has ended, and its last record has been written and flushed.
    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let _ = cx;
        Ok(())
    }

    /// Names the output, if only one process may write it. A cluster in which two processes give
    /// the same name is refused before any sink is opened. Sinks made per worker are not asked.
    fn exclusive_output(&self) -> Option<String> {
        None
    }

    /// The file that it writes, asked before [`open`](Self::open). A pipeline is refused if one of
    /// its file sources would read that file, or another of its sinks writes it.
    fn output_file(&self) -> Option<PathBuf> {
        None
    }
}

/// What a [`Sink`] can see besides the record.
#[derive(Debug)]
pub struct SinkContext<'a> {
    pub(crate) timestamp: Option<Timestamp>,
    pub(crate) progress: Progress,
    pub(crate) now: Timestamp,
    pub(crate) is_restored: bool,
    pub(crate) process: usize,
    pub(crate) waker: &'a Waker,
    pub(crate) stop: &'a Arc<AtomicBool>,
    /// Present in the flush before a checkpoint.
    pub(crate) receipts: Option<&'a Receipts>,
    pub(crate) is_ending: bool,
}

impl SinkContext<'_> {
    /// In [`Sink::write`], the record's timestamp, if the stream has timestamps.
    #[inline]
    pub fn timestamp(&self) -> Option<Timestamp> {
        self.timestamp
    }

    /// The stream's watermark, if it has one yet.
    pub fn watermark(&self) -> Option<Watermark> {
        self.progress.watermark
    }

    /// Whether every input that is still open is idle.
    pub fn is_idle(&self) -> bool {
        self.progress.idle
    }

    /// The job's wall clock, read once for each batch of records.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether the job started from a checkpoint. The output of earlier runs should then be kept.
    /// Records written after that checkpoint will come again.
    pub fn is_restored(&self) -> bool {
        self.is_restored
    }

    /// In [`Sink::flush`], whether a checkpoint is about to cover all that has been written. The sink
    /// must then make it durable.
    pub fn is_checkpoint(&self) -> bool {
        self.receipts.is_some()
    }

    /// Keeps the coming checkpoint, if any, from counting until the receipt is confirmed.
    #[doc(hidden)]
    pub fn receipt(&self) -> Option<Receipt> {
        self.receipts.map(Receipts::issue)
    }

    /// Whether a stop or a drain waits for the records on their way, which are bounded in number.
    #[doc(hidden)]
    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    /// This process's number in its cluster, or 0 without one. Each process runs the sink for its
    /// own share of the records, so they may need outputs of their own.
    pub fn process(&self) -> usize {
        self.process
    }

    /// Has [`Sink::is_ready`] asked again. It stays the same for the life of the sink.
    pub fn waker(&self) -> &Waker {
        self.waker
    }

    /// For a sink that can wait without end, so that its thread does not outlive the job.
    pub fn cancellation(&self) -> Cancellation {
        Cancellation(Arc::clone(self.stop))
    }
}

/// Tells a waiting sink that it may give up. Get one from [`SinkContext::cancellation`].
#[derive(Clone, Debug)]
pub struct Cancellation(Arc<AtomicBool>);

impl Cancellation {
    /// Whether the job has been cancelled, has failed or is otherwise over. A sink that gives up
    /// must return an error, since its records are not written. The job does not report that error.
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Acquire)
    }
}
