//! Guards against timestamps from the future, which go around any policy.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::greatest::Greatest;
use crate::{Timestamp, WatermarkContext};

/// The guards work by lowering the timestamps that the policy is shown, so it keeps its own lag.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Guards {
    pub outliers: usize,
    pub max_ahead: Option<Duration>,
}

/// What the guards remember about one partition.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct GuardState {
    greatest: Greatest<Timestamp>,
}

impl Guards {
    /// The timestamp to show the policy for a record at `ts`.
    #[inline]
    pub fn trusted(
        &self,
        state: &mut GuardState,
        ts: Timestamp,
        cx: &WatermarkContext,
    ) -> Timestamp {
        let ts = ts.min(self.ceiling(cx));
        let top = state.greatest.add(ts, self.outliers.saturating_add(1));
        top.map_or(Timestamp::MIN, |top| ts.min(top))
    }

    /// Runs a part of the policy, and takes back what it adds to the watermark beyond the cap.
    #[inline]
    pub fn capped<R>(
        &self,
        cx: &mut WatermarkContext,
        policy: impl FnOnce(&mut WatermarkContext) -> R,
    ) -> R {
        let limit = self.ceiling(cx).max(cx.verdict().floor);
        let result = policy(cx);
        cx.take_back_to(limit);
        result
    }

    #[inline]
    fn ceiling(&self, cx: &WatermarkContext) -> Timestamp {
        self.max_ahead.map_or(Timestamp::MAX, |ahead| cx.now().saturating_add(ahead))
    }
}
