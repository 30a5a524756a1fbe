//! The user's choice of watermark policy, with the policy's type erased.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_time::policies::{BoundedOutOfOrderness, NoWatermarks};
use highwater_time::{Timestamp, WatermarkContext, WatermarkGenerator};

/// How each partition's watermark follows its records.
///
/// A watermark that follows the records stops when they do, so the last windows of a stream that
/// goes quiet stay open until more records come or the input ends.
pub struct WatermarkStrategy<T> {
    policy: Arc<dyn Policy<T>>,
    follows_clock: bool,
    pub(crate) idle_timeout: Option<Duration>,
}

impl<T: 'static> WatermarkStrategy<T> {
    /// For partitions whose timestamps never descend: the watermark is the greatest one so far.
    pub fn monotonous() -> Self {
        Self::bounded_out_of_orderness(Duration::ZERO)
    }

    /// The watermark trails the greatest timestamp by `lag`. A record exactly `lag` behind is on
    /// time.
    pub fn bounded_out_of_orderness(lag: Duration) -> Self {
        Self::of_records(BoundedOutOfOrderness { lag })
    }

    /// No watermarks: windows fire only when the input ends.
    pub fn none() -> Self {
        Self::of_records(NoWatermarks)
    }

    /// A policy of your own.
    pub fn custom(generator: impl WatermarkGenerator<T>) -> Self {
        Self { policy: Arc::new(generator), follows_clock: true, idle_timeout: None }
    }

    /// A policy that needs no ticks, so that a quiet job can sleep.
    fn of_records(generator: impl WatermarkGenerator<T>) -> Self {
        Self { follows_clock: false, ..Self::custom(generator) }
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

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.idle_timeout == Some(Duration::ZERO) {
            return Err("the idle timeout is zero; choose a longer one, or set none".into());
        }
        Ok(())
    }

    pub(crate) fn needs_ticks(&self) -> bool {
        self.follows_clock || self.idle_timeout.is_some()
    }

    pub(crate) fn start(&self, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>> {
        Arc::clone(&self.policy).start(cx)
    }
}

impl<T> Clone for WatermarkStrategy<T> {
    fn clone(&self) -> Self {
        Self { policy: Arc::clone(&self.policy), ..*self }
    }
}

impl<T> fmt::Debug for WatermarkStrategy<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("WatermarkStrategy");
        fields.field("idle_timeout", &self.idle_timeout).finish_non_exhaustive()
    }
}

trait Policy<T>: Send + Sync {
    fn start(self: Arc<Self>, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>>;
}

impl<T, G: WatermarkGenerator<T>> Policy<T> for G {
    fn start(self: Arc<Self>, cx: &mut WatermarkContext) -> Box<dyn Tracker<T>> {
        Box::new(Running { state: WatermarkGenerator::start(&*self, cx), generator: self })
    }
}

/// A generator together with one partition's state.
pub(crate) trait Tracker<T>: Send {
    /// Shows the generator at least one record, and returns how many. It stops before a record
    /// that is behind the watermark, and after one that has made the context urgent.
    fn scan(&mut self, records: &[(Timestamp, T)], cx: &mut WatermarkContext) -> usize;

    fn tick(&mut self, cx: &mut WatermarkContext);
}

struct Running<G, S> {
    generator: Arc<G>,
    state: S,
}

impl<T, G: WatermarkGenerator<T>> Tracker<T> for Running<G, G::State> {
    fn scan(&mut self, records: &[(Timestamp, T)], cx: &mut WatermarkContext) -> usize {
        let generator = &*self.generator;
        for (index, (ts, record)) in records.iter().enumerate() {
            if (*ts < cx.verdict().floor || cx.is_urgent()) && index > 0 {
                return index;
            }
            generator.on_event(&mut self.state, record, *ts, cx);
        }
        records.len()
    }

    fn tick(&mut self, cx: &mut WatermarkContext) {
        self.generator.on_tick(&mut self.state, cx);
    }
}
