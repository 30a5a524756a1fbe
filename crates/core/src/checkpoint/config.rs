//! The user's settings for checkpoints.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use highwater_state::plumbing::Files;
use highwater_time::BoxError;

use super::disk::{Disk, RealDisk};
use super::files::failure;

/// Where and how often a job saves its state. A job that starts with the same directory carries on
/// from the latest checkpoint there, at any number of workers.
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{Checkpoints, Pipeline, sources};
///
/// # let scratch = tempfile::tempdir()?;
/// # let directory = scratch.path();
/// let run = || {
///     let checkpoints = Checkpoints::new(directory).every(Duration::from_secs(1));
///     let pipeline = Pipeline::new().checkpoints(checkpoints);
///     pipeline.source(sources::iter(1..=3)).id("numbers").for_each(|n| println!("{n}"));
///     pipeline.run()
/// };
///
/// let first = run()?;
/// // The second run finds that all was read, and prints nothing.
/// assert_eq!(run()?.restored_from(), first.last_checkpoint());
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Checkpoints {
    pub(crate) directory: PathBuf,
    pub(crate) interval: Option<Duration>,
    pub(crate) discarded: Vec<String>,
    pub(crate) discarded_fields: Vec<String>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(super) keep: usize,
    pub(super) allows_fallback: bool,
    pub(super) disk: Arc<dyn Disk>,
}

impl Checkpoints {
    /// Checkpoints in this directory, one every 10 seconds. It is created if need be, and locked
    /// while the job runs.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        let interval = Some(Duration::from_secs(10));
        Self {
            directory: directory.into(),
            interval,
            discarded: Vec::new(),
            discarded_fields: Vec::new(),
            settings: BTreeMap::new(),
            keep: 3,
            allows_fallback: false,
            disk: Arc::new(RealDisk),
        }
    }

    /// Sets the time from the end of one checkpoint to the start of the next. With `None`, they are
    /// taken only on request, at a stop and at the end of the input.
    pub fn every(self, interval: impl Into<Option<Duration>>) -> Self {
        Self { interval: interval.into(), ..self }
    }

    /// Stores a setting of your program that decides what a record means, such as the name of the
    /// key's column. A restart with another value is refused, since the saved state would mix the two.
    ///
    /// A name that the checkpoint lacks is accepted, and one that is no longer given is forgotten.
    ///
    /// ```
    /// # use highwater::{Checkpoints, Pipeline, sources};
    /// # let directory = tempfile::tempdir()?;
    /// let run = |column: &str| {
    ///     let checkpoints = Checkpoints::new(directory.path()).require_same("key column", column);
    ///     let pipeline = Pipeline::new().checkpoints(checkpoints);
    ///     pipeline.source(sources::iter(1..=3)).id("numbers").discard();
    ///     pipeline.run()
    /// };
    /// run("user")?;
    /// assert!(run("country").unwrap_err().is_invalid_pipeline());
    /// # Ok::<(), highwater::BoxError>(())
    /// ```
    pub fn require_same(mut self, name: impl Into<String>, value: impl Display) -> Self {
        self.settings.insert(name.into(), value.to_string());
        self
    }

    /// Consents to losing the saved state with this id, at every start for as long as it is given.
    /// An operator that has the id starts empty.
    pub fn discard_state(mut self, id: impl Into<String>) -> Self {
        self.discarded.push(id.into());
        self
    }

    /// Consents to losing the saved values of fields with this name, in any state whose type no
    /// longer has the field. Without it, a restart that would drop one is refused. To keep the values
    /// of a field that was renamed, give it `#[serde(alias = "old name")]` instead.
    pub fn discard_field(mut self, name: impl Into<String>) -> Self {
        self.discarded_fields.push(name.into());
        self
    }

    /// Sets how many checkpoints are kept: at least 1, and 3 by default. The disk needs room for one
    /// more, since the oldest is removed only once a new one is durable.
    pub fn keep(self, count: usize) -> Self {
        Self { keep: count, ..self }
    }

    /// Consents to starting from an older checkpoint if the latest is damaged. Output that was
    /// committed since the older one may then be repeated. The job logs a warning, and lists the
    /// damaged ones in `Report::skipped_checkpoints`.
    ///
    /// The start then reads all state on disk to check it. A job still refuses to start if all are damaged, or if it meets one of a newer format.
    pub fn allow_fallback(self) -> Self {
        Self { allows_fallback: true, ..self }
    }

    pub(crate) fn segment_files(&self) -> Result<Arc<dyn Files>, BoxError> {
        let place = || format!("cannot use the checkpoint directory {:?}", self.directory);
        self.disk.segments(&self.directory).map_err(|cause| failure(place(), cause))
    }

    #[doc(hidden)]
    pub fn on_disk(self, disk: Arc<dyn Disk>) -> Self {
        Self { disk, ..self }
    }
}
