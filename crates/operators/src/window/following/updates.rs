//! Holds a window's updates for a while, and sends on only the latest.

use std::collections::BTreeMap;
use std::time::Duration;

use highwater_state::plumbing::Deadlines;
use highwater_state::{Data, Key};
use highwater_time::{BoxError, Timestamp};

use crate::Stream;
use crate::keyed::{Context, KeyedOperator, Order, Unfinished};
use crate::window::{Firing, WindowResult};

/// # The results of windows
impl<K: Key, V: Data> Stream<WindowResult<K, V>> {
    /// Holds each key's [updates](Firing::Update) for up to `interval` of the wall clock, and then
    /// sends on the latest for each window. Other results pass at once.
    #[track_caller]
    pub fn gather_updates(self, interval: Duration) -> Self {
        let are_sessions = self.are_sessions();
        let keyed = self.key_by_ref(|result| &result.key).attach("gather_updates");

        Unfinished::new(keyed, "records")
            .finish(Order::Arrival, move |_| Updates { interval, are_sessions })
    }
}

struct Updates {
    interval: Duration,
    are_sessions: bool,
}

type Cx<'a, K, V> = Context<'a, K, WindowResult<K, V>, WindowResult<K, V>>;

impl<K: Key, V: Data> KeyedOperator<K, WindowResult<K, V>> for Updates {
    /// By their start and end, each with its timestamp.
    type State = BTreeMap<(Timestamp, Timestamp), (Timestamp, V)>;
    type Out = WindowResult<K, V>;

    fn descriptor(&self) -> String {
        "gathered updates".into()
    }

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        result: Self::Out,
        cx: &mut Cx<'_, K, V>,
    ) -> Result<(), BoxError> {
        let (start, end, held) = (result.start, result.end, state.get_or_insert_default());
        held.remove(&(start, end));
        // Windows may have merged, so those within this one must not come after it.
        while let Some((&bounds, _)) =
            held.range((start, start)..).next().filter(|((_, own_end), _)| *own_end <= end)
        {
            if let Some((ts, value)) = held.remove(&bounds).filter(|_| !self.are_sessions) {
                let (key, (start, end), firing) = (cx.key.clone(), bounds, Firing::Update);
                cx.out.push(ts, WindowResult { key, start, end, value, firing });
            }
        }
        if result.firing == Firing::Update && cx.has_passed(ts) {
            held.insert((start, end), (ts, result.value));
            cx.wake_on_clock(cx.time.now.saturating_add(self.interval));
        } else {
            cx.out.push(ts, result);
        }
        state.take_if(|held| held.is_empty());
        Ok(())
    }

    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, V>,
    ) -> Result<(), BoxError> {
        for ((start, end), (ts, value)) in state.take().into_iter().flatten() {
            let (key, firing) = (cx.key.clone(), Firing::Update);
            cx.out.push(ts, WindowResult { key, start, end, value, firing });
        }
        Ok(())
    }

    fn restored(&mut self, _: &mut Self::State, now: Timestamp) -> Deadlines {
        Deadlines { event: None, clock: Some(now) }
    }
}
