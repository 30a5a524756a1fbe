//! An aggregate of all of a key's records so far.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Answer, AnswerTypes, StateStats};
use highwater_state::{Data, Key, stored_as_tuple};
use highwater_time::{BoxError, Timestamp, Watermark};

use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::stream::Repeats;
use crate::{Aggregate, Aggregates, KeySelector, KeyedStream, Stream};

/// # Aggregates without a window
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Aggregates all of each key's records so far, and emits the key and its value for each record.
    ///
    /// ```
    /// # use highwater::{Pipeline, sinks, sources};
    /// # let (pipeline, totals) = (Pipeline::new().workers(1), sinks::Collector::new());
    /// pipeline
    ///     .source(sources::iter([('a', 1), ('b', 5), ('a', 2)]))
    ///     .key_by(|sale| sale.0)
    ///     .running()
    ///     .aggregate(|a| a.sum(|sale| sale.1))
    ///     .sink(totals.clone());
    /// pipeline.run()?;
    /// assert_eq!(totals.take(), [('a', 1), ('b', 5), ('a', 3)]);
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn running(self) -> Running<T, S> {
        let input = Unfinished::new(self.attach("running"), super::UNFINISHED);
        Running { input, emits: Emits::EachRecord, time_to_live: None }
    }
}

/// A running aggregate that waits to hear what to compute. Finish it with
/// [`aggregate`](Self::aggregate).
///
/// On a stream with event time it takes each key's records in that order, and a record behind the
/// watermark is late. After [`in_arrival_order`](KeyedStream::in_arrival_order) no record waits, and
/// none is late.
#[must_use = "a running aggregate does nothing without `aggregate`"]
pub struct Running<T, S: KeySelector<T>> {
    input: Unfinished<T, S>,
    emits: Emits,
    time_to_live: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Emits {
    EachRecord,
    Every(Duration),
    AtEnd,
}

impl<T: Data, S: KeySelector<T>> Running<T, S> {
    /// Emits only at the end of each `interval` of event time, for the keys that had a record in it.
    /// The intervals start from the Unix epoch.
    pub fn every(self, interval: Duration) -> Self {
        if interval.is_zero() {
            self.input.refuse("its interval is zero; choose a longer one, or leave out `every`");
        }
        Self { emits: Emits::Every(interval), ..self }
    }

    /// Emits once for each key: when the input ends, or the key's time to live does. Without a time
    /// to live no record is late, and the results carry the greatest timestamp.
    pub fn at_end(self) -> Self {
        Self { emits: Emits::AtEnd, ..self }
    }

    /// Forgets a key that has had no record for longer than this in event time, after emitting what
    /// it has not yet. Without this, every key is kept for ever.
    pub fn time_to_live(self, length: Duration) -> Self {
        Self { time_to_live: Some(length), ..self }
    }

    /// Returns this aggregate, and the stream of the records that come too late for it.
    pub fn split_late(mut self) -> (Self, Stream<T>) {
        let late = self.input.split_late();
        (self, late)
    }

    /// Chooses the aggregate, as for [a window](crate::WindowedStream::aggregate).
    pub fn aggregate<A: Aggregate<T>>(
        self,
        choose: impl FnOnce(Aggregates<T>) -> A,
    ) -> Stream<(S::Key, A::Out)> {
        let Self { mut input, emits, time_to_live } = self;
        let (chosen, records) = (input.keyed.order, &mut input.keyed.input);
        let aggregate = Arc::new(Aggregates::choose(choose, records));
        if time_to_live.is_some() || matches!(emits, Emits::Every(_)) {
            records.require_event_time();
        }
        records.refuse_repeats();
        records.timing.repeats = (emits != Emits::AtEnd).then(|| Repeats {
            window: Arc::clone(&records.node),
            lateness: Duration::ZERO,
            cure: "call `at_end` on that aggregate",
            wants_final: None,
        });
        let needs_order = emits != Emits::AtEnd || time_to_live.is_some();
        let order =
            chosen.unwrap_or(if needs_order { Order::EventTimeIfAny } else { Order::Arrival });
        let is_strict = order != Order::Arrival;
        if !needs_order {
            records.timing.at_end = Some(Arc::clone(&records.node));
        }
        input.finish(order, move |_| Totals {
            aggregate: Arc::clone(&aggregate),
            emits,
            time_to_live,
            is_strict,
        })
    }
}

impl<T, S: KeySelector<T>> fmt::Debug for Running<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Running").field(&self.emits).finish()
    }
}

pub(crate) struct Totals<A> {
    aggregate: Arc<A>,
    emits: Emits,
    time_to_live: Option<Duration>,
    is_strict: bool,
}

pub(crate) struct Total<V> {
    acc: V,
    latest: Timestamp,
    /// When a change that has not been emitted is due.
    due: Option<Timestamp>,
}

stored_as_tuple!(Total<V>: acc, latest, due);

pub(crate) fn total_of<T, A: Aggregate<T>>(
    aggregate: &A,
    total: &Total<A::Acc>,
) -> Result<A::Out, BoxError> {
    aggregate.finish(&total.acc)
}

impl<A> Totals<A> {
    pub fn descriptor_of<T>(aggregate: &A) -> String
    where
        A: Aggregate<T>,
    {
        format!("a running aggregate, for {}", aggregate.describe())
    }

    fn expiry<V>(&self, total: &Total<V>) -> Timestamp {
        self.time_to_live.map_or(Timestamp::MAX, |length| total.latest.saturating_add(length))
    }
}

fn last_instant(ts: Timestamp, interval: Duration) -> Timestamp {
    let (time, interval) = (i128::from(ts.as_nanos()), interval.as_nanos().cast_signed());
    Timestamp::clamped(time - time.rem_euclid(interval) + interval - 1)
}

impl<K: Key, T, A: Aggregate<T>> KeyedOperator<K, T> for Totals<A> {
    type State = Total<A::Acc>;
    type Out = (K, A::Out);

    const FANS_OUT: bool = false;
    const ADDS_QUICKLY: bool = true;

    fn descriptor(&self) -> String {
        Self::descriptor_of(&self.aggregate)
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, A::Out>())
    }

    fn view(&self, _: &K, total: &Self::State) -> Result<Answer, BoxError> {
        Ok(Some(Box::new(total_of(&*self.aggregate, total)?)))
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.time_to_live)
    }

    fn is_strict(&self) -> bool {
        self.is_strict
    }

    #[inline(always)]
    fn add_quickly(
        &self,
        total: &mut Self::State,
        ts: Timestamp,
        record: &T,
        _: Watermark,
    ) -> bool {
        let is_quiet = self.emits == Emits::AtEnd && total.due.is_some();
        if is_quiet {
            self.aggregate.add(&mut total.acc, record, ts);
            total.latest = total.latest.max(ts);
        }
        is_quiet
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        // On the wall clock, a record can come before the tick that would have ended its key.
        if let Some(total) = state.take_if(|total| self.is_strict && self.expiry(total) < ts)
            && let Some(due) = total.due
        {
            let result = (cx.key.clone(), self.aggregate.finish(&total.acc)?);
            cx.out.push(due.min(self.expiry(&total)).max(cx.time.floor), result);
        }
        let (aggregate, time, is_new) = (&*self.aggregate, ts.max(cx.time.floor), state.is_none());
        let total =
            state.get_or_insert_with(|| Total { acc: aggregate.create(), latest: ts, due: None });
        aggregate.add(&mut total.acc, &record, ts);
        total.latest = total.latest.max(time);
        if is_new && self.time_to_live.is_some() {
            cx.wake_at(self.expiry(total));
        }
        match self.emits {
            Emits::EachRecord => {
                total.due = None;
                cx.out.push(time, (cx.key.clone(), aggregate.finish(&total.acc)?));
            }
            Emits::Every(interval) if total.due.is_none_or(|due| due == Timestamp::MAX) => {
                cx.wake_at(*total.due.insert(last_instant(time, interval)));
            }
            _ => _ = total.due.get_or_insert(Timestamp::MAX),
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let Some(total) = state else { return Ok(()) };
        let expiry = self.expiry(total);
        if let Some(due) = total.due.take_if(|due| cx.has_passed(expiry.min(*due))) {
            let result = (cx.key.clone(), self.aggregate.finish(&total.acc)?);
            cx.out.push(due.min(expiry).max(cx.time.floor), result);
        }
        match cx.has_passed(expiry) {
            true => *state = None,
            false => cx.wake_at(total.due.map_or(expiry, |due| due.min(expiry))),
        }
        Ok(())
    }

    fn needs_end(total: &Self::State) -> bool {
        total.due.is_some()
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats {
            waits_for: usual.waits_for.filter(|_| self.emits != Emits::EachRecord),
            ..usual
        }
    }
}
