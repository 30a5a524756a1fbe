//! Says when a window gives an early result.

use std::ops::Range;

use highwater_state::Data;
use highwater_time::Timestamp;

/// Decides when an open window gives an [early](crate::Firing::Early) result. Give it to
/// [`trigger`](crate::WindowedStream::trigger).
///
/// It sees each key's records in the order of event time, so it fires the same in every run.
/// With `time_per_key` it sees them as they arrive.
///
/// ```
/// use highwater::{Trigger, TriggerContext};
///
/// /// Fires once, when a window's amounts have reached 100.
/// struct Threshold;
///
/// impl Trigger<u32> for Threshold {
///     type State = u32;
///
///     fn on_record(&self, sum: &mut u32, amount: &u32, cx: &mut TriggerContext) {
///         if *sum < 100 && *sum + amount >= 100 {
///             cx.fire();
///         }
///         *sum += amount;
///     }
/// }
/// ```
pub trait Trigger<T>: Send + Sync + 'static {
    /// Kept for each key and window. When windows merge, the earliest keeps its own.
    type State: Data + Default;

    /// A record has been added to the window.
    fn on_record(&self, state: &mut Self::State, record: &T, cx: &mut TriggerContext);

    /// The watermark has passed the window's [timer](TriggerContext::set_timer). By default it fires.
    fn on_timer(&self, state: &mut Self::State, cx: &mut TriggerContext) {
        let _ = state;
        cx.fire();
    }
}

/// The window and the time of one call to a [`Trigger`].
#[derive(Debug)]
pub struct TriggerContext {
    pub(super) window: Range<Timestamp>,
    pub(super) ts: Timestamp,
    pub(super) timer: Option<Timestamp>,
    pub(super) fires: bool,
    pub(super) purges: bool,
}

impl TriggerContext {
    /// The window's start and end.
    pub fn window(&self) -> Range<Timestamp> {
        self.window.clone()
    }

    /// The time of the record or the timer.
    pub fn timestamp(&self) -> Timestamp {
        self.ts
    }

    /// Has the window emit its value so far, if it holds any record.
    pub fn fire(&mut self) {
        self.fires = true;
    }

    /// Fires, and then empties the window. Its later results cover only later records, and it has
    /// none at its end if it is empty then. No result is then final, so a job that asks for
    /// [those](crate::Stream::final_results) fails.
    pub fn fire_and_purge(&mut self) {
        (self.fires, self.purges) = (true, true);
    }

    /// Sets or moves the window's one timer, in event time. One that a timer sets must be later than
    /// that, or the job fails. It does not fire once the window has, or the input has ended.
    pub fn set_timer(&mut self, time: Timestamp) {
        self.timer = Some(time);
    }
}

pub struct NoTrigger;

impl<T> Trigger<T> for NoTrigger {
    type State = ();

    fn on_record(&self, (): &mut (), _: &T, _: &mut TriggerContext) {}
}
