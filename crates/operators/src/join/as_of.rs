//! The as-of join: each record with the version of its key's row that was valid at its time.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Answer, AnswerTypes, StateStats};
use highwater_state::plumbing::Slot;
use highwater_state::{Data, Key};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::BothSides;
use super::rows::{Inner, LeftOuter, Rows};
use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::stream::{TableSources, Timing};
use crate::{Either, KeySelector, KeyedStream, Stream};

impl<L: Data, A: KeySelector<L>> KeyedStream<L, A> {
    /// Uses a keyed stream as a table, in which each record replaces its key's row. Each record of
    /// this stream gets the row that was valid at its timestamp: the latest at or before it.
    #[track_caller]
    pub fn as_of_join<R: Data, B: KeySelector<R, Key = A::Key>>(
        self,
        mut table: KeyedStream<R, B>,
    ) -> AsOfJoin<L, R, A> {
        let (sources, records) = (table.as_table(), self.timing());
        // The table comes first, so that a record sees a row with its own timestamp.
        let keyed = table.beside(self).attach("as_of_join");
        let join =
            Unfinished::new(keyed, "sides have no `inner` or `left_outer`, so their records");
        AsOfJoin { join, sources, records, max_age: None, is_delete: None }
    }
}

type Test<R> = Arc<dyn Fn(&R) -> bool + Send + Sync>;

/// A stream and a table, joined by [`KeyedStream::as_of_join`]. Finish it with
/// [`inner`](Self::inner) or [`left_outer`](Self::left_outer).
///
/// A record waits until the watermarks of both have passed it, so a table that is still loading gives
/// no misses. A table that ends needs no timestamps: its rows are then valid from the beginning.
///
/// A table from a live source, such as a topic, would hold every record back while it has no change.
/// The pipeline is therefore refused unless that source has an
/// [idle timeout](highwater_core::WatermarkStrategy::with_idleness), or you
/// [choose to wait](Self::wait_for_table). The timeout starts only once the table has given a row, or
/// is known to have none.
///
/// A record behind the watermark is late. A row behind it still counts for the records that follow,
/// and the report counts it as partly late.
///
/// ```
/// use highwater::{Pipeline, Timestamp, WatermarkStrategy, sinks, sources};
///
/// let (pipeline, priced) = (Pipeline::new(), sinks::Collector::new());
/// // A product, a second, and a quantity or a price.
/// let by_product = |records: [(char, i64, u32); 2]| {
///     pipeline
///         .source(sources::iter(records))
///         .try_timestamps(|record| Ok(Timestamp::from_secs(record.1)?))
///         .watermarks(WatermarkStrategy::monotonous())
///         .key_by(|record| record.0)
/// };
/// by_product([('a', 5, 2), ('a', 20, 1)])
///     .as_of_join(by_product([('a', 0, 100), ('a', 10, 120)]))
///     .inner()
///     .map(|(order, price)| order.2 * price.2)
///     .sink(priced.clone());
///
/// pipeline.run()?;
/// assert_eq!(priced.take(), [200, 120]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "a join does nothing without `inner` or `left_outer`"]
pub struct AsOfJoin<L: Data, R: Data, A: KeySelector<L>> {
    join: BothSides<A::Key, Either<R, L>>,
    sources: TableSources,
    records: Timing,
    max_age: Option<Duration>,
    is_delete: Option<Test<R>>,
}

impl<L: Data, R: Data, A: KeySelector<L>> AsOfJoin<L, R, A> {
    /// Forgets a row once it is older than this. Without it, each key's latest row is kept for ever.
    pub fn max_age(self, age: Duration) -> Self {
        Self { max_age: Some(age), ..self }
    }

    /// Has the table's records that pass this test delete their key's row.
    pub fn delete_if(self, is_delete: impl Fn(&R) -> bool + Send + Sync + 'static) -> Self {
        Self { is_delete: Some(Arc::new(is_delete)), ..self }
    }

    /// Lets records wait for the table's watermark however long it takes. That suits a table that
    /// changes all the time, such as quotes.
    pub fn wait_for_table(mut self) -> Self {
        self.sources.stalling = None;
        self
    }

    /// Returns this join, and the stream of the records that come too late for it.
    #[track_caller]
    pub fn split_late(mut self) -> (Self, Stream<L>) {
        let (rows, late) = self.join.split_late().split(|record| record);
        rows.discard();
        (self, late)
    }

    /// Emits the records that have a row, each with it.
    pub fn inner(self) -> Stream<(L, R)> {
        self.emit::<Inner>()
    }

    /// Emits every record, with its row if it has one.
    pub fn left_outer(self) -> Stream<(L, Option<R>)> {
        self.emit::<LeftOuter>()
    }

    fn emit<M: Rows<L, R>>(self) -> Stream<M::Row> {
        let Self { mut join, sources, records, max_age, is_delete } = self;
        if max_age.is_some() && !sources.has_timestamps {
            join.refuse("its table has no timestamps, so a row has no age; leave out `max_age`");
        }
        sources.check(&mut join.keyed.input, records);
        join.finish(Order::EventTime, move |_| Versions::<R, M> {
            max_age,
            is_delete: is_delete.clone(),
            rows: PhantomData,
        })
    }
}

impl<L: Data, R: Data, A: KeySelector<L>> fmt::Debug for AsOfJoin<L, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("AsOfJoin").field("max_age", &self.max_age).finish_non_exhaustive()
    }
}

/// Records and rows come in order of time, so a key needs only its latest row.
struct Versions<R, M> {
    max_age: Option<Duration>,
    is_delete: Option<Test<R>>,
    rows: PhantomData<fn(M)>,
}

/// How long a delete keeps an older row that comes late from taking effect.
const DELETE_KEPT: Duration = Duration::from_secs(3600);

impl<R, M> Versions<R, M> {
    fn expiry(&self, (since, row): &(Timestamp, Slot<R>)) -> Option<Timestamp> {
        self.max_age
            .or(row.get().is_none().then_some(DELETE_KEPT))
            .map(|age| since.saturating_add(age))
    }
}

impl<K: Key, L: Data, R: Data, M: Rows<L, R>> KeyedOperator<K, Either<R, L>> for Versions<R, M> {
    /// Empty after a delete.
    type State = (Timestamp, Slot<R>);
    type Out = M::Row;

    const FANS_OUT: bool = false;

    fn descriptor(&self) -> String {
        "an as-of join".into()
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.max_age)
    }

    #[inline(always)]
    fn on_record(
        &mut self,
        version: &mut Option<Self::State>,
        ts: Timestamp,
        record: Either<R, L>,
        cx: &mut Context<'_, K, Either<R, L>, M::Row>,
    ) -> Result<(), BoxError> {
        match record {
            Either::Right(_) if cx.has_passed(ts) => cx.out.late(ts, record),
            Either::Right(record) => {
                let row = match version.as_ref().and_then(|(_, row)| row.get()) {
                    Some(row) => Some(M::pair(record, row.clone())),
                    None => M::left_alone(record),
                };
                cx.out.records.extend(row.map(|row| (ts, row)));
            }
            Either::Left(row) => {
                cx.out.partly_late += usize::from(cx.has_passed(ts));
                if version.as_ref().is_none_or(|(since, _)| *since <= ts) {
                    let is_delete = self.is_delete.as_ref().is_some_and(|test| test(&row));
                    let new =
                        version.insert((ts, if is_delete { Slot::Empty } else { Slot::Full(row) }));
                    self.expiry(new).into_iter().for_each(|expiry| cx.wake_at(expiry));
                }
            }
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        version: &mut Option<Self::State>,
        cx: &mut Context<'_, K, Either<R, L>, M::Row>,
    ) -> Result<(), BoxError> {
        match version.as_ref().and_then(|version| self.expiry(version)) {
            Some(expiry) if cx.has_passed(expiry) => *version = None,
            Some(expiry) => cx.wake_at(expiry),
            None => {}
        }
        Ok(())
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, R>())
    }

    fn view(&self, _: &K, (_, row): &Self::State) -> Result<Answer, BoxError> {
        Ok(row.get().map(|row| Box::new(row.clone()) as _))
    }

    fn needs_end(_: &Self::State) -> bool {
        false
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { waits_for: None, ..usual }
    }
}
