//! The operator for count windows.

use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::StateStats;
use highwater_state::Key;
use highwater_state::plumbing::Deadlines;
use highwater_time::{BoxError, Timestamp, Watermark};

use super::state::{CountSpec, CountState};
use crate::Aggregate;
use crate::keyed::{Context, KeyedOperator};
use crate::window::CountResult;

pub(super) struct Counting<A> {
    pub aggregate: Arc<A>,
    pub spec: CountSpec,
    pub time_to_live: Option<Duration>,
}

impl<K: Key, T, A: Aggregate<T>> KeyedOperator<K, T> for Counting<A> {
    type State = CountState<A::Acc>;
    type Out = CountResult<K, A::Out>;

    const FANS_OUT: bool = false;

    fn descriptor(&self) -> String {
        let (CountSpec { size, slide }, aggregate) = (self.spec, self.aggregate.describe());
        let every = if slide == size { String::new() } else { format!(" every {slide}") };
        format!("count windows of {size}{every}, for {aggregate}")
    }

    #[inline]
    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let (spec, aggregate, time) = (self.spec, &*self.aggregate, ts.max(cx.time.floor));
        let counted = state.get_or_insert_with(|| {
            self.time_to_live
                .into_iter()
                .for_each(|length| cx.wake_at(time.saturating_add(length)));
            CountState::new(spec, aggregate.create())
        });
        counted.latest = counted.latest.max(time);
        if counted.add(spec, aggregate, &record, ts) {
            if let Some((count, value)) = counted.result(spec, aggregate)? {
                cx.out.push(counted.latest, CountResult { key: cx.key.clone(), count, value });
            }
            if spec.overlaps() { counted.slide(spec, aggregate) } else { *state = None }
        }
        Ok(())
    }

    /// Fires the unfinished window of a key whose time to live is over, or whose input has ended.
    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        let Some(counted) = state else { return Ok(()) };
        let end = counted.latest.saturating_add(self.time_to_live.unwrap_or_default());
        if !cx.has_passed(end) {
            cx.wake_at(end);
            return Ok(());
        }
        if let Some((count, value)) = counted.result(self.spec, &*self.aggregate)? {
            cx.out.push(end.max(cx.time.floor), CountResult { key: cx.key.clone(), count, value });
        }
        *state = None;
        Ok(())
    }

    fn restored(&mut self, counted: &mut Self::State, _: Timestamp) -> Deadlines {
        counted.rebuild(&*self.aggregate);
        Deadlines {
            event: self.time_to_live.map(|it| counted.latest.saturating_add(it)),
            clock: None,
        }
    }

    fn deadline_settings(&self) -> String {
        format!("{:?}", self.time_to_live)
    }

    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        StateStats { open_windows: usual.keys, ..usual }
    }
}
