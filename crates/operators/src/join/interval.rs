//! The interval join as users build it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::Data;

use super::matcher::{Matcher, UNBOUNDED};
use super::rows::{FullOuter, Inner, LeftOuter, Rows};
use super::{BothSides, Offset};
use crate::keyed::{Order, Unfinished};
use crate::{Either, KeySelector, KeyedStream, Stream};

impl<L: Data, A: KeySelector<L>> KeyedStream<L, A> {
    /// Pairs each record with those of `right` that have its key, and whose time lies within
    /// `interval` of its own. Both bounds are included.
    ///
    /// `Offset::ZERO..=Offset::after(hour)` finds the right records of the following hour. A record
    /// is held until no match for it can arrive on time.
    #[track_caller]
    pub fn interval_join<R: Data, B: KeySelector<R, Key = A::Key>>(
        self,
        right: KeyedStream<R, B>,
        interval: RangeInclusive<Offset>,
    ) -> IntervalJoin<L, R, A, B> {
        let join = Unfinished::new(self.beside(right).attach("interval_join"), super::UNFINISHED);
        if interval.is_empty() {
            join.refuse("its interval ends before it starts; put the earlier offset first");
        }
        IntervalJoin { join, interval, right: PhantomData }
    }

    /// Pairs each record with all those of `right` that have its key, however far apart in time.
    ///
    /// It keeps every record of both sides, unless you give it a
    /// [time to live](IntervalJoin::time_to_live). Without one, it needs no timestamps, and no record
    /// is late.
    #[track_caller]
    pub fn join<R: Data, B: KeySelector<R, Key = A::Key>>(
        self,
        right: KeyedStream<R, B>,
    ) -> IntervalJoin<L, R, A, B> {
        let join = Unfinished::new(self.beside(right).attach("join"), super::UNFINISHED);
        IntervalJoin { join, interval: UNBOUNDED, right: PhantomData }
    }
}

/// Two streams joined by [`KeyedStream::interval_join`] or [`KeyedStream::join`]. Finish it with [`inner`](Self::inner),
/// [`left_outer`](Self::left_outer) or [`full_outer`](Self::full_outer).
///
/// A pair comes out as soon as its second record arrives, and carries the later of the two times. A
/// record without a match comes out once no match can arrive on time. It carries the time of its
/// latest possible match, or its own time if that is later, so it is never late downstream.
///
/// A record behind the watermark is late and joins nothing. It is dropped, counted in the report
/// and warned of through `tracing`, unless you [split it off](Self::split_late).
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{Offset, Pipeline, Timestamp, WatermarkStrategy, sinks, sources};
///
/// let pipeline = Pipeline::new();
/// // An order's number and a second.
/// let by_order = |records: [(u32, i64); 2]| {
///     pipeline
///         .source(sources::iter(records))
///         .try_timestamps(|record| Ok(Timestamp::from_secs(record.1)?))
///         .watermarks(WatermarkStrategy::monotonous())
///         .key_by(|record| record.0)
/// };
/// let (orders, payments) = (by_order([(1, 0), (2, 5)]), by_order([(1, 20), (2, 90)]));
///
/// let unpaid = sinks::Collector::new();
/// orders
///     .interval_join(payments, Offset::ZERO..=Offset::after(Duration::from_secs(60)))
///     .left_outer()
///     .filter_map(|(order, payment)| payment.is_none().then_some(order.0))
///     .sink(unpaid.clone());
///
/// pipeline.run()?;
/// assert_eq!(unpaid.take(), [2]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "a join does nothing without `inner`, `left_outer` or `full_outer`"]
pub struct IntervalJoin<L: Data, R: Data, A: KeySelector<L>, B> {
    join: BothSides<A::Key, Either<L, R>>,
    right: PhantomData<B>,
    interval: RangeInclusive<Offset>,
}

impl<L: Data, R: Data, A: KeySelector<L>, B: KeySelector<R, Key = A::Key>>
    IntervalJoin<L, R, A, B>
{
    /// Forgets each record this long after its timestamp, so that it pairs with none further away.
    pub fn time_to_live(mut self, length: Duration) -> Self {
        let (first, last) = self.interval.into_inner();
        self.interval = first.max(Offset::before(length))..=last.min(Offset::after(length));
        if self.interval.is_empty() && first <= last {
            self.join
                .refuse("its time to live ends before its interval starts; choose a longer one");
        }
        self
    }

    /// Returns this join, the late records of its left side, and those of its right side.
    #[track_caller]
    pub fn split_late(mut self) -> (Self, Stream<L>, Stream<R>) {
        let (left, right) = self.join.split_late().split(|record| record);
        (self, left, right)
    }

    /// Emits the pairs.
    pub fn inner(self) -> Stream<(L, R)> {
        self.emit::<Inner>()
    }

    /// Emits the pairs, and the left records that have no match.
    pub fn left_outer(self) -> Stream<(L, Option<R>)> {
        self.emit::<LeftOuter>()
    }

    /// Emits the pairs, and the records of either side that have no match.
    pub fn full_outer(self) -> Stream<(Option<L>, Option<R>)> {
        self.emit::<FullOuter>()
    }

    fn emit<M: Rows<L, R>>(self) -> Stream<M::Row> {
        let Self { mut join, interval, .. } = self;
        let input = &mut join.keyed.input;
        if interval != UNBOUNDED {
            input.require_event_time();
        } else if M::IS_OUTER {
            input.timing.at_end = Some(Arc::clone(&input.node));
        }
        if M::IS_OUTER {
            input.hold_results();
        }
        join.finish(Order::Arrival, move |_| Matcher::<L, R, M>::new(&interval))
    }
}

impl<L: Data, R: Data, A: KeySelector<L>, B> fmt::Debug for IntervalJoin<L, R, A, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IntervalJoin").field(&self.interval).finish()
    }
}
