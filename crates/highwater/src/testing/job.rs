//! A job that runs only when a test tells it to.

use std::fmt;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use highwater_core::plumbing::Simulation;
use highwater_core::{Error, Key, Report};
use highwater_inspect::Snapshot;
use highwater_operators::Pipeline;
use highwater_time::{BoxError, Timestamp};

/// A job on the calling thread, whose clock moves only when told to.
///
/// It simulates as many workers as the pipeline has. Set that number, or the order of the results
/// will depend on the machine's cores. A job that has returned an error does nothing more.
/// The [module](super) has an example.
pub struct TestJob(Simulation);

/// Settings for a [`TestJob`].
#[derive(Clone, Debug)]
#[must_use]
pub struct TestJobBuilder {
    now: Timestamp,
    seed: Option<u64>,
}

impl TestJobBuilder {
    /// Sets the wall clock at the start. The default is the Unix epoch.
    pub fn clock(self, now: Timestamp) -> Self {
        Self { now, ..self }
    }

    /// Runs the tasks in a random order over tiny channels, to bring out results that depend on
    /// timing. The same seed gives the same run.
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Some(seed), ..self }
    }

    /// Checks the pipeline and makes the job. Nothing runs until it is polled.
    pub fn start(self, pipeline: Pipeline) -> Result<TestJob, Error> {
        let files = super::TestStorage::new().segment_files();
        pipeline.graph().configure(|settings| settings.test_files = Some(files));
        Simulation::new(pipeline.graph(), self.now, self.seed).map(TestJob)
    }
}

impl TestJob {
    /// Checks the pipeline and makes the job. Nothing runs until it is polled.
    pub fn new(pipeline: Pipeline) -> Result<Self, Error> {
        Self::builder().start(pipeline)
    }

    /// For a job with a seed or another starting time.
    pub fn builder() -> TestJobBuilder {
        TestJobBuilder { now: Timestamp::EPOCH, seed: None }
    }

    /// Runs until nothing is left to do without more input or time. For a source that never runs
    /// dry, use [`step`](Self::step).
    pub fn poll(&mut self) -> Result<(), Error> {
        while self.step()? {}
        Ok(())
    }

    /// Lets one task do a little work. Returns `false` if none had any.
    pub fn step(&mut self) -> Result<bool, Error> {
        self.0.step()
    }

    /// Moves the clock forward, polling now, whenever something falls due on the way, and at the
    /// end. There it also publishes the metrics, and logs a stall.
    pub fn advance_clock(&mut self, mut duration: Duration) -> Result<(), Error> {
        self.poll()?;
        while !duration.is_zero() && self.now() < Timestamp::MAX {
            let wait = self.0.next_deadline().unwrap_or(duration);
            let wait = wait.clamp(Duration::from_nanos(1), duration);
            self.0.clock().advance(wait);
            duration -= wait;
            self.poll()?;
        }
        self.0.monitor();
        Ok(())
    }

    /// Polls, then runs the periodic part of every watermark policy without waiting for the
    /// watermark interval, and polls again.
    pub fn tick(&mut self) -> Result<(), Error> {
        self.poll()?;
        self.0.request_tick();
        self.poll()
    }

    /// Ends every source after what it has been given, so that open windows fire, and polls.
    pub fn drain(&mut self) -> Result<(), Error> {
        self.0.request_drain();
        self.poll()
    }

    /// Asks for a checkpoint without running, so that a test can crash in the middle of one. To
    /// crash, drop the job; to restore, start the same pipeline on the same storage.
    pub fn request_checkpoint(&mut self) {
        self.0.request_checkpoint(false);
    }

    /// Polls, asks for a checkpoint, and polls again.
    pub fn checkpoint(&mut self) -> Result<(), Error> {
        self.poll()?;
        self.request_checkpoint();
        self.poll()
    }

    /// Takes a checkpoint and stops, as [`Job::stop`](crate::Job::stop) does.
    pub fn stop(&mut self) -> Result<(), Error> {
        self.0.request_checkpoint(true);
        self.poll()
    }

    /// The virtual wall clock.
    pub fn now(&self) -> Timestamp {
        self.0.clock().now()
    }

    /// Whether the job has failed, or its input has ended and all results are written.
    pub fn is_finished(&self) -> bool {
        self.0.is_finished()
    }

    /// Polls, and reads a key's state as [`JobHandle::state`](crate::JobHandle::state) does.
    pub fn query<K: Key, V: 'static>(&mut self, id: &str, key: K) -> Result<Option<V>, BoxError> {
        self.poll()?;
        let answer = pin!(self.0.state(id)?.get_async(key));
        self.poll()?;
        match answer.poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(state) => Ok(state?),
            Poll::Pending => Err("cannot read the state: the job is over".into()),
        }
    }

    /// The counts so far.
    pub fn report(&self) -> Report {
        self.0.report()
    }

    /// How the job stands, as [`JobHandle::snapshot`](crate::JobHandle::snapshot) gives it.
    pub fn snapshot(&self) -> Snapshot {
        self.0.snapshot()
    }
}

impl fmt::Debug for TestJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestJob").field("now", &self.now()).field("report", &self.report()).finish()
    }
}
