//! An aggregate for each record, of the latest records of its key.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Batch, StateStats};
use highwater_state::Data;
use highwater_state::plumbing::{Deadlines, in_words};
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::{Deserialize, Serialize};

use crate::aggregate::Queue;
use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::{Aggregate, Aggregates, KeySelector, KeyedStream, Stream};

/// # Aggregates without a window
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Gives each record an aggregate of its key's records from `range` before it up to its own
    /// timestamp. Both bounds are included, as in SQL's `RANGE` frames.
    #[track_caller]
    pub fn rolling(self, range: Duration) -> Rolling<T, S> {
        Rolling::new(self, Frame::Range(range))
    }

    /// Gives each record an aggregate of its key's last `count` records, itself included.
    #[track_caller]
    pub fn rolling_records(self, count: usize) -> Rolling<T, S> {
        let rolling = Rolling::new(self, Frame::Records(count));
        if count == 0 {
            rolling.input.refuse("it is over zero records; choose one or more");
        }
        rolling
    }
}

/// A rolling aggregate that waits to hear what to compute. Finish it with
/// [`aggregate`](Self::aggregate).
///
/// It takes each key's records in the order of event time, and one behind the watermark is late.
#[must_use = "a rolling aggregate does nothing without `aggregate`"]
pub struct Rolling<T, S: KeySelector<T>> {
    input: Unfinished<T, S>,
    frame: Frame,
    time_to_live: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
enum Frame {
    Range(Duration),
    Records(usize),
}

impl<T: Data, S: KeySelector<T>> Rolling<T, S> {
    #[track_caller]
    fn new(stream: KeyedStream<T, S>, frame: Frame) -> Self {
        let input = Unfinished::new(stream.attach("rolling"), super::UNFINISHED);
        Self { input, frame, time_to_live: None }
    }

    /// Forgets a key that has had no record for longer than this in event time. Without this, an
    /// aggregate over a number of records keeps every key for ever.
    pub fn time_to_live(self, length: Duration) -> Self {
        Self { time_to_live: Some(length), ..self }
    }

    /// Returns this aggregate, and the stream of the records that come too late for it.
    pub fn split_late(mut self) -> (Self, Stream<T>) {
        let late = self.input.split_late();
        (self, late)
    }

    /// Chooses the aggregate, as for [a window](crate::WindowedStream::aggregate). Each record comes
    /// out with its value.
    pub fn aggregate<A: Aggregate<T>>(
        self,
        choose: impl FnOnce(Aggregates<T>) -> A,
    ) -> Stream<(T, A::Out)> {
        let Self { mut input, frame, time_to_live } = self;
        let aggregate = Arc::new(Aggregates::choose(choose, &input.keyed.input));
        input.keyed.input.refuse_repeats();
        let life = match frame {
            Frame::Range(range) => Some(time_to_live.map_or(range, |length| length.min(range))),
            Frame::Records(_) => time_to_live,
        };
        let order = if life.is_some() { Order::EventTime } else { Order::EventTimeIfAny };
        input.finish(order, move |_| Frames { aggregate: Arc::clone(&aggregate), frame, life })
    }
}

impl<T, S: KeySelector<T>> fmt::Debug for Rolling<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Rolling").field(&self.frame).finish()
    }
}

struct Frames<A> {
    aggregate: Arc<A>,
    frame: Frame,
    /// How long a key is kept after its latest record.
    life: Option<Duration>,
}

/// The names are stored.
#[derive(Serialize, Deserialize)]
struct Recent<T, V> {
    latest: Timestamp,
    slices: Queue<V>,
    /// In a range, each slice has the records of one timestamp.
    times: VecDeque<Timestamp>,
    /// In a range, the records at `latest`. They wait for one another.
    ties: Vec<T>,
}

type Cx<'a, K, T, A> = Context<'a, K, T, (T, <A as Aggregate<T>>::Out)>;

impl<A> Frames<A> {
    fn emit_ties<K, T>(
        &self,
        Recent { latest, slices, times, ties }: &mut Recent<T, A::Acc>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError>
    where
        A: Aggregate<T>,
    {
        let (aggregate, Frame::Range(range)) = (&*self.aggregate, self.frame) else {
            return Ok(());
        };
        if ties.is_empty() {
            return Ok(());
        }
        while times.pop_front_if(|time| time.saturating_add(range) < *latest).is_some() {
            slices.pop(aggregate);
        }
        let mut slice = aggregate.create();
        ties.iter().for_each(|record| aggregate.add(&mut slice, record, *latest));
        slices.push(aggregate, slice);
        times.push_back(*latest);
        let total = slices.total(aggregate);
        for record in ties.drain(..) {
            cx.out.push(*latest, (record, aggregate.finish(&total)?));
        }
        Ok(())
    }

    fn deadline<T, V>(&self, recent: &Recent<T, V>) -> Option<Timestamp> {
        let wait = if recent.ties.is_empty() { self.life? } else { Duration::ZERO };
        Some(recent.latest.saturating_add(wait))
    }
}

impl<K, T: Data, A: Aggregate<T>> KeyedOperator<K, T> for Frames<A> {
    type State = Recent<T, A::Acc>;
    type Out = (T, A::Out);

    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        let frame = match self.frame {
            Frame::Range(range) => in_words(range),
            Frame::Records(count) => format!("{count} records"),
        };
        format!("a rolling aggregate over {frame}, for {}", self.aggregate.describe())
    }

    fn mark_partial(&self, _: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        match self.frame {
            Frame::Range(range) => until.saturating_add(range),
            Frame::Records(_) => until,
        }
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.life)
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let recent = state.get_or_insert_with(|| Recent {
            latest: ts,
            slices: Queue::default(),
            times: VecDeque::new(),
            ties: Vec::new(),
        });
        // On the wall clock, a later record can come before the watermark.
        if recent.latest < ts {
            self.emit_ties(recent, cx)?;
            recent.latest = ts;
        }
        let aggregate = &*self.aggregate;
        if let Frame::Records(count) = self.frame {
            if recent.slices.len() >= count {
                recent.slices.pop(aggregate);
            }
            let mut slice = aggregate.create();
            aggregate.add(&mut slice, &record, ts);
            recent.slices.push(aggregate, slice);
            cx.out.push(ts, (record, aggregate.finish(&recent.slices.total(aggregate))?));
        } else {
            recent.ties.push(record);
        }
        self.deadline(recent).into_iter().for_each(|time| cx.wake_at(time));
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let Some(recent) = state else { return Ok(()) };
        if cx.has_passed(recent.latest) {
            self.emit_ties(recent, cx)?;
        }
        match self.deadline(recent) {
            Some(time) if cx.has_passed(time) => *state = None,
            Some(time) => cx.wake_at(time),
            None => {}
        }
        Ok(())
    }

    fn restored(&mut self, recent: &mut Self::State, _: Timestamp) -> Deadlines {
        recent.slices.rebuild(&*self.aggregate);
        Deadlines { event: self.deadline(recent), clock: None }
    }

    fn needs_end(recent: &Self::State) -> bool {
        !recent.ties.is_empty()
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { waits_for: None, ..usual }
    }
}
