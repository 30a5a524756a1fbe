//! What a user writes to process keyed records.

use std::marker::PhantomData;
use std::time::Duration;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::ProcessContext;

/// A function over records of type `T` with keys of type `K`, which has state and timers for each
/// key. Run it with [`process_with`](crate::KeyedStream::process_with).
///
/// A key's state starts as `None`. Set it back to `None` to clear it: a key with no state and no
/// timers holds no memory. An error stops the job.
///
/// ```
/// use std::time::Duration;
///
/// use highwater::{BoxError, Process, ProcessContext, Timer};
///
/// /// Says how many records a key had, once it has had none for a minute.
/// struct Quiet;
///
/// impl<T> Process<u32, T> for Quiet {
///     type State = u64;
///     type Out = (u32, u64);
///
///     fn on_record(
///         &self,
///         _: T,
///         count: &mut Option<u64>,
///         cx: &mut ProcessContext<'_, u32, Self::Out>,
///     ) -> Result<(), BoxError> {
///         *count.get_or_insert(0) += 1;
///         cx.delete_all_timers();
///         cx.set_timer(Timer::EventTime(cx.timestamp()?.saturating_add(Duration::from_secs(60))));
///         Ok(())
///     }
///
///     fn on_timer(
///         &self,
///         _: Timer,
///         count: &mut Option<u64>,
///         cx: &mut ProcessContext<'_, u32, Self::Out>,
///     ) -> Result<(), BoxError> {
///         cx.emit((*cx.key(), count.take().unwrap_or(0)));
///         Ok(())
///     }
/// }
/// ```
pub trait Process<K, T>: Send + Sync + 'static {
    /// What is remembered for each key.
    type State: Data;
    /// The results.
    type Out: Send + 'static;

    /// Handles a record, even one that is behind the watermark.
    fn on_record(
        &self,
        record: T,
        state: &mut Option<Self::State>,
        cx: &mut ProcessContext<'_, K, Self::Out>,
    ) -> Result<(), BoxError>;

    /// Handles one of the key's timers. Without this method, a timer that fires is an error.
    fn on_timer(
        &self,
        timer: Timer,
        state: &mut Option<Self::State>,
        cx: &mut ProcessContext<'_, K, Self::Out>,
    ) -> Result<(), BoxError> {
        let _ = (state, cx);
        Err(format!(
            "a timer for {} fired, but nothing handles it; implement `Process` with `on_timer`, \
             and run it with `process_with`",
            timer.time()
        )
        .into())
    }

    /// How long state outlasts its key's latest record; by default, for ever. It is asked once.
    fn time_to_live(&self) -> Option<TimeToLive> {
        None
    }
}

/// A moment at which [`Process::on_timer`] is called for a key.
///
/// A key's timers of one kind fire in time order. One that is already due when it is set fires
/// before the key's next record.
///
/// When the input ends, each key's event-time timers fire, and then its processing-time timers,
/// without waiting. So that timers which set themselves again come to an end, these are ignored
/// from then on: an event-time timer later than all the key's records and timers, and any timer
/// set by a processing-time timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Timer {
    /// Fires when the watermark is above this time. Its results carry this time, or the last
    /// watermark sent on if that is later. On a stream without timestamps or watermarks, setting
    /// one stops the job with an error.
    EventTime(Timestamp),
    /// Fires when the wall clock reaches this time. Its results carry the timestamp of the call
    /// that set it, or the last watermark sent on if that is later.
    ProcessingTime(Timestamp),
}

impl Timer {
    /// The time it is set for.
    pub fn time(self) -> Timestamp {
        let (Self::EventTime(time) | Self::ProcessingTime(time)) = self;
        time
    }
}

/// How long a key's state outlasts its latest record.
///
/// Expiry clears the state and leaves timers alone. A timer does not prolong state; state that a
/// timer creates counts from that timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeToLive {
    /// State is gone once the watermark, or a record or event-time timer of its key, is more than
    /// this past the key's highest timestamp.
    EventTime(Duration),
    /// State is gone once this much has passed on the wall clock.
    ProcessingTime(Duration),
}

/// A closure as a [`Process`].
pub(super) struct FromFn<F, V, O> {
    pub f: F,
    pub time_to_live: Option<TimeToLive>,
    pub types: PhantomData<fn(V) -> O>,
}

impl<K, T, V: Data, O: Send + 'static, F> Process<K, T> for FromFn<F, V, O>
where
    F: Fn(T, &mut Option<V>, &mut ProcessContext<'_, K, O>) -> Result<(), BoxError>,
    F: Send + Sync + 'static,
{
    type State = V;
    type Out = O;

    #[inline]
    fn on_record(
        &self,
        record: T,
        state: &mut Option<V>,
        cx: &mut ProcessContext<'_, K, O>,
    ) -> Result<(), BoxError> {
        (self.f)(record, state, cx)
    }

    fn time_to_live(&self) -> Option<TimeToLive> {
        self.time_to_live
    }
}
