//! The user's settings for checkpoints.

use std::path::PathBuf;
use std::time::Duration;

/// Where and how often a job saves its state. A job that starts with the same directory carries on
/// from the latest checkpoint there, at any number of workers.
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoints {
    pub(crate) directory: PathBuf,
    pub(crate) interval: Option<Duration>,
    pub(crate) discarded: Vec<String>,
}

impl Checkpoints {
    /// Checkpoints in this directory, one every 10 seconds. It is created if need be, and locked
    /// while the job runs.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let interval = Some(Duration::from_secs(10));
        Self { directory: directory.into(), interval, discarded: Vec::new() }
    }

    /// Sets the time from the end of one checkpoint to the start of the next. With `None`, they are
    /// taken only on request, at a stop and at the end of the input.
    pub fn every(self, interval: impl Into<Option<Duration>>) -> Self {
        Self { interval: interval.into(), ..self }
    }

    /// Consents to losing the saved state with this id, at every start for as long as it is given.
    /// An operator that has the id starts empty.
    pub fn discard_state(mut self, id: impl Into<String>) -> Self {
        self.discarded.push(id.into());
        self
    }
}
