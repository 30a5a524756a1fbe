//! The operator for interval joins: each key's records of both sides, in order of time.

use std::marker::PhantomData;
use std::ops::RangeInclusive;
use std::time::Duration;

use highwater_core::plumbing::{Batch, StateStats};
use highwater_state::plumbing::{Deadlines, Timed, Timeline, nanos_in_words};
use highwater_state::{Data, Key, stored_as_tuple};
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::Serialize;

use super::Offset;
use super::rows::Rows;
use crate::Either;
use crate::keyed::{Context, KeyedOperator};

pub(super) const UNBOUNDED: RangeInclusive<Offset> =
    Offset::before(Duration::MAX)..=Offset::after(Duration::MAX);

pub(super) struct Matcher<L, R, M> {
    is_bounded: bool,
    left_reach: Reach,
    right_reach: Reach,
    /// A record with more matches than there was room for. The stage does nothing else meanwhile.
    unfinished: Option<Either<Pairing<L>, Pairing<R>>>,
    rows: PhantomData<fn(M)>,
}

/// Where a record's matches lie, in nanoseconds from its own time.
#[derive(Clone, Copy)]
struct Reach {
    first: i128,
    last: i128,
}

/// A key's left and right records.
type Sides<L, R> = (Timeline<Held<L>>, Timeline<Held<R>>);

pub(super) struct Held<T> {
    ts: Timestamp,
    is_matched: bool,
    record: T,
}

stored_as_tuple!(Held<T>: ts, is_matched, record);

impl<T> Timed for Held<T> {
    #[inline]
    fn time(&self) -> Timestamp {
        self.ts
    }
}

/// A new record, and how far it has got among the other side's.
struct Pairing<T> {
    new: Held<T>,
    from: Timestamp,
    /// How many at that time it has met.
    ties: usize,
}

impl<T> Pairing<T> {
    fn new(ts: Timestamp, record: T) -> Self {
        Self { new: Held { ts, is_matched: false, record }, from: Timestamp::MIN, ties: 0 }
    }
}

impl Reach {
    /// The time of the latest possible match for a record at `ts`.
    #[inline]
    fn deadline(self, ts: Timestamp) -> Timestamp {
        Timestamp::clamped(i128::from(ts.as_nanos()) + self.last)
    }

    /// Hands `pair` each match of a new record with the later of their times. Then it keeps the
    /// record and returns its deadline, unless it has run out of `room`.
    fn add<T, U>(
        self,
        Pairing { mut new, mut from, mut ties }: Pairing<T>,
        (own, others): (&mut Timeline<Held<T>>, &mut Timeline<Held<U>>),
        room: usize,
        mut pair: impl FnMut(Timestamp, &T, &U),
    ) -> Result<Timestamp, Pairing<T>> {
        let [first, last] = [self.first, self.last].map(|by| i128::from(new.ts.as_nanos()) + by);
        // Clamping a reach beyond the range of timestamps would make it meet the extreme ones.
        let is_within = |held: &&mut Held<U>| (first..=last).contains(&held.ts.as_nanos().into());
        let rest = others.range_mut(from.max(Timestamp::clamped(first)), Timestamp::clamped(last));
        for (count, other) in rest.skip(ties).filter(is_within).enumerate() {
            if count == room {
                return Err(Pairing { new, from, ties });
            }
            (from, ties) = (other.ts, if other.ts == from { ties + 1 } else { 1 });
            (other.is_matched, new.is_matched) = (true, true);
            pair(new.ts.max(other.ts), &new.record, &other.record);
        }
        let deadline = self.deadline(new.ts);
        own.insert(new);
        Ok(deadline)
    }

    /// Takes the first record if no match for it can arrive on time. If it had none, it comes with
    /// the timestamp of its row.
    #[inline]
    fn expire<T>(
        self,
        held: &mut Timeline<Held<T>>,
        watermark: Watermark,
    ) -> Option<Option<(Timestamp, T)>> {
        let first = held.take_first_if(|first| watermark.has_passed(self.deadline(first.ts)))?;
        Some((!first.is_matched).then(|| (self.deadline(first.ts).max(first.ts), first.record)))
    }
}

impl<L, R, M: Rows<L, R>> Matcher<L, R, M> {
    pub fn new(interval: &RangeInclusive<Offset>) -> Self {
        let (first, last) = (interval.start().nanos, interval.end().nanos);
        Self {
            is_bounded: *interval != UNBOUNDED,
            left_reach: Reach { first, last },
            right_reach: Reach { first: -last, last: -first },
            unfinished: None,
            rows: PhantomData,
        }
    }

    #[inline]
    fn pair<K>(
        &mut self,
        pairing: Either<Pairing<L>, Pairing<R>>,
        (left, right): &mut Sides<L, R>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) where
        L: Clone,
        R: Clone,
    {
        let room = cx.out.room();
        let mut pair =
            |ts, left: &L, right: &R| cx.out.push(ts, M::pair(left.clone(), right.clone()));
        let added = match pairing {
            Either::Left(new) => {
                self.left_reach.add(new, (left, right), room, pair).map_err(Either::Left)
            }
            Either::Right(new) => self
                .right_reach
                .add(new, (right, left), room, |ts, right, left| pair(ts, left, right))
                .map_err(Either::Right),
        };
        match added {
            Ok(deadline) => cx.wake_at(deadline),
            Err(rest) => {
                self.unfinished = Some(rest);
                cx.wake_on_clock(Timestamp::MIN);
            }
        }
    }

    fn deadline(&self, (left, right): &Sides<L, R>) -> Option<Timestamp> {
        let left = left.first().map(|first| self.left_reach.deadline(first.ts));
        left.into_iter().chain(right.first().map(|first| self.right_reach.deadline(first.ts))).min()
    }
}

impl<K: Key, L: Data, R: Data, M: Rows<L, R>> KeyedOperator<K, Either<L, R>> for Matcher<L, R, M> {
    type State = Sides<L, R>;
    type Out = M::Row;

    const EMITS_AT_DEADLINES: bool = true;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        let [first, last] = [self.left_reach.first, self.left_reach.last].map(nanos_in_words);
        match self.is_bounded {
            true => format!("an interval join from {first} to {last}"),
            false => "a join with no bound in time".into(),
        }
    }

    /// A row has no mark, but the windows after the join must know how far the lack reaches.
    fn mark_partial(&self, _: &mut Batch<M::Row>, until: Timestamp) -> Timestamp {
        until.max(self.left_reach.deadline(until)).max(self.right_reach.deadline(until))
    }

    fn is_strict(&self) -> bool {
        self.is_bounded
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: Either<L, R>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) -> Result<(), BoxError> {
        let pairing = match record {
            Either::Left(new) => Either::Left(Pairing::new(ts, new)),
            Either::Right(new) => Either::Right(Pairing::new(ts, new)),
        };
        self.pair(pairing, state.get_or_insert_default(), cx);
        Ok(())
    }

    fn on_clock(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) -> Result<(), BoxError> {
        if let Some(pairing) = self.unfinished.take() {
            self.pair(pairing, state.get_or_insert_default(), cx);
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, Either<L, R>, M::Row>,
    ) -> Result<(), BoxError> {
        let Some(sides) = state else { return Ok(()) };
        while cx.out.room() > 0 {
            let row = if let Some(alone) = self.left_reach.expire(&mut sides.0, cx.time.watermark) {
                alone.and_then(|(ts, record)| Some((ts, M::left_alone(record)?)))
            } else if let Some(alone) = self.right_reach.expire(&mut sides.1, cx.time.watermark) {
                alone.and_then(|(ts, record)| Some((ts, M::right_alone(record)?)))
            } else {
                break;
            };
            cx.out.records.extend(row);
        }
        match self.deadline(sides) {
            Some(deadline) => cx.wake_at(deadline),
            None => *state = None,
        }
        Ok(())
    }

    fn restored(&mut self, sides: &mut Self::State, _: Timestamp) -> Deadlines {
        Deadlines { event: self.deadline(sides), clock: None }
    }

    fn entry<'a>(key: &'a K, (left, right): &'a Self::State) -> impl Serialize {
        (key, left, right)
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { waits_for: usual.waits_for.filter(|_| M::IS_OUTER), ..usual }
    }
}
