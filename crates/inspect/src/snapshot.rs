//! How a job stands at one moment.

use std::time::Duration;

use highwater_time::{Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use crate::LagAdvice;

/// How a job stands. Its counts are of this run alone, and are read one by one while the job goes
/// on, so they need not add up exactly.
///
/// Its serialised form has a few more members than are documented here. They serve
/// [`explain`](Self::explain), and may change in any release.
///
/// ```
/// use std::time::Duration;
///
/// use highwater::inspect::Cause;
/// use highwater::testing::{TestInput, TestJob, TestSource};
/// use highwater::{Pipeline, Timestamp, Tumbling};
///
/// let (busy, quiet) = (TestInput::new(), TestInput::new());
/// let pipeline = Pipeline::new().workers(1);
/// let minutes = Tumbling::of(Duration::from_secs(60));
/// let source = pipeline.source(TestSource::new([&busy, &quiet]));
/// source.window(minutes).aggregate(|a| a.count()).discard();
/// let mut job = TestJob::new(pipeline)?;
///
/// let noon: Timestamp = "2025-06-01T12:00:00Z".parse()?;
/// busy.send_at('x', noon);
/// busy.advance_watermark(noon.saturating_add(Duration::from_secs(90)));
/// job.advance_clock(Duration::from_secs(30))?;
///
/// // A running job gives its snapshot by `job.handle().snapshot()`.
/// let explanation = job.snapshot().explain();
/// assert_eq!(explanation.findings[0].cause, Cause::NeverStarted);
/// println!("{explanation}");
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Snapshot {
    /// The job's wall clock.
    pub taken_at: Timestamp,
    /// How long the job has run.
    pub uptime: Duration,
    /// Whether it has ended, for any reason.
    pub is_finished: bool,
    /// Whether windows follow the records' timestamps rather than a clock.
    pub is_in_event_time: bool,
    /// Whether other processes share the job. The snapshot covers this one alone.
    pub is_in_cluster: bool,
    /// How long something must stand still to count as stalled.
    pub stall_after: Duration,
    /// The sources, operators and sinks. Each comes after its inputs.
    pub operators: Vec<OperatorSnapshot>,
    /// The latest checkpoint that this run has completed.
    pub last_checkpoint: Option<CheckpointSnapshot>,
    /// For the charts of the page.
    #[doc(hidden)]
    pub history: Vec<Sample>,
}

/// How a job stood at an earlier time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    /// How long the job had run.
    pub uptime: Duration,
    /// The records that its sources had read.
    pub read: u64,
    /// How far its lowest watermark was behind the wall clock.
    pub lag: Option<Duration>,
}

impl Sample {
    /// The figures of this moment.
    pub fn of(snapshot: &Snapshot) -> Self {
        let all = || snapshot.operators.iter();
        let lags = all().filter(|it| !it.is_idle).filter_map(|it| it.lag_at(snapshot.taken_at));
        Self {
            uptime: snapshot.uptime,
            read: all().filter(|it| it.inputs.is_empty()).map(|it| it.records_in).sum(),
            lag: lags.max(),
        }
    }
}

impl OperatorSnapshot {
    pub(crate) fn lag_at(&self, now: Timestamp) -> Option<Duration> {
        Some(now.saturating_duration_since(self.watermark?.timestamp()?))
    }
}

/// A source, an operator or a sink, with all its workers together.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct OperatorSnapshot {
    /// As in `window "totals"`, or `map at src/main.rs:12` if it has no id.
    pub name: String,
    /// As in `source`, `map`, `window` or `sink`.
    pub kind: String,
    /// The id that you gave it.
    pub id: Option<String>,
    /// What it does, in words, if it has state.
    pub description: Option<String>,
    /// The operators that feed it, as positions in [`Snapshot::operators`]. A union is no operator:
    /// its streams are inputs of what follows it.
    pub inputs: Vec<usize>,
    /// Records taken, or for a source read.
    pub records_in: u64,
    /// Records passed on, or for a sink written.
    pub records_out: u64,
    /// Records that it found late.
    pub late: u64,
    /// Records that came too late for some of its sliding windows, and went into the rest.
    #[serde(default)]
    pub partly_late: u64,
    /// Records taken per second: in the last few seconds, or once the job has ended in all of it.
    pub rate: f64,
    /// The watermark that has reached it, or for a source the one it has sent.
    pub watermark: Option<Watermark>,
    /// Whether all of its input is idle.
    pub is_idle: bool,
    /// How long ago its watermark last rose, or else the job started.
    pub still_for: Duration,
    /// How long ago it last passed a record on, or else the job started.
    pub no_output_for: Duration,
    /// The watermark at which its next window or timer is due.
    pub waits_for: Option<Timestamp>,
    /// Windows that hold records, one for each key. Sliding windows count by their slices, and one
    /// counts again on each worker that aggregates it ahead of the exchange.
    pub open_windows: u64,
    /// Keys that have state. In fixed windows, those of the fullest window.
    pub keys: u64,
    /// Timers that are set.
    pub timers: u64,
    /// Records that it holds until the watermark passes them, to see them in order of time.
    pub waiting_records: u64,
    /// An estimate of the memory that its state takes. With state on disk, `open_windows` and
    /// `timers` count only what is in memory.
    pub memory_bytes: u64,
    /// The size of its state's files.
    pub disk_bytes: u64,
    /// How often it has looked a key up, since its state went to disk.
    pub lookups: u64,
    /// How many of those times the key had to be read from disk.
    pub misses: u64,
    /// The part of [`busy`](Self::busy) in which it waited for the disk.
    pub disk_wait: Duration,
    /// For an async map, the calls in flight.
    pub calls: u64,
    /// For an async map, the records that it has taken and not passed on.
    pub records_in_calls: u64,
    /// For how long one call has been in flight, or more records have waited than it can take.
    #[doc(hidden)]
    pub calling_for: Duration,
    /// Time spent working, summed over the workers. Very short turns are sampled.
    pub busy: Duration,
    /// Time spent waiting for room in its output, summed over the workers.
    pub blocked: Duration,
    /// How long a worker has been inside it with the present batch.
    #[doc(hidden)]
    pub on_batch_for: Duration,
    /// For a sink, how long it has been saying that it is not ready.
    #[doc(hidden)]
    pub not_ready_for: Duration,
    /// Present while it takes a millisecond or more for each record.
    #[doc(hidden)]
    pub slowness: Option<Slowness>,
    /// Present if it makes watermarks: for a source, and for `reassign_watermarks`.
    #[doc(hidden)]
    pub timekeeping: Option<Timekeeping>,
    /// A source's partitions. In `reassign_watermarks` each worker is one.
    pub partitions: Vec<PartitionSnapshot>,
    /// Partitions that have ended, and are left out of that list because it has a thousand such.
    pub unlisted_partitions: u64,
    /// How far its records have been out of order, if it has a watermark strategy and records.
    pub lag_advice: Option<LagAdvice>,
}

/// A spell in which an operator has been slow, on the worker where that has cost most.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Slowness {
    /// The mean time for a record.
    pub per_record: Duration,
    /// How long ago the spell began.
    pub lasted: Duration,
    /// The part of that time for which it has been working, from 0 to 1.
    pub busy_share: f64,
}

/// The settings of a watermark strategy.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Timekeeping {
    /// False for `WatermarkStrategy::none()`, or with no strategy at all.
    pub makes_watermarks: bool,
    /// How long a partition may be silent before it goes idle.
    pub idle_timeout: Option<Duration>,
    /// The name of the alignment group, and the greatest drift.
    pub alignment: Option<(String, Duration)>,
}

/// One partition of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct PartitionSnapshot {
    /// What its source calls it.
    pub name: String,
    /// Whether it is read and waited for.
    pub state: PartitionState,
    /// Its own watermark.
    pub watermark: Option<Watermark>,
    /// How long ago its watermark last rose, or else it was found.
    pub still_for: Duration,
    /// Readable records so far.
    pub records: u64,
    /// Records that could not be read.
    pub unreadable: u64,
    /// The timestamp of its last record.
    pub last_timestamp: Option<Timestamp>,
    /// How long ago its last record was read, or else it was found.
    pub silent_for: Duration,
    /// Whether the last read left nothing at hand.
    #[doc(hidden)]
    pub is_dry: bool,
    /// Records not yet read, if the source can tell.
    pub backlog: Option<u64>,
    /// Why it cannot be reached, if the source says so.
    pub outage: Option<String>,
}

/// Whether a partition is read and waited for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PartitionState {
    /// It is read, and the watermark waits for it.
    #[default]
    Active,
    /// The watermark does not wait for it.
    Idle,
    /// It is not read, because it is too far ahead of its alignment group.
    Paused,
    /// It is not read, because what follows it has no room.
    Blocked,
    /// It has no more records.
    Ended,
}

/// A completed checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct CheckpointSnapshot {
    /// Numbers only rise.
    pub number: u64,
    /// The job's wall clock when it was complete.
    pub completed_at: Timestamp,
    /// From its start until sinks had committed.
    pub took: Duration,
    /// The size of the state in it.
    pub bytes: u64,
    /// The part of that which no earlier checkpoint had.
    #[serde(default)]
    pub written_bytes: u64,
}
