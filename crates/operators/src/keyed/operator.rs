//! What a keyed operator is: a function of one key's state, for records and for deadlines.

use highwater_core::plumbing::{Answer, AnswerTypes, Batch, Output, Partials, StateStats};
use highwater_state::Key;
use highwater_state::plumbing::{Deadlines, Pages, Store};
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// The logic of an operator for keys `K` and records `T`. The stage around it keeps the state of all
/// keys, their deadlines, the order of records and the checkpoints.
///
/// A key's state starts as `None`, and the key is forgotten when a call leaves it so.
pub trait KeyedOperator<K, T>: Send + Sized + 'static {
    /// Its stored form can never change.
    type State: Serialize + DeserializeOwned + Send + 'static;
    type Out: Send + 'static;

    /// Whether any state [is plain](Self::is_plain).
    const MAY_BE_TIMELESS: bool = false;
    /// Whether one record can have many results.
    const FANS_OUT: bool = true;
    /// Whether no result of [`on_due`](Self::on_due) is earlier than its deadline.
    const EMITS_AT_DEADLINES: bool = false;
    /// Whether it needs to [mark](Self::mark_partial) the results that lack records.
    const MARKS_PARTIAL: bool = false;

    /// Its kind, and the settings that its state depends on, in words that can never change.
    fn descriptor(&self) -> String;

    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError>;

    /// Whether it has no deadline, needs no visit at the end, and can take the next two calls.
    fn is_plain(_: &Self::State) -> bool {
        false
    }

    /// A faster `on_record`. It returns whether the state is still plain.
    fn on_plain_record(
        &self,
        _: &mut Self::State,
        _: Timestamp,
        _: T,
        _: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<bool, BoxError> {
        unreachable!("no state is plain")
    }

    /// Follows that call if the state is not, and returns its deadlines.
    fn after_plain_record(
        &mut self,
        _: &mut Option<Self::State>,
        _: Timestamp,
        _: &Time,
    ) -> Result<Deadlines, BoxError> {
        unreachable!("no state is plain")
    }

    /// Whether [`add_quickly`](Self::add_quickly) ever does.
    const ADDS_QUICKLY: bool = false;

    /// Does what `on_record` would, if that only changes the state. Returns whether it did.
    #[inline(always)]
    fn add_quickly(&self, _: &mut Self::State, _: Timestamp, _: &T, _: Watermark) -> bool {
        false
    }

    /// The watermark has passed the key's deadline, which is gone now. It must ask for the next.
    /// It may be called when nothing is due, and is called for each key when the input ends.
    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError>;

    /// The same for a deadline on the wall clock.
    fn on_clock(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Context<'_, K, T, Self::Out>,
    ) -> Result<(), BoxError> {
        self.on_due(state, cx)
    }

    /// Sees each state that comes from a checkpoint or from disk, and returns its deadlines. By
    /// default it is due at once.
    fn restored(&mut self, _: &mut Self::State, _now: Timestamp) -> Deadlines {
        Deadlines { event: Some(Timestamp::MIN), clock: None }
    }

    /// Sees each state that leaves memory for the disk.
    fn evicted(&mut self, _: &Self::State) {}

    /// Whether [`on_due`](Self::on_due) has anything to do for it when the input ends. It must not
    /// after that call.
    fn needs_end(_: &Self::State) -> bool {
        true
    }

    /// The state's next deadline in event time, where that is quick to tell. It spares a call that
    /// would only ask for it.
    #[inline(always)]
    fn next_deadline(_: &Self::State) -> Option<Timestamp> {
        None
    }

    /// What its deadlines depend on, beyond the state and the descriptor.
    fn deadline_settings(&self) -> String {
        String::new()
    }

    /// Where its lists and maps keep their pages.
    fn pages(&self) -> Option<&Pages> {
        None
    }

    /// A key and its state as they are stored. A state that is a tuple may spread its fields here.
    fn entry<'a>(key: &'a K, state: &'a Self::State) -> impl Serialize
    where
        K: Serialize,
    {
        (key, state)
    }

    /// Present if queries can [view](Self::view) its state.
    fn view_types() -> Option<AnswerTypes> {
        None
    }

    fn view(&self, _: &K, _: &Self::State) -> Result<Answer, BoxError> {
        Ok(None)
    }

    /// Whether records behind the watermark are late without reaching it.
    fn is_strict(&self) -> bool {
        false
    }

    /// The watermark has risen.
    fn advance(&mut self, _: Watermark) {}

    /// Corrects what snapshots say. The `usual` is the keys, and a wait for the earliest deadline.
    fn state_stats(&self, usual: StateStats, _: Watermark) -> StateStats {
        usual
    }

    /// Whether [`prefetch`](Self::prefetch) pays before the next records.
    fn prefetches(&mut self, _records: usize) -> bool {
        false
    }

    /// Whether it pays before deadlines.
    fn prefetches_when_due(&self) -> bool {
        false
    }

    /// Starts loading what a state points to. It is `soon` for the second call before a deadline.
    #[inline]
    fn prefetch(_: &Self::State, _soon: bool) {}

    /// Takes what was aggregated before the exchange.
    fn absorb(&mut self, _: Partials, _: &mut Store<K, Self::State>) -> Result<(), BoxError>
    where
        K: Key,
    {
        unreachable!("only an operator that has set a combiner gets shares")
    }

    /// Its input lacks records up to `until`. Returns how far in time that affects its results.
    fn mark_partial(&self, _: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        until
    }
}

/// What one call can see and do.
pub struct Context<'a, K, T, O> {
    pub key: &'a K,
    pub out: &'a mut Output<O, T>,
    pub time: &'a Time,
    pub(crate) wanted: Deadlines,
}

/// How time stands for one call.
#[derive(Clone, Copy)]
pub struct Time {
    /// In event-time order, this is no further than the record or the deadline.
    pub watermark: Watermark,
    /// A result that is stamped earlier could be behind the watermark that has been sent on.
    pub floor: Timestamp,
    /// The one that has passed, in `on_due`.
    pub deadline: Timestamp,
    /// The wall clock. It stands still during a round of deadlines, so that the round ends.
    pub now: Timestamp,
}

impl<K, T, O> Context<'_, K, T, O> {
    /// Has `on_due` called once the watermark has passed `time`, or sooner.
    #[inline]
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wanted = self.wanted.and(Deadlines { event: Some(time), clock: None });
    }

    /// Has `on_clock` called once the wall clock has reached `time`, or sooner.
    #[inline]
    pub fn wake_on_clock(&mut self, time: Timestamp) {
        self.wanted = self.wanted.and(Deadlines { event: None, clock: Some(time) });
    }

    /// Runs a rare path with a context of its own, so that the usual one can stay in registers.
    #[inline(always)]
    pub(crate) fn apart(
        &mut self,
        call: impl FnOnce(&mut Context<'_, K, T, O>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut own =
            Context { key: self.key, out: self.out, time: self.time, wanted: self.wanted };
        call(&mut own).map(|()| self.wanted = own.wanted)
    }

    #[inline]
    pub fn has_passed(&self, time: Timestamp) -> bool {
        self.time.watermark.has_passed(time)
    }
}

impl Time {
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.watermark == Watermark::END
    }
}

/// Takes the records that are behind the watermark out of `input`, as late.
pub(crate) fn reject_behind<R, T, O>(
    watermark: Watermark,
    input: &mut Batch<R>,
    into_record: impl Fn(R) -> T,
    out: &mut Output<O, T>,
) {
    let behind = input.extract_if(.., |(ts, _)| watermark.has_passed(*ts));
    behind.for_each(|(ts, routed)| out.late(ts, into_record(routed)));
}
