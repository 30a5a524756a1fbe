//! The start of every program: sources go in, a job comes out.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::Graph;
use highwater_core::{Checkpoints, Error, Job, Report, Source};
use highwater_time::TimeCharacteristic;

use crate::Stream;

/// A graph of sources, operators and sinks, with the settings to run it by.
///
/// Add [sources](Self::source), end every stream in a sink, then [`run`](Self::run) or
/// [`spawn`](Self::spawn) it. A pipeline that cannot work is refused there, before it reads
/// anything.
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let squares = sinks::Collector::new();
/// let pipeline = Pipeline::new().workers(2);
/// pipeline.source(sources::iter(1..=3)).map(|n| n * n).sink(squares.clone());
///
/// let report = pipeline.run()?;
/// assert_eq!(squares.take(), [1, 4, 9]);
/// assert_eq!((report.read(), report.written()), (3, 3));
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[derive(Default)]
#[must_use = "a pipeline does nothing until it is run or spawned"]
pub struct Pipeline {
    graph: Arc<Graph>,
}

impl Pipeline {
    /// An empty pipeline.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of worker threads, from 1 to 256. The default is one for each core.
    /// A job has a few other threads, such as one for each sink.
    pub fn workers(self, workers: usize) -> Self {
        self.graph.configure(|settings| settings.workers = workers);
        self
    }

    /// Sets how many records operators take at a time; the default is 2,048. No record waits for a
    /// batch to fill. Lower it to hold fewer large records in memory.
    pub fn batch_size(self, records: usize) -> Self {
        self.graph.configure(|settings| settings.batch_size = records);
        self
    }

    /// Sets how often idle timeouts and the policies that follow a clock are evaluated. The default
    /// is 200 ms, and zero means never. Watermarks that follow the records do not wait for it.
    pub fn watermark_interval(self, interval: Duration) -> Self {
        self.graph.configure(|settings| settings.watermark_interval = interval);
        self
    }

    /// Sets how long time or an operator must stand still before an explanation calls the job
    /// stalled, and the job logs a warning with the target `highwater::stall`. The default is 5 s.
    pub fn stall_after(self, wait: Duration) -> Self {
        self.graph.configure(|settings| settings.stall_after = wait);
        self
    }

    /// Chooses the time that windows and timers follow. The default is event time.
    #[doc(alias = "set_time_characteristic")]
    pub fn time(self, time: TimeCharacteristic) -> Self {
        self.graph.configure(|settings| settings.time = time);
        self
    }

    /// The time that windows and timers follow.
    pub fn time_characteristic(&self) -> TimeCharacteristic {
        self.graph.configure(|settings| settings.time)
    }

    /// Saves the job's state now and then, and starts from the latest that was saved.
    ///
    /// Every source, stateful operator and exactly-once sink then needs an [id](Stream::id).
    /// [`spawn`](Self::spawn) reads the checkpoint, so it waits for the disk.
    pub fn checkpoints(self, checkpoints: Checkpoints) -> Self {
        self.graph.configure(|settings| settings.checkpoints = Some(checkpoints));
        self
    }

    /// Sets how many bytes of memory the job's state may take in this process. The rest goes to disk,
    /// and the results are the same. The default is a quarter of the machine's memory, or of the
    /// container's if that is less.
    ///
    /// ```
    /// let pipeline = highwater::Pipeline::new().memory(512 << 20);
    /// ```
    pub fn memory(self, bytes: u64) -> Self {
        self.graph.configure(|settings| settings.memory = Some(bytes));
        self
    }

    /// Sets where a job without checkpoints makes its private directory, if its state outgrows the
    /// [memory](Self::memory). The default is `/var/tmp` on Unix. A job with checkpoints uses theirs.
    pub fn spill_directory(self, path: impl Into<PathBuf>) -> Self {
        self.graph.configure(|settings| settings.spill_directory = Some(path.into()));
        self
    }

    /// Runs the job together with other processes, which a `Cluster` lists. Each must run the same
    /// executable and build the same pipeline. It needs the feature `cluster`.
    ///
    /// [`spawn`](Self::spawn) then waits until all have started. Each has as many
    /// [workers](Self::workers) as the one with the fewest.
    #[cfg(feature = "cluster")]
    pub fn cluster(self, cluster: impl highwater_core::plumbing::Network + 'static) -> Self {
        self.graph.configure(|settings| settings.network = Some(Arc::new(cluster)));
        self
    }

    /// Adds a source, and returns the stream of its records.
    #[track_caller]
    pub fn source<S: Source>(&self, source: S) -> Stream<S::Item> {
        Stream::from_source(&self.graph, source)
    }

    /// Runs until the input has ended and all results are written. It blocks, so async code
    /// [spawns](Self::spawn) the job and awaits [`Job::join_async`].
    pub fn run(self) -> Result<Report, Error> {
        self.spawn()?.join()
    }

    /// Starts the job on threads of its own, and returns at once.
    pub fn spawn(self) -> Result<Job, Error> {
        Job::spawn(&self.graph)
    }

    #[doc(hidden)]
    pub fn graph(&self) -> &Graph {
        &self.graph
    }
}

impl fmt::Debug for Pipeline {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").finish_non_exhaustive()
    }
}
