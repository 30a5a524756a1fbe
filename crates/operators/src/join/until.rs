//! The join in which each left record says for how long it takes matches.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use highwater_core::plumbing::Batch;
use highwater_state::Data;
use highwater_state::plumbing::{Slot, Timed, Timeline};
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};

use super::BothSides;
use super::rows::{Inner, LeftOuter, Rows};
use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::{Aggregate, Aggregates, Either, KeySelector, KeyedStream, Stream};

impl<L: Data, A: KeySelector<L>> KeyedStream<L, A> {
    /// Pairs each record with those of `right` that have its key, from its own time up to the one
    /// that `until` gives, such as an auction's expiry. Both bounds are included.
    #[track_caller]
    pub fn join_until<R: Data, B: KeySelector<R, Key = A::Key>>(
        self,
        right: KeyedStream<R, B>,
        until: impl Fn(&L) -> Timestamp + Send + Sync + 'static,
    ) -> JoinUntil<L, R, A> {
        let contents = "sides have no `inner`, `left_outer` or `aggregate`, so their records";
        let join = Unfinished::new(self.beside(right).attach("join_until"), contents);
        JoinUntil { join, until: Arc::new(until) }
    }
}

type Until<L> = Arc<dyn Fn(&L) -> Timestamp + Send + Sync>;

/// Two streams joined by [`KeyedStream::join_until`]. Finish it with [`inner`](Self::inner),
/// [`left_outer`](Self::left_outer) or [`aggregate`](Self::aggregate).
///
/// A pair comes out when the watermark has passed its right record, whose time it carries. Any other
/// row comes out when the watermark has passed its left record's bound, and carries that. A record
/// behind the watermark is late.
#[must_use = "a join does nothing without `inner`, `left_outer` or `aggregate`"]
pub struct JoinUntil<L: Data, R: Data, A: KeySelector<L>> {
    join: BothSides<A::Key, Either<L, R>>,
    until: Until<L>,
}

impl<L: Data, R: Data, A: KeySelector<L>> JoinUntil<L, R, A> {
    /// Returns this join, the late records of its left side, and those of its right side.
    #[track_caller]
    pub fn split_late(mut self) -> (Self, Stream<L>, Stream<R>) {
        let (left, right) = self.join.split_late().split(|record| record);
        (self, left, right)
    }

    /// Emits the pairs.
    pub fn inner(self) -> Stream<(L, R)> {
        self.emit(Pairs::<Inner>(PhantomData))
    }

    /// Emits the pairs, and the left records that have no match.
    pub fn left_outer(self) -> Stream<(L, Option<R>)> {
        self.emit(Pairs::<LeftOuter>(PhantomData))
    }

    /// Emits each left record once, with an aggregate of its matches if it has any.
    pub fn aggregate<G: Aggregate<R>>(
        mut self,
        choose: impl FnOnce(Aggregates<R>) -> G,
    ) -> Stream<(L, Option<G::Out>)> {
        self.join.keyed.input.refuse_repeats();
        let aggregate = Aggregates::choose(choose, &self.join.keyed.input);
        self.emit(Totals(aggregate))
    }

    fn emit<M: Matches<L, R>>(self, matches: M) -> Stream<M::Row> {
        let (until, matches) = (self.until, Arc::new(matches));
        self.join.finish(Order::EventTime, move |_| OpenRecords {
            until: Arc::clone(&until),
            matches: Arc::clone(&matches),
        })
    }
}

impl<L: Data, R: Data, A: KeySelector<L>> fmt::Debug for JoinUntil<L, R, A> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JoinUntil").finish_non_exhaustive()
    }
}

/// What becomes of a left record's matches.
trait Matches<L, R>: Send + Sync + 'static {
    type Acc: Data;
    type Row: Send + 'static;

    fn describe(&self) -> String;
    fn add(&self, open: &mut Open<L, Self::Acc>, right: &R, ts: Timestamp) -> Option<Self::Row>;
    fn close(&self, open: Open<L, Self::Acc>) -> Result<Option<Self::Row>, BoxError>;
}

/// The names are stored.
#[derive(Serialize, Deserialize)]
struct Open<L, V> {
    until: Timestamp,
    record: L,
    /// Empty until the first match.
    matches: Slot<V>,
}

impl<L, V> Timed for Open<L, V> {
    fn time(&self) -> Timestamp {
        self.until
    }
}

struct Pairs<M>(PhantomData<fn(M)>);

impl<L: Clone, R: Clone, M: Rows<L, R>> Matches<L, R> for Pairs<M> {
    type Acc = ();
    type Row = M::Row;

    fn describe(&self) -> String {
        "pairs".into()
    }

    fn add(&self, open: &mut Open<L, ()>, right: &R, _: Timestamp) -> Option<M::Row> {
        open.matches = Slot::Full(());
        Some(M::pair(open.record.clone(), right.clone()))
    }

    fn close(&self, open: Open<L, ()>) -> Result<Option<M::Row>, BoxError> {
        Ok(M::left_alone(open.record).filter(|_| open.matches.get().is_none()))
    }
}

struct Totals<G>(G);

impl<L: Send + 'static, R, G: Aggregate<R>> Matches<L, R> for Totals<G> {
    type Acc = G::Acc;
    type Row = (L, Option<G::Out>);

    fn describe(&self) -> String {
        self.0.describe()
    }

    fn add(&self, open: &mut Open<L, G::Acc>, right: &R, ts: Timestamp) -> Option<Self::Row> {
        self.0.add(open.matches.get_or_insert_with(|| self.0.create()), right, ts);
        None
    }

    fn close(&self, open: Open<L, G::Acc>) -> Result<Option<Self::Row>, BoxError> {
        Ok(Some((open.record, open.matches.get().map(|acc| self.0.finish(acc)).transpose()?)))
    }
}

/// Records come in order of time, so those of the right side need not be kept.
struct OpenRecords<L, M> {
    until: Until<L>,
    matches: Arc<M>,
}

impl<K, L: Data, R: Data, M: Matches<L, R>> KeyedOperator<K, Either<L, R>> for OpenRecords<L, M> {
    type State = Timeline<Open<L, M::Acc>>;
    type Out = M::Row;

    const EMITS_AT_DEADLINES: bool = true;

    fn descriptor(&self) -> String {
        format!("a join up to each record's own bound, for {}", self.matches.describe())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: Either<L, R>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) -> Result<(), BoxError> {
        let out: &mut Batch<M::Row> = &mut cx.out.records;
        match record {
            Either::Right(right) => {
                for open in state.iter_mut().flat_map(|all| all.range_mut(ts, Timestamp::MAX)) {
                    out.extend(self.matches.add(open, &right, ts).map(|row| (ts, row)));
                }
            }
            Either::Left(record) => {
                let open = Open { until: (self.until)(&record), record, matches: Slot::Empty };
                if open.until < ts {
                    out.extend(self.matches.close(open)?.map(|row| (ts, row)));
                } else {
                    cx.wake_at(open.until);
                    state.get_or_insert_default().insert(open);
                }
            }
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) -> Result<(), BoxError> {
        let Some(all) = state else { return Ok(()) };
        if let Some(open) = all.take_first_if(|first| cx.has_passed(first.until)) {
            let until = open.until;
            cx.out.records.extend(self.matches.close(open)?.map(|row| (until, row)));
        }
        match all.first() {
            Some(next) => cx.wake_at(next.until),
            None => *state = None,
        }
        Ok(())
    }
}
