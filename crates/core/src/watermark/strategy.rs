//! The user's choice of watermark policy, with the policy's type erased.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_time::policies::Guards;
use highwater_time::{WatermarkContext, WatermarkGenerator};

use super::guarded::Guarded;
use super::tracker::{Policy, Tracker};
use crate::observe;

/// The kind of [`WatermarkStrategy::none`].
pub(crate) const NO_POLICY: &str = "none";

/// How each partition's watermark follows its records.
///
/// A watermark that follows the records stops when they do, so the last windows of a stream that
/// goes quiet stay open until more records come or the input ends.
/// [`lag_and_lull`](Self::lag_and_lull) and the other strategies that read a clock can close them.
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{Pipeline, Timestamp, WatermarkStrategy, sinks, sources};
///
/// // Records may be five seconds out of order, and one may be far in the future.
/// let lag = Duration::from_secs(5);
/// let strategy = WatermarkStrategy::bounded_out_of_orderness(lag).with_outliers(1);
///
/// let pipeline = Pipeline::new();
/// let (on_time, late) = pipeline
///     .source(sources::iter([20, 9_000, 16, 14]))
///     .try_timestamps(|&second| Ok(Timestamp::from_secs(second)?))
///     .watermarks(strategy)
///     .split_late();
/// let too_old = sinks::Collector::new();
/// late.sink(too_old.clone());
/// on_time.discard();
///
/// pipeline.run()?;
/// assert_eq!(too_old.take(), [14]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub struct WatermarkStrategy<T> {
    pub(super) policy: Arc<dyn Policy<T>>,
    /// The constructor's name. It is stored in checkpoints, so it can never change.
    pub(crate) kind: &'static str,
    pub(super) follows_clock: bool,
    pub(crate) makes_watermarks: bool,
    /// If the policy trails the greatest timestamp by a fixed one.
    pub(crate) lag: Option<Duration>,
    pub(super) guards: Guards,
    /// Whether the policy reports descents, which the guards would hide from it.
    pub(super) checks_order: bool,
    /// What is wrong with the policy's settings.
    pub(super) problem: Option<Arc<str>>,
    pub(crate) idle_timeout: Option<Duration>,
    /// The group's name, and the greatest drift.
    pub(crate) alignment: Option<(Arc<str>, Duration)>,
}

impl<T: 'static> WatermarkStrategy<T> {
    /// A policy of your own.
    pub fn custom(generator: impl WatermarkGenerator<T>) -> Self {
        Self {
            policy: Arc::new(generator),
            kind: "custom",
            follows_clock: true,
            makes_watermarks: true,
            lag: None,
            guards: Guards::default(),
            checks_order: false,
            problem: None,
            idle_timeout: None,
            alignment: None,
        }
    }

    /// A policy that needs no ticks, so that a quiet job can sleep.
    pub(super) fn of_records(kind: &'static str, generator: impl WatermarkGenerator<T>) -> Self {
        Self { follows_clock: false, ..Self::clocked(kind, generator) }
    }

    pub(super) fn clocked(kind: &'static str, generator: impl WatermarkGenerator<T>) -> Self {
        Self { kind, ..Self::custom(generator) }
    }

    pub(super) fn with_lag(self, lag: Duration) -> Self {
        Self { lag: Some(lag), ..self }
    }

    pub(super) fn refused(self, problem: impl Into<Arc<str>>) -> Self {
        Self { problem: Some(problem.into()), ..self }
    }

    /// Keeps a partition's `count` greatest timestamps from moving its watermark, which follows the
    /// next greatest instead. The records themselves are kept. No clock is read, so this also works
    /// when history is replayed. It keeps `count + 1` timestamps for each partition.
    ///
    /// The policy still sees every record, with its timestamp lowered to that next greatest: to
    /// [`Timestamp::MIN`](highwater_time::Timestamp::MIN) for the first `count` records.
    ///
    /// Hazard: the watermark is `count` records behind, which is long in a slow partition. An
    /// outlier uses up its place until time catches up with it, and one too many gets through.
    #[must_use]
    pub fn with_outliers(self, count: usize) -> Self {
        Self { guards: Guards { outliers: count, ..self.guards }, ..self }
    }

    /// Keeps the policy from moving the watermark more than `max_ahead` past the wall clock. A
    /// record from further ahead is kept, but the policy sees it as just `max_ahead` ahead, and
    /// takes its lag from there. Watermarks that the source itself sends are not capped.
    ///
    /// Hazard: it does nothing for replayed history, where a wrong timestamp is still in the past.
    /// If `max_ahead` exceeds the lag, a wrong timestamp still makes punctual records late.
    #[must_use]
    pub fn with_wall_clock_cap(self, max_ahead: Duration) -> Self {
        Self { guards: Guards { max_ahead: Some(max_ahead), ..self.guards }, ..self }
    }

    /// Stops waiting for a partition that has had nothing to read for longer than `timeout`, until
    /// its next record. Time during which back-pressure keeps it from being read does not count.
    ///
    /// The other partitions then move on, so that next record may be late. Results can therefore
    /// depend on timing and on the number of workers, and runs are no longer repeatable.
    #[must_use]
    pub fn with_idleness(self, timeout: Duration) -> Self {
        Self { idle_timeout: Some(timeout), ..self }
    }

    /// Pauses a partition while its watermark is more than `max_drift` ahead of the lowest in the
    /// named group, which may span several sources. When history is replayed, the state downstream
    /// then follows the drift and not the backlog. A partition can overshoot by one batch, as
    /// its policy gets a tick after each.
    ///
    /// No watermark is changed. Partitions that are idle, have ended, or have never had a record
    /// are not waited for. One that falls silent later pauses the others for good, unless it has an
    /// [idle timeout](Self::with_idleness). Time spent paused does not count towards that.
    #[must_use]
    pub fn with_alignment(self, group: &str, max_drift: Duration) -> Self {
        Self { alignment: Some((group.into(), max_drift)), ..self }
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if let Some(problem) = &self.problem {
            return Err(problem.to_string());
        }
        if self.checks_order && self.guards != Guards::default() {
            return Err("outliers and a wall-clock cap hide descending timestamps from \
                        `monotonous_with`; use `monotonous`, or leave them out"
                .into());
        }
        if self.idle_timeout == Some(Duration::ZERO) {
            return Err("the idle timeout is zero; choose a longer one, or set none".into());
        }
        Ok(())
    }

    /// What keeps the strategy from working in mid-stream, if anything.
    #[doc(hidden)]
    pub fn mid_stream_problem(&self) -> Option<String> {
        let aligned = "only a source can be paused; move `with_alignment` to the source's strategy";
        self.check().err().or_else(|| self.alignment.as_ref().map(|_| aligned.into()))
    }

    /// Whether others stop waiting for a quiet partition.
    #[doc(hidden)]
    pub fn lets_go_of_quiet_input(&self) -> bool {
        self.idle_timeout.is_some()
    }

    pub(crate) fn describe(&self) -> observe::Policy {
        let mut timekeeping = highwater_inspect::Timekeeping::default();
        timekeeping.makes_watermarks = self.makes_watermarks;
        timekeeping.idle_timeout = self.idle_timeout;
        timekeeping.alignment = self.alignment.as_ref().map(|(name, by)| (name.to_string(), *by));
        observe::Policy { timekeeping, lag: self.lag, outliers: self.guards.outliers }
    }

    pub(crate) fn needs_ticks(&self) -> bool {
        self.follows_clock || self.idle_timeout.is_some()
    }

    pub(crate) fn start(&self, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>> {
        let policy = Arc::clone(&self.policy);
        if self.guards == Guards::default() {
            return policy.start(cx);
        }
        Box::new(Guarded::start(self.guards, policy, cx))
    }
}

impl<T> Clone for WatermarkStrategy<T> {
    fn clone(&self) -> Self {
        Self {
            policy: Arc::clone(&self.policy),
            problem: self.problem.clone(),
            alignment: self.alignment.clone(),
            ..*self
        }
    }
}

impl<T> fmt::Debug for WatermarkStrategy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("WatermarkStrategy");
        fields.field("idle_timeout", &self.idle_timeout).finish_non_exhaustive()
    }
}
