//! Tells the first record of a key from its repeats.

use std::time::Duration;

use highwater_core::plumbing::StateStats;
use highwater_state::Data;
use highwater_state::plumbing::{Timeline, in_words};
use highwater_time::{BoxError, Timestamp, Watermark};

use crate::keyed::{Context, KeyedOperator, Order};
use crate::{Either, KeySelector, KeyedStream, Stream};

/// What [`KeyedStream::deduplicate`] gives. Each record is in exactly one of these streams;
/// [`discard`](Stream::discard) those you do not want.
#[derive(Debug)]
#[must_use = "each of these streams must reach a sink, or be discarded"]
#[non_exhaustive]
pub struct Deduplicated<T> {
    /// The records that repeat none before them.
    pub unique: Stream<T>,
    /// The repeats.
    pub duplicates: Stream<T>,
    /// The records behind the watermark, whose originals may have been forgotten. They count as
    /// late in the report.
    pub late: Stream<T>,
}

/// # Deduplication
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Splits off each record whose timestamp is at most `horizon` before or after that of a
    /// unique record with the same key.
    ///
    /// Records pass at once, so the first to arrive is the unique one; after
    /// [`in_time_order`](Self::in_time_order) it is the earliest. Duplicates do not prolong the
    /// horizon. A record is forgotten when the watermark is more than `horizon` past it.
    #[track_caller]
    pub fn deduplicate(self, horizon: Duration) -> Deduplicated<T> {
        let keyed = self.attach("deduplicate");
        keyed.input.require_event_time();
        let (late_port, late) = keyed.input.late_output();
        let judged = keyed.apply(Order::Arrival, Some(late_port), move |_| Deduplicate { horizon });
        let (unique, duplicates) = judged.fork("unique records", "duplicates");
        Deduplicated { unique, duplicates, late }
    }
}

/// The timestamps of a key's unique records.
type Seen = Timeline<Timestamp>;

struct Deduplicate {
    horizon: Duration,
}

impl<K, T: Data> KeyedOperator<K, T> for Deduplicate {
    type State = Seen;
    type Out = Either<T, T>;

    const FANS_OUT: bool = false;

    fn descriptor(&self) -> String {
        format!("deduplication within {}", in_words(self.horizon))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        seen: &mut Option<Seen>,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let (seen, until) = (seen.get_or_insert_default(), ts.saturating_add(self.horizon));
        if seen.first_from(ts.saturating_sub(self.horizon)).is_some_and(|&time| time <= until) {
            cx.out.push(ts, Either::Right(record));
        } else {
            seen.insert(ts);
            cx.wake_at(until);
            cx.out.push(ts, Either::Left(record));
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Seen>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let Some(seen) = state else { return Ok(()) };
        while seen.take_first_if(|time| cx.has_passed(time.saturating_add(self.horizon))).is_some()
        {
        }
        match seen.first() {
            Some(time) => cx.wake_at(time.saturating_add(self.horizon)),
            None => *state = None,
        }
        Ok(())
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { waits_for: None, ..usual }
    }
}
