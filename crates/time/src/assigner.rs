//! The interface of what gives records their timestamps.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Backlog, BoxError, MetricGroup, Timestamp};

/// Gives a partition's records their timestamps, and may remember earlier ones.
///
/// One assigner serves every partition, each with a [`State`](Self::State) of its own. An assigner
/// that needs no state is simpler as a closure for `Stream::timestamps` or `timestamps_with`.
pub trait TimestampAssigner<T>: Send + Sync + 'static {
    /// What the assigner remembers about one partition. It goes into checkpoints.
    type State: Clone + Send + Serialize + DeserializeOwned + 'static;

    /// Makes a new partition's state, before its first record.
    fn start(&self, cx: &mut TimestampContext) -> Self::State;

    /// The record's timestamp. `existing` is the one that it already carries, such as a broker's.
    /// An error makes the record unreadable.
    fn assign(
        &self,
        state: &mut Self::State,
        record: &T,
        existing: Option<Timestamp>,
        cx: &mut TimestampContext,
    ) -> Result<Timestamp, BoxError>;
}

/// What a [`TimestampAssigner`] can see of its partition.
#[derive(Debug)]
pub struct TimestampContext {
    metrics: MetricGroup,
    now: Timestamp,
    backlog: Option<Backlog>,
}

impl TimestampContext {
    #[doc(hidden)]
    pub fn new(metrics: MetricGroup) -> Self {
        Self { metrics, now: Timestamp::EPOCH, backlog: None }
    }

    #[doc(hidden)]
    pub fn update(&mut self, now: Timestamp, backlog: Option<Backlog>) {
        (self.now, self.backlog) = (now, backlog);
    }

    /// The name of the partition.
    pub fn partition(&self) -> &str {
        self.metrics.partition()
    }

    /// The wall clock, read once for each batch of records.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// The partition's backlog after the current batch, if its source reports one.
    pub fn backlog(&self) -> Option<Backlog> {
        self.backlog
    }

    /// Takes metrics of your own about this partition.
    pub fn metrics(&mut self) -> &mut MetricGroup {
        &mut self.metrics
    }
}
