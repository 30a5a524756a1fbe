//! Aggregates: what a window computes from its records, one record at a time.

mod by_time;
mod distinct;
mod exact_sum;
mod extreme;
mod filter;
mod fold;
mod named;
mod quantiles;
mod queue;
mod sum;
mod ties;
mod top;
mod tuple;

use std::fmt;
use std::marker::PhantomData;

use highwater_core::{Data, Key};
use highwater_time::{BoxError, Timestamp};

use crate::stream::Input;
pub(crate) use by_time::Records;
use by_time::{Edge, EdgeBy};
use distinct::Distinct;
use extreme::Extreme;
use filter::Filter;
use fold::{Fold, Reduce};
use named::Named;
pub(crate) use named::{in_places, places};
use quantiles::Quantiles;
pub(crate) use queue::Queue;
pub use sum::Number;
use sum::{Count, Mean, Sum};
use ties::Ties;
use top::{Top, TopBy};

/// A window is never empty, but an aggregate of the user's own may wrap ours and filter.
const NO_RECORDS: &str = "the aggregate has no value, as it was given no records";

/// Reduces the records of a window to a value, through an accumulator.
///
/// Records arrive in no particular order, and the records of one window may be spread over several
/// accumulators that are merged later. The result should not depend on either. A tuple of up to
/// eight aggregates is an aggregate.
///
/// ```
/// use highwater::{Aggregate, BoxError, Pipeline, Timestamp, sinks, sources};
///
/// /// The share of requests that failed.
/// struct ErrorRate;
///
/// impl Aggregate<u16> for ErrorRate {
///     type Acc = (u32, u32);
///     type Out = f64;
///
///     fn create(&self) -> Self::Acc {
///         (0, 0)
///     }
///
///     fn add(&self, (failed, all): &mut Self::Acc, status: &u16, _: Timestamp) {
///         *failed += u32::from(*status >= 500);
///         *all += 1;
///     }
///
///     fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc) {
///         *acc = (acc.0 + other.0, acc.1 + other.1);
///     }
///
///     fn finish(&self, &(failed, all): &Self::Acc) -> Result<f64, BoxError> {
///         Ok(f64::from(failed) / f64::from(all))
///     }
/// }
///
/// let rates = sinks::Collector::new();
/// let pipeline = Pipeline::new();
/// let statuses = pipeline.source(sources::iter([200, 503, 200, 404]));
/// statuses.count_window(4).aggregate(|_| ErrorRate).map(|rate| rate.value).sink(rates.clone());
///
/// pipeline.run()?;
/// assert_eq!(rates.take(), [0.25]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub trait Aggregate<T>: Send + Sync + 'static {
    /// The state kept for each key and window.
    type Acc: Data;
    /// The result.
    type Out: Send + 'static;

    /// Whether the accumulator grows with the records. Overlapping windows then keep no partial
    /// totals, which would hold each record many times, and records are not aggregated before they
    /// go to their key's worker.
    const GROWS: bool = false;

    /// Whether sliding windows should keep one running total, and [`remove`](Self::remove) from it.
    /// That pays for an accumulator that [grows](Self::GROWS).
    const REMOVES: bool = false;

    /// What is wrong with the aggregate's settings, if anything. The pipeline is then refused.
    fn problem(&self) -> Option<String> {
        None
    }

    /// What the accumulator means, in a word or two. Checkpoints store it, and a restart with
    /// another description is refused.
    fn describe(&self) -> String {
        "your own aggregate".into()
    }

    /// An accumulator that holds no records.
    fn create(&self) -> Self::Acc;

    /// Adds one record.
    fn add(&self, acc: &mut Self::Acc, record: &T, ts: Timestamp);

    /// Adds all that `other` holds. This must be associative. Of a partition's records with one
    /// timestamp, those in `acc` came first; no other order is promised.
    fn merge(&self, acc: &mut Self::Acc, other: &Self::Acc);

    /// Takes out of `total` the `oldest` of the accumulators that were merged into it. The default
    /// merges the `rest` of them anew.
    fn remove<'a>(
        &self,
        total: &mut Self::Acc,
        oldest: &Self::Acc,
        rest: impl Iterator<Item = &'a Self::Acc> + Clone,
    ) {
        let _ = oldest;
        *total = self.create();
        rest.for_each(|acc| self.merge(total, acc));
    }

    /// The result for an accumulator that holds at least one record. An error stops the job.
    fn finish(&self, acc: &Self::Acc) -> Result<Self::Out, BoxError>;
}

/// Makes the built-in aggregates. It is the argument of
/// [`WindowedStream::aggregate`](crate::WindowedStream::aggregate)'s closure.
///
/// Results do not depend on the order of arrival, unless a method says so. The exception common to
/// all is that of different values that compare as equal, such as `0.0` and `-0.0`, either may win.
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let summaries = sinks::Collector::new();
/// let pipeline = Pipeline::new();
/// pipeline
///     .source(sources::iter([3, 9, 6]))
///     .count_window(3)
///     .aggregate(|a| (a.sum(|n| *n), a.mean(|n| *n), a.top_k(2, |n| *n)))
///     .map(|result| result.value)
///     .sink(summaries.clone());
///
/// pipeline.run()?;
/// assert_eq!(summaries.take(), [(18, 6.0, vec![9, 6])]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub struct Aggregates<T>(PhantomData<fn(&T)>);

impl<T: 'static> Aggregates<T> {
    pub(crate) fn new() -> Self {
        Self(PhantomData)
    }

    pub(crate) fn choose<A: Aggregate<T>>(
        choose: impl FnOnce(Self) -> A,
        input: &Input<impl Send + 'static>,
    ) -> A {
        let aggregate = choose(Self::new());
        aggregate.problem().into_iter().for_each(|problem| input.refuse(problem));
        aggregate
    }

    /// The number of records.
    pub fn count(self) -> impl Aggregate<T, Out = u64> {
        Count
    }

    /// The sum of a number. It is exact, and a sum of floats is rounded once, at the end. An
    /// integer sum that does not fit its type stops the job with an error.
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

    /// The value of the earliest record by event time. Of several at that time, it is the first to
    /// arrive, and a partition's records arrive in their own order. To settle ties between
    /// partitions, use [`first_by`](Self::first_by).
    pub fn first<V: Data>(
        self,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        Edge::<_, false>(value)
    }

    /// The value of the latest record by event time. Of several at that time, it is the last to
    /// arrive.
    pub fn last<V: Data>(
        self,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        Edge::<_, true>(value)
    }

    /// Like [`first`](Self::first), but of the records at the earliest time it takes the least by
    /// `order`, such as a sequence number.
    pub fn first_by<K: Data + PartialOrd, V: Data>(
        self,
        order: impl Fn(&T) -> K + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        EdgeBy::<_, _, false> { order, value }
    }

    /// Like [`last`](Self::last), but of the records at the latest time it takes the greatest by
    /// `order`.
    pub fn last_by<K: Data + PartialOrd, V: Data>(
        self,
        order: impl Fn(&T) -> K + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        EdgeBy::<_, _, true> { order, value }
    }

    /// The `k` greatest values, greatest first, with repeats. Values that are or hold a NaN are
    /// left out. Adding a value moves up to `k` others.
    ///
    /// For the least values, return a [`Reverse`](std::cmp::Reverse).
    pub fn top_k<V: Data + PartialOrd>(
        self,
        k: usize,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = Vec<V>> {
        Top { k, value }
    }

    /// The values of the `k` records with the greatest `rank`, greatest first. Which of several
    /// with the same rank come first depends on their arrival, so to settle that, rank by a pair,
    /// as in `|r| (r.bytes, r.id)`. Otherwise as [`top_k`](Self::top_k).
    pub fn top_k_by<K: Data + PartialOrd, V: Data>(
        self,
        k: usize,
        rank: impl Fn(&T) -> K + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = Vec<V>> {
        TopBy { k, rank, value }
    }

    /// The values of all the records with the greatest `rank`, in order of time. A rank that is or
    /// holds a NaN is left out.
    pub fn max_with_ties<K: Data + PartialOrd, V: Data>(
        self,
        rank: impl Fn(&T) -> K + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = Vec<V>> {
        Ties::<_, _, true> { rank, value }
    }

    /// Like [`max_with_ties`](Self::max_with_ties), for the least `rank`.
    pub fn min_with_ties<K: Data + PartialOrd, V: Data>(
        self,
        rank: impl Fn(&T) -> K + Send + Sync + 'static,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = Vec<V>> {
        Ties::<_, _, false> { rank, value }
    }

    /// An aggregate of only the records that pass a test. It is `None` if there are none.
    ///
    /// ```
    /// # use highwater::{Pipeline, sources};
    /// # let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([200, 503, 404]))
    ///     .count_window(3)
    ///     .aggregate(|a| (a.filter(|status| *status >= 400, a.count()), a.count()))
    ///     .for_each(|counts| assert_eq!(counts.value, (Some(2), 3)));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    pub fn filter<A: Aggregate<T>>(
        self,
        keep: impl Fn(&T) -> bool + Send + Sync + 'static,
        aggregate: A,
    ) -> impl Aggregate<T, Out = Option<A::Out>> {
        Filter { keep, inner: aggregate }
    }

    /// Names an aggregate for checkpoints. A restart finds the state of a tuple's named aggregates
    /// by name, in any order, and is refused if a name is gone. Without names it goes by place, and
    /// cannot tell two sums apart.
    ///
    /// ```
    /// # use highwater::{Pipeline, sources};
    /// # let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([(200, 30), (100, 10)]))
    ///     .count_window(2)
    ///     .aggregate(|a| (a.named("net", a.sum(|sale| sale.0)), a.named("tax", a.sum(|sale| sale.1))))
    ///     .for_each(|total| assert_eq!(total.value, (300, 40)));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    pub fn named<A: Aggregate<T>>(
        self,
        name: &str,
        aggregate: A,
    ) -> impl Aggregate<T, Out = A::Out> + use<T, A> {
        Named { name: name.into(), inner: aggregate }
    }

    /// The exact number of different values. It holds each of them in memory.
    pub fn count_distinct<V: Key>(
        self,
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = u64> {
        Distinct(value)
    }

    /// Approximate quantiles of a number: `[0.5, 0.99]` gives the median and the 99th percentile.
    /// A fraction that is not from 0 to 1 has the pipeline refused.
    ///
    /// Quantile `q` of `n` sorted values is within 1% of the one at index `q * (n - 1)`, rounded
    /// down. Quantiles 0 and 1 are exact; for the others, magnitudes up to 10⁻⁹ count as zero.
    /// Infinities rank as usual. NaN is left out, and is the result only if all values are NaN.
    ///
    /// The state is a DDSketch. For each sign, it takes about 1 kB for each factor of ten between
    /// the least and the greatest magnitude, however many records there are.
    pub fn quantiles<V: Number, const N: usize>(
        self,
        fractions: [f64; N],
        value: impl Fn(&T) -> V + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = [f64; N]> {
        Quantiles { fractions, value }
    }

    /// A value that `create` starts and `add` puts each record into. `merge` puts one such value
    /// into another. Any kind of window may need it, as each worker may add up its own records first.
    ///
    /// A window may call `create` many times, so merging what it returns must change nothing: start
    /// a sum at 0. Records are added as they arrive and values are merged in any order, so the
    /// result is repeatable only if the closures do not care about order.
    pub fn fold<V: Data>(
        self,
        create: impl Fn() -> V + Send + Sync + 'static,
        add: impl Fn(&mut V, &T) + Send + Sync + 'static,
        merge: impl Fn(&mut V, &V) + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = V> {
        Fold { create, add, merge }
    }
}

impl<T: Data> Aggregates<T> {
    /// The records combined into one. They are combined in any order and grouping, so the result
    /// is repeatable only if `combine` is associative and commutative. To gather records into a
    /// collection, use [`fold`](Self::fold), which needs less memory in sliding windows.
    pub fn reduce(
        self,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = T> {
        Reduce(combine)
    }

    /// All the records, ordered by event time, then by `tie_break`. The order of those that are
    /// equal in both depends on how they arrived.
    pub fn records<K: Ord + 'static>(
        self,
        tie_break: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> impl Aggregate<T, Out = Vec<T>> {
        Records { tie_break, then: |records: Vec<T>| records }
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
