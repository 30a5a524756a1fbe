//! Aggregates: what a window computes from its records, one record at a time.

mod extreme;
mod sum;
mod tuple;

use std::fmt;
use std::marker::PhantomData;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use extreme::Extreme;
pub use sum::Number;
use sum::{Count, Mean, Sum};

/// A window is never empty, but an aggregate of the user's own may wrap ours and filter.
const NO_RECORDS: &str = "the aggregate has no value, as it was given no records";

/// Reduces the records of a window to a value, through an accumulator.
///
/// Records arrive in no particular order, and the records of one window may be spread over several
/// accumulators that are merged later. The result should not depend on either. A tuple of up to
/// eight aggregates is an aggregate.
pub trait Aggregate<T>: Send + Sync + 'static {
    /// The state kept for each key and window.
    type Acc: Data;
    /// The result.
    type Out: Send + 'static;

    /// Whether the accumulator grows with the records. Overlapping windows then keep no partial
    /// totals, which would hold each record many times.
    const GROWS: bool = false;

    /// An accumulator that holds no records.
    fn create(&self) -> Self::Acc;

    /// Adds one record.
    fn add(&self, acc: &mut Self::Acc, item: &T, ts: Timestamp);

    /// Adds all that `other` holds. This must be associative and commutative.
    fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc);

    /// The result for an accumulator that holds at least one record. An error stops the job.
    fn finish(&self, acc: &Self::Acc) -> Result<Self::Out, BoxError>;
}

/// Makes the built-in aggregates. It is the argument of
/// [`WindowedStream::aggregate`](crate::WindowedStream::aggregate)'s closure.
pub struct Aggregates<T>(PhantomData<fn(&T)>);

impl<T: 'static> Aggregates<T> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    /// The number of records.
    pub fn count(self) -> impl Aggregate<T, Out = u64> {
        Count
    }

    /// The sum of a number. An integer sum is exact, and stops the job with an error if it does not
    /// fit its type. The last digits of a floating-point sum depend on the order of arrival.
    pub fn sum<N: Number>(
        self,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = N> {
        Sum(value)
    }

    /// The arithmetic mean of a number. It does not overflow on integers.
    pub fn mean<N: Number>(
        self,
        value: impl Fn(&T) -> N + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = f64> {
        Mean(value)
    }

    /// The least value. It is NaN only if all are.
    pub fn min<V: Data + PartialOrd>(
        self,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        Extreme::<_, false>(value)
    }

    /// The greatest value. It is NaN only if all are.
    pub fn max<V: Data + PartialOrd>(
        self,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        Extreme::<_, true>(value)
    }
}

impl<T> Clone for Aggregates<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Aggregates<T> {}

impl<T> fmt::Debug for Aggregates<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Aggregates")
    }
}
