//! A pipeline that runs on threads.

use std::fmt;
use std::sync::Arc;

use highwater_inspect::Snapshot;
use highwater_state::Key;
use highwater_time::Clock;

use super::background::in_background;
use super::control::Control;
use super::{QueryError, StateQuery, threads};
use crate::error::Error;
use crate::graph::Graph;
use crate::observe::Report;
use crate::sync::JoinHandle;

/// A running pipeline. Dropping it cancels the job without waiting.
///
/// The methods that end it block until it is over. Async code makes the request through its
/// [handle](Self::handle), as in `job.handle().request_drain()`, and awaits
/// [`join_async`](Self::join_async). Keep reading the job's channels meanwhile.
///
/// Once a job has failed or been cancelled, a thread that is stuck in your code is waited for one
/// second and then left behind. It ends when that code returns.
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let (input, source) = sources::push(100);
/// let (sink, results) = sinks::channel(100);
/// let pipeline = Pipeline::new();
/// pipeline.source(source).map(|n| n + 1).sink(sink);
/// let job = pipeline.spawn()?;
///
/// input.send(1)?;
/// assert_eq!(results.recv(), Some(2));
///
/// let report = job.drain()?;
/// assert_eq!(report.written(), 1);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "dropping a job cancels it"]
pub struct Job {
    handle: JobHandle,
    threads: Vec<JoinHandle<()>>,
}

impl Job {
    #[doc(hidden)]
    pub fn spawn(graph: &Graph) -> Result<Self, Error> {
        Self::spawn_with(graph, Clock::system())
    }

    pub(super) fn spawn_with(graph: &Graph, clock: Clock) -> Result<Self, Error> {
        let (control, threads) = threads::start(graph.finish()?, clock)?;
        Ok(Self { handle: JobHandle { control }, threads })
    }

    /// Waits until the input has ended and all results are written, or the job has failed or been
    /// cancelled through its [handle](Self::handle).
    pub fn join(mut self) -> Result<Report, Error> {
        let control = &self.handle.control;
        if control.wait() {
            // Panics were caught inside the threads.
            self.threads.drain(..).for_each(|thread| drop(thread.join()));
        }
        control.take_error().map_or_else(|| Ok(control.report()), Err)
    }

    /// Like [`join`](Self::join), without blocking the thread, on any runtime. To end the job first,
    /// ask through its [handle](Self::handle). Dropping the future cancels the job without waiting.
    pub fn join_async(self) -> impl Future<Output = Result<Report, Error>> + Send + 'static {
        let guard = Self { handle: self.handle.clone(), threads: Vec::new() };
        async move {
            let _cancels_when_dropped = guard;
            // Only a thread can time the wait for a stuck one, as no runtime is known.
            in_background(move || self.join()).await?
        }
    }

    /// Ends every source where it is, so that open windows fire, and waits for the results. With
    /// checkpoints this is final: a restart finds that the input has ended. A service that will be
    /// started again calls [`stop`](Self::stop).
    pub fn drain(self) -> Result<Report, Error> {
        self.handle.request_drain();
        self.join()
    }

    /// Takes a checkpoint and stops, so that a later job can carry on from here. No open window
    /// fires. It waits for the records that are on their way, and so for the sinks. In a pipeline
    /// without checkpoints it is an error.
    pub fn stop(self) -> Result<Report, Error> {
        self.handle.request_stop();
        self.join()
    }

    /// Stops at once, and waits for the threads. Open windows do not fire, and records on their way
    /// are dropped. It is an error only if the job had already failed.
    pub fn cancel(self) -> Result<Report, Error> {
        self.handle.request_cancel();
        self.join()
    }

    /// Watches or stops the job without waiting. Clone it for other threads.
    pub fn handle(&self) -> &JobHandle {
        &self.handle
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.handle.request_cancel();
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Job").field(&self.handle.report()).finish()
    }
}

/// Watches or stops a [`Job`] from any thread. None of its methods waits.
#[derive(Clone)]
pub struct JobHandle {
    control: Arc<Control>,
}

impl JobHandle {
    /// Asks the job to [drain](Job::drain).
    pub fn request_drain(&self) {
        self.control.drain();
    }

    /// Asks the job to [stop](Job::stop).
    pub fn request_stop(&self) {
        self.control.checkpoint(true);
    }

    /// Asks for a checkpoint of all that has been read so far, if the pipeline has checkpoints.
    /// [`Report::last_checkpoint`] rises when one is complete.
    pub fn request_checkpoint(&self) {
        self.control.checkpoint(false);
    }

    /// Asks the job to [cancel](Job::cancel).
    pub fn request_cancel(&self) {
        self.control.abort(None);
    }

    /// Whether [`Job::join`] would return at once.
    pub fn is_finished(&self) -> bool {
        self.control.is_over()
    }

    /// A handle that reads the state of the operator with this id, whose keyed stream was made
    /// `queryable`. `K` is its key.
    ///
    /// | Operator | `V` |
    /// |---|---|
    /// | a process function | its state |
    /// | a running aggregate | its value |
    /// | an as-of join | the table's row |
    /// | time windows | a `Vec` of `WindowResult`, one for each open window |
    pub fn state<K: Key, V: 'static>(&self, id: &str) -> Result<StateQuery<K, V>, QueryError> {
        StateQuery::new(&self.control, id)
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        self.control.report()
    }

    /// How the job stands, for [explaining](Snapshot::explain), drawing or storing. It comes back
    /// even while a worker is stuck in your code, and after the job has ended.
    pub fn snapshot(&self) -> Snapshot {
        self.control.snapshot()
    }
}

impl fmt::Debug for JobHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("JobHandle").field(&self.report()).finish()
    }
}
