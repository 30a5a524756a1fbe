//! Aggregates the results that all keys have for one window.

use std::cmp::Reverse;
use std::sync::Arc;

use highwater_core::plumbing::{Batch, StateStats};
use highwater_state::{Data, stored_as_tuple};
use highwater_time::{BoxError, Timestamp, Watermark};

use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::window::result::mark_partial;
use crate::window::{Firing, WindowResult};
use crate::{Aggregate, Aggregates, Stream};

/// # The results of windows
impl<K: Data, V: Data> Stream<WindowResult<K, V>> {
    /// Aggregates the results that all keys have for the same window, into one for that window.
    ///
    /// ```
    /// # use std::time::Duration;
    /// # use highwater::{Pipeline, Timestamp, Tumbling, WatermarkStrategy, sources};
    /// # let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([('a', 1), ('b', 2), ('b', 3)]))
    ///     .try_timestamps(|click| Ok(Timestamp::from_secs(click.1)?))
    ///     .watermarks(WatermarkStrategy::monotonous())
    ///     .key_by(|click| click.0)
    ///     .window(Tumbling::of(Duration::from_secs(60)))
    ///     .aggregate(|a| a.count())
    ///     .across_keys(|a| a.max_with_ties(|page| page.value, |page| page.key))
    ///     .for_each(|busiest| assert_eq!(busiest.value, ['b']));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn across_keys<A: Aggregate<WindowResult<K, V>>>(
        self,
        choose: impl FnOnce(Aggregates<WindowResult<K, V>>) -> A,
    ) -> Stream<WindowResult<(), A::Out>> {
        let mut keyed = self.key_by(|result| (result.start, result.end)).attach("across_keys");
        keyed.input.require_event_time();
        keyed.input.refuse_repeats();
        let aggregate = Arc::new(Aggregates::choose(choose, &keyed.input));
        Unfinished::new(keyed, "records")
            .finish(Order::Arrival, move |_| AcrossKeys(Arc::clone(&aggregate)))
    }

    /// The `count` keys with the greatest values in each window, greatest first. Of keys with equal
    /// values, the least come first.
    #[track_caller]
    pub fn top_keys(self, count: usize) -> Stream<WindowResult<(), Vec<(K, V)>>>
    where
        K: PartialOrd,
        V: PartialOrd,
    {
        self.across_keys(|a| {
            a.top_k_by(
                count,
                |it| (it.value.clone(), Reverse(it.key.clone())),
                |it| (it.key.clone(), it.value.clone()),
            )
        })
    }
}

struct AcrossKeys<A>(Arc<A>);

struct Total<V> {
    acc: V,
    /// The timestamp that the window's results carry.
    ts: Timestamp,
    firing: Firing,
}

stored_as_tuple!(Total<V>: acc, ts, firing);

type Bounds = (Timestamp, Timestamp);

impl<K, V, A> KeyedOperator<Bounds, WindowResult<K, V>> for AcrossKeys<A>
where
    A: Aggregate<WindowResult<K, V>>,
{
    type State = Total<A::Acc>;
    type Out = WindowResult<(), A::Out>;

    const FANS_OUT: bool = false;
    const EMITS_AT_DEADLINES: bool = true;
    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        format!("the results of each window, for {}", self.0.describe())
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        result: WindowResult<K, V>,
        cx: &mut Context<'_, Bounds, WindowResult<K, V>, Self::Out>,
    ) -> Result<(), BoxError> {
        let total = state.get_or_insert_with(|| {
            cx.wake_at(ts);
            Total { acc: self.0.create(), ts, firing: Firing::OnTime }
        });
        self.0.add(&mut total.acc, &result, ts);
        if result.firing == Firing::Partial {
            total.firing = Firing::Partial;
        }
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, Bounds, WindowResult<K, V>, Self::Out>,
    ) -> Result<(), BoxError> {
        if let Some(Total { acc, ts, firing }) = state.take_if(|total| cx.has_passed(total.ts)) {
            let ((start, end), value) = (*cx.key, self.0.finish(&acc)?);
            cx.out.push(ts, WindowResult { key: (), start, end, value, firing });
        }
        state.iter().for_each(|total| cx.wake_at(total.ts));
        Ok(())
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { open_windows: usual.keys, ..usual }
    }

    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        mark_partial(results, |window| window.end <= until);
        until
    }
}
