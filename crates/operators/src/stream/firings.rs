//! What the streams behind a window that fires more than once are built from.

use std::sync::atomic::Ordering;
use std::time::Duration;

use highwater_core::plumbing::{Port, Signal};
use highwater_time::{Progress, Watermark};

use super::adjusted::adjust;
use super::{Input, Repeats, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Says that a later window is meant to take every early result and update of an earlier one as
    /// a record. Without this or [`final_results`](Self::final_results), such a pipeline is refused.
    pub fn each_firing(mut self) -> Self {
        self.timing.repeats = None;
        self
    }

    /// Has the window before it mark its final results, and holds the watermark back for them.
    /// Returns whether that window fires more than once.
    pub(crate) fn wait_for_final(&mut self) -> bool {
        let Some(Repeats { window, lateness, wants_final, .. }) = self.timing.repeats.take() else {
            return false;
        };
        let Some(wants_final) = wants_final else {
            let problem = "`final_results` must come before any union, sort or keyed operator";
            self.graph.refuse(&window, problem);
            return true;
        };
        wants_final.store(true, Ordering::Relaxed);
        delay(&mut self.ports, lateness);
        true
    }
}

impl<T: Send + 'static> Input<T> {
    /// Has the operator, and all that follows it, see each watermark this much lower.
    pub fn delay_watermarks(&mut self, by: Duration) {
        delay(&mut self.ports, by);
    }
}

fn delay<T: Send + 'static>(ports: &mut [Port<T>], by: Duration) {
    if by.is_zero() {
        return;
    }
    adjust(ports, move |_, signal| {
        if let Some(Signal::Progress(progress) | Signal::Restored(progress)) = signal
            && let Progress { watermark: Some(watermark), .. } = progress
            && let Some(time) = watermark.timestamp()
        {
            *watermark = Watermark::at(time.saturating_sub(by));
        }
    });
}
