//! Gives a key results for the windows in which it had no record.

use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::Batch;
use highwater_state::{Data, Key, stored_as_tuple};
use highwater_time::{BoxError, Timestamp};

use crate::Stream;
use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::stream::NextWindow;
use crate::window::result::mark_partial;
use crate::window::{Firing, WindowResult};

/// # The results of windows
impl<K: Key, V: Data> Stream<WindowResult<K, V>> {
    /// Adds a result for each window in which a key had no record, up to `life` after the end of its
    /// last window that had one. `fill` makes the value from the one before, as in `|_| 0`.
    ///
    /// It follows tumbling, sliding or calendar windows. When the input ends, the last windows that
    /// are filled are those that have begun by its last watermark.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use highwater::{Pipeline, Timestamp, Tumbling, WatermarkStrategy, sinks, sources};
    /// # let (pipeline, counts) = (Pipeline::new(), sinks::Collector::new());
    /// pipeline
    ///     .source(sources::iter([5, 35]))
    ///     .try_timestamps(|second| Ok(Timestamp::from_secs(*second)?))
    ///     .watermarks(WatermarkStrategy::monotonous())
    ///     .window(Tumbling::of(Duration::from_secs(10)))
    ///     .aggregate(|a| a.count())
    ///     .fill_gaps(Duration::from_secs(3600), |_| 0)
    ///     .map(|window| window.value)
    ///     .sink(counts.clone());
    /// pipeline.run()?;
    /// assert_eq!(counts.take(), [1, 0, 0, 1]);
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn fill_gaps(self, life: Duration, fill: impl Fn(&V) -> V + Send + Sync + 'static) -> Self {
        let next_window = self.next_window();
        let mut keyed = self.key_by_ref(|result| &result.key).attach("fill_gaps");
        keyed.input.refuse_repeats();
        let on_the_clock = "on the wall clock it cannot tell an empty window from a result on its way; use ingestion time";
        keyed.input.graph.refuse_on_the_clock(&keyed.input.node, on_the_clock.into());
        let Some(next_window) = next_window else {
            keyed.input.refuse(
                "it does not know where the empty windows lie; put it after tumbling, sliding or \
                 calendar windows, before any union, sort or keyed operator",
            );
            return keyed.input.output(Vec::new(), "records");
        };
        let fill = Arc::new(fill);
        Unfinished::new(keyed, "records").finish(Order::EventTime, move |_| Gaps {
            next_window: Arc::clone(&next_window),
            life,
            fill: Arc::clone(&fill),
        })
    }
}

struct Gaps<F> {
    next_window: NextWindow,
    life: Duration,
    fill: Arc<F>,
}

/// A key's latest result.
struct Latest<V> {
    end: Timestamp,
    value: V,
    firing: Firing,
    /// The end of its last window that had a record.
    active_until: Timestamp,
}

stored_as_tuple!(Latest<V>: end, value, firing, active_until);

fn just_before(time: Timestamp) -> Timestamp {
    time.saturating_sub(Duration::from_nanos(1))
}

type Cx<'a, K, V> = Context<'a, K, WindowResult<K, V>, WindowResult<K, V>>;

impl<K: Key, V: Data, F> KeyedOperator<K, WindowResult<K, V>> for Gaps<F>
where
    F: Fn(&V) -> V + Send + Sync + 'static,
{
    type State = Latest<V>;
    type Out = WindowResult<K, V>;

    const FANS_OUT: bool = false;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        "results for empty windows".into()
    }

    /// A window may look empty only because its records were missed.
    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        mark_partial(results, |window| just_before(window.end) <= until).max(until)
    }

    fn on_record(
        &mut self,
        state: &mut Option<Latest<V>>,
        ts: Timestamp,
        result: Self::Out,
        cx: &mut Cx<'_, K, V>,
    ) -> Result<(), BoxError> {
        let WindowResult { end, ref value, firing, .. } = result;
        if state.as_ref().is_none_or(|latest| latest.end <= end) {
            let firing = if firing == Firing::Final { firing } else { Firing::OnTime };
            *state = Some(Latest { end, value: value.clone(), firing, active_until: end });
            cx.wake_at(just_before((self.next_window)(end).end));
        }
        cx.out.push(ts, result);
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Latest<V>>,
        cx: &mut Cx<'_, K, V>,
    ) -> Result<(), BoxError> {
        let Some(latest) = state else { return Ok(()) };
        let std::ops::Range { start, end } = (self.next_window)(latest.end);
        let is_alive = end > latest.end && end <= latest.active_until.saturating_add(self.life);
        if !is_alive || cx.time.has_ended() && start > cx.time.floor {
            *state = None;
            return Ok(());
        }
        if cx.has_passed(just_before(end)) {
            (latest.end, latest.value) = (end, (self.fill)(&latest.value));
            let (key, value, firing) = (cx.key.clone(), latest.value.clone(), latest.firing);
            cx.out.push(just_before(end), WindowResult { key, start, end, value, firing });
        }
        cx.wake_at(just_before((self.next_window)(latest.end).end));
        Ok(())
    }
}
