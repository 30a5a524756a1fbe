//! The interface of a watermark policy.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{BoxError, MetricGroup, Timestamp, Watermark};

/// A watermark policy: it watches one partition's records and the clock, and moves the watermark.
///
/// One generator serves every partition, each with a [`State`](Self::State) of its own. Its
/// methods run on a worker and must not block.
///
/// ```
/// use highwater::{Timestamp, WatermarkContext, WatermarkGenerator, WatermarkStrategy};
///
/// struct Reading {
///     ends_upload: bool,
/// }
///
/// /// A device uploads in any order, and marks the newest reading, which it sends last.
/// struct AfterUpload;
///
/// impl WatermarkGenerator<Reading> for AfterUpload {
///     type State = ();
///
///     fn start(&self, _: &mut WatermarkContext) {}
///
///     fn on_record(&self, _: &mut (), reading: &Reading, ts: Timestamp, cx: &mut WatermarkContext) {
///         if reading.ends_upload {
///             cx.advance_watermark(ts);
///         }
///     }
/// }
///
/// let strategy = WatermarkStrategy::custom(AfterUpload);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub trait WatermarkGenerator<T>: Send + Sync + 'static {
    /// What the generator remembers about one partition. It goes into checkpoints.
    type State: Clone + Send + Serialize + DeserializeOwned + 'static;

    /// Makes a new partition's state, before its first record.
    fn start(&self, cx: &mut WatermarkContext) -> Self::State;

    /// Sees each record, late or not, just after it has been sent on.
    #[doc(alias = "on_event")]
    fn on_record(
        &self,
        state: &mut Self::State,
        record: &T,
        ts: Timestamp,
        cx: &mut WatermarkContext,
    );

    /// Runs once every watermark interval, whether or not records arrive.
    fn on_tick(&self, state: &mut Self::State, cx: &mut WatermarkContext) {
        let _ = (state, cx);
    }

    /// Records up to this time would change nothing, so `on_record` need not see them.
    fn ignores_up_to(&self, _: &Self::State) -> Option<Timestamp> {
        None
    }

    /// Whether, of records that rise from the latest so far, `on_record` need see only the last.
    fn skips_climbs(&self) -> bool {
        false
    }
}

/// How many records a partition had left to read, and when that was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Backlog {
    /// The records not yet read. Zero means that the reader had caught up.
    pub records: u64,
    /// The wall clock at the measurement.
    pub checked_at: Timestamp,
}

impl Backlog {
    /// `records` were unread when the wall clock showed `checked_at`.
    pub fn new(records: u64, checked_at: Timestamp) -> Self {
        Self { records, checked_at }
    }
}

/// What a [`WatermarkGenerator`] can see of its partition, and do to it.
#[derive(Debug)]
pub struct WatermarkContext {
    metrics: MetricGroup,
    now: Timestamp,
    elapsed: Duration,
    backlog: Option<Backlog>,
    /// A watermark at `Timestamp::MIN` promises nothing, so the per-record path needs no `Option`.
    floor: Timestamp,
    idle: bool,
    urgent: bool,
    failure: Option<BoxError>,
}

/// What a generator has decided so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict {
    /// Records before this are behind.
    pub floor: Timestamp,
    /// Whether the partition is idle.
    pub idle: bool,
}

impl WatermarkContext {
    /// The name of the partition.
    pub fn partition(&self) -> &str {
        self.metrics.partition()
    }

    /// Takes metrics of your own about this partition.
    pub fn metrics(&mut self) -> &mut MetricGroup {
        &mut self.metrics
    }

    /// The wall clock, read once for each batch of records and each tick. It may jump.
    #[inline]
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// A clock that never jumps, for measuring waits. Only differences between readings mean
    /// anything. Across a restart it goes on from its checkpoint, so downtime does not count.
    #[inline]
    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    /// The partition's backlog, if its source reports one.
    #[inline]
    pub fn backlog(&self) -> Option<Backlog> {
        self.backlog
    }

    /// The partition's watermark, if it has one yet.
    #[inline]
    pub fn watermark(&self) -> Option<Watermark> {
        self.floor().map(Watermark::at)
    }

    /// Raises the watermark to `time`, if that is higher. This is cheap enough for every record:
    /// the watermark is sent after the current batch, or before the first record that is behind it.
    #[inline]
    pub fn advance_watermark(&mut self, time: Timestamp) {
        self.floor = self.floor.max(time);
    }

    /// Like [`advance_watermark`](Self::advance_watermark), but sends the watermark directly behind the current
    /// record, and a rise ends idleness. Each call cuts the batch, so keep it for marker records.
    pub fn punctuate(&mut self, time: Timestamp) {
        if time > self.floor {
            (self.floor, self.idle, self.urgent) = (time, false, true);
        }
    }

    /// Lets other inputs move on without this partition, until its next record.
    pub fn mark_idle(&mut self) {
        self.urgent |= !self.idle;
        self.idle = true;
    }

    /// Makes other inputs wait for this partition again.
    pub fn mark_active(&mut self) {
        self.urgent |= self.idle;
        self.idle = false;
    }

    /// Stops the job with this error.
    #[cold]
    pub fn fail(&mut self, error: impl Into<BoxError>) {
        self.failure.get_or_insert(error.into());
        self.urgent = true;
    }
}

/// The runtime's side.
#[doc(hidden)]
impl WatermarkContext {
    pub fn new(metrics: MetricGroup) -> Self {
        Self {
            metrics,
            now: Timestamp::EPOCH,
            elapsed: Duration::ZERO,
            backlog: None,
            floor: Timestamp::MIN,
            idle: false,
            urgent: false,
            failure: None,
        }
    }

    #[inline]
    pub fn floor(&self) -> Option<Timestamp> {
        (self.floor > Timestamp::MIN).then_some(self.floor)
    }

    pub fn set_clocks(&mut self, now: Timestamp, elapsed: Duration) {
        (self.now, self.elapsed) = (now, elapsed);
    }

    pub fn set_backlog(&mut self, backlog: Option<Backlog>) {
        self.backlog = backlog;
    }

    #[inline]
    pub fn verdict(&self) -> Verdict {
        Verdict { floor: self.floor, idle: self.idle }
    }

    /// Undoes a rise beyond `limit`, before it is published.
    #[inline]
    pub(crate) fn take_back_to(&mut self, limit: Timestamp) {
        self.floor = self.floor.min(limit);
    }

    /// Whether something has happened that cannot wait for the end of the batch.
    #[inline]
    pub fn is_urgent(&self) -> bool {
        self.urgent
    }

    pub fn take_verdict(&mut self) -> Result<Verdict, BoxError> {
        self.urgent = false;
        self.failure.take().map_or(Ok(self.verdict()), Err)
    }
}
