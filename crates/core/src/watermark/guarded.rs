//! Puts the guards against timestamps from the future around any policy.

use std::sync::Arc;

use highwater_state::plumbing::{StateWriter, take};
use highwater_time::policies::{GuardState, Guards};
use highwater_time::{BoxError, Timestamp, WatermarkContext};

use super::tracker::{Policy, Tracker};

pub(super) struct Guarded<T> {
    guards: Guards,
    state: GuardState,
    inner: Box<dyn Tracker<T>>,
}

impl<T> Guarded<T> {
    pub fn start(guards: Guards, policy: Arc<dyn Policy<T>>, cx: &mut WatermarkContext) -> Self {
        let inner = guards.capped(cx, |cx| policy.start(cx));
        Self { guards, state: GuardState::default(), inner }
    }
}

impl<T> Tracker<T> for Guarded<T> {
    fn show(&mut self, record: &T, ts: Timestamp, cx: &mut WatermarkContext) -> Timestamp {
        let ts = self.guards.trusted(&mut self.state, ts, cx);
        self.guards.capped(cx, |cx| self.inner.show(record, ts, cx))
    }

    fn tick(&mut self, cx: &mut WatermarkContext) {
        self.guards.capped(cx, |cx| self.inner.tick(cx));
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        self.inner.save(state)?;
        state.put::<GuardState>(&self.state)
    }

    fn restore(&mut self, saved: &mut &[u8], discarded: &[String]) -> Result<(), BoxError> {
        self.inner.restore(saved, discarded)?;
        // Guards that were added since the checkpoint start empty.
        if !saved.is_empty() {
            self.state = take(saved, discarded)?;
        }
        Ok(())
    }
}
