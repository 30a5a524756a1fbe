//! Runs a keyed operator: it finds each record's state, and calls the operator when a key is due.
//!
//! In event-time order, records wait until the watermark has passed them. Before a record at `t`,
//! its key's deadlines below `t` fire, and the operator sees the watermark `t`. Otherwise a timer
//! that it sets could fire ahead of records that still wait. The other keys' deadlines come last.

mod deadlines;
mod records;
mod saving;
mod timeless;

use std::any::Any;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{
    Answer, AnswerTypes, Batch, Build, Operator, Output, Partials, StateStats, Switch,
};
use highwater_state::plumbing::{
    AnyItems, Deadlines, Inline, Listing, Rules, StateReader, StateWriter, Storage, Store, Waiting,
    wait_for,
};
use highwater_state::{Data, Key};
use highwater_time::{BoxError, Clock, Timestamp, Watermark};

use super::origin::Seat;
use super::saved::Records;
use super::{KeySelector, KeyedOperator, Origins, Time, reject_behind};
use crate::aggregate::places;
use deadlines::Due;

/// Bounds a turn in which nothing is emitted.
const CALLS_PER_TURN: usize = 4096;
/// Bounds how long a jump of the wall clock goes unnoticed.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);

pub(super) struct KeyedStage<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> {
    selector: Arc<S>,
    operator: O,
    store: Store<S::Key, O::State>,
    is_ordered: bool,
    is_queryable: bool,
    origins: Origins<T, S, O::State>,
    /// Present while there are seeds to take.
    seat: Option<Seat>,
    is_new: bool,
    waiting: Waiting<AnyItems<S::Routed, u8>>,
    storage: Storage,
    /// What is left of the records that were last released.
    released: Batch<S::Routed>,
    /// Its floor is the last watermark sent on.
    time: Time,
    clock: Clock,
    /// The key that has something due, which comes before all else.
    firing: Option<Firing>,
    fuel: usize,
    is_in_round: bool,
    /// In event-time order, time runs up to here before the input ends, so that the last timers do
    /// not depend on which watermarks happened to come.
    highest: Timestamp,
    is_ending: bool,
    may_be_timeless: bool,
    look_ahead: Switch,
    records: PhantomData<fn(T)>,
}

struct Firing {
    at: u32,
    wanted: Deadlines,
    time: Time,
    /// The key's own watermark moves up to here, from one deadline to the next.
    limit: Watermark,
}

fn just_after(time: Timestamp) -> Timestamp {
    time.saturating_add(Duration::from_nanos(1))
}

#[inline(never)]
fn fit<K: Key, T, O: KeyedOperator<K, T>>(
    store: &mut Store<K, O::State>,
    operator: &mut O,
) -> Result<(), BoxError> {
    let pages = operator.pages().filter(|_| store.is_tiered());
    let reserved = pages.map(|it| it.tend(store.buffer_size(), store.is_short_of_memory()));
    store.fit(reserved.transpose()?.unwrap_or(0), &mut |state| operator.evicted(state))
}

type Out<T, S, O> = Output<<O as KeyedOperator<<S as KeySelector<T>>::Key, T>>::Out, T>;

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> KeyedStage<T, S, O> {
    pub fn new(
        selector: Arc<S>,
        operator: O,
        (is_ordered, is_queryable): (bool, bool),
        origins: Origins<T, S, O::State>,
        build: &Build<'_>,
    ) -> Self {
        let (shortcuts, start) = (build.settings.shortcuts, Timestamp::MIN);
        let is_compact = Inline::<S::Key, O::State>::IS_COMPACT;
        let storage = build.storage();
        let records = Records(Arc::clone(&selector), storage.hasher(), PhantomData);
        Self {
            selector,
            operator,
            store: Store::new(
                &storage,
                Rules { needs_end: O::needs_end, next_deadline: O::next_deadline },
            ),
            is_ordered,
            is_queryable,
            seat: origins.seeds.is_some().then(|| Seat::new(build)),
            is_new: false,
            origins,
            waiting: Waiting::new(Box::new(records), &storage),
            storage,
            released: Vec::new(),
            time: Time {
                watermark: Watermark::at(start),
                floor: start,
                deadline: start,
                now: build.clock.now(),
            },
            clock: build.clock.clone(),
            firing: None,
            fuel: 0,
            is_in_round: false,
            highest: start,
            is_ending: false,
            may_be_timeless: O::MAY_BE_TIMELESS
                && !is_ordered
                && shortcuts.flat_state.is_on(is_compact),
            look_ahead: shortcuts.look_ahead,
            records: PhantomData,
        }
    }

    /// Keeps the state within the budget. No key may be firing.
    #[inline]
    fn fit(&mut self) -> Result<(), BoxError> {
        if self.store.needs_fitting() { fit(&mut self.store, &mut self.operator) } else { Ok(()) }
    }
}

impl<T: Data, S: KeySelector<T>, O: KeyedOperator<S::Key, T>> Operator for KeyedStage<T, S, O> {
    type In = S::Routed;
    type Out = O::Out;
    type Late = T;

    fn marks_partial(&self) -> bool {
        O::MARKS_PARTIAL
    }

    fn process(
        &mut self,
        input: &mut Batch<S::Routed>,
        out: &mut Out<T, S, O>,
    ) -> Result<(), BoxError> {
        let watermark = self.time.watermark;
        (self.time.now, self.fuel) = (self.clock.now(), CALLS_PER_TURN);
        self.store.sweep();
        if self.operator.is_strict() {
            reject_behind(watermark, input, S::into_record, out);
        }
        if self.is_ordered {
            self.waiting.hold_on_time(input, watermark);
        }
        self.on_any_records(input, false, out)
    }

    fn absorb(&mut self, partials: Partials) -> Result<(), BoxError> {
        self.operator.absorb(partials, &mut self.store).and_then(|()| self.fit())
    }

    fn advance(&mut self, watermark: Watermark) {
        let last = Watermark::at(self.highest);
        self.is_ending =
            self.is_ordered && watermark == Watermark::END && self.time.watermark < last;
        self.time.watermark = if self.is_ending { last } else { watermark };
        self.operator.advance(self.time.watermark);
    }

    fn ends_after(&mut self, highest: Timestamp) {
        self.highest = self.highest.max(highest);
    }

    fn resume(&mut self, out: &mut Out<T, S, O>) -> Result<bool, BoxError> {
        if self.is_starting() {
            return self.seed().map(|()| false);
        }
        if !mem::replace(&mut self.is_in_round, true) {
            self.time.now = self.clock.now();
        }
        self.fuel = CALLS_PER_TURN;
        while self.fire(out)? && out.room() > 0 && self.fuel > 0 {
            self.fit()?;
            if self.release(out)? || !self.fire_passed(out)? {
                continue;
            }
            self.firing = self.next_firing();
            if self.firing.is_none() && !(self.store.is_tiered() && self.load(Due::Others)?) {
                self.time.floor =
                    self.time.floor.max(self.time.watermark.timestamp().unwrap_or(Timestamp::MIN));
                if !self.is_ending {
                    self.is_in_round = false;
                    if self.is_ordered || self.waiting.account.bytes > 0 {
                        self.waiting.fit()?;
                    }
                    return Ok(true);
                }
                self.advance(Watermark::END);
            }
        }
        self.store.count(CALLS_PER_TURN - self.fuel);
        Ok(false)
    }

    fn has_emitted_to(&self) -> Option<Timestamp> {
        let waiting = self.released.first().map(|&(ts, _)| ts).or(self.waiting.earliest());
        let earliest = waiting.into_iter().chain(self.store.earliest().event).min();
        earliest.filter(|_| O::EMITS_AT_DEADLINES && self.firing.is_none())
    }

    fn descriptor(&self) -> Option<String> {
        Some(self.operator.descriptor())
    }

    fn accepts(&self, saved: &str) -> bool {
        places(saved, &self.operator.descriptor()).is_some()
            || self.origins.migrations.iter().any(|(old, _)| old == saved)
    }

    fn start_empty(&mut self) {
        self.is_new = true;
    }

    fn is_starting(&self) -> bool {
        self.seat.is_some() && self.is_new
    }

    fn answer_types(&self) -> Option<AnswerTypes> {
        O::view_types().filter(|_| self.is_queryable)
    }

    fn answer(&mut self, key: &dyn Any) -> Result<Answer, BoxError> {
        let (Some(key), now) = (key.downcast_ref(), self.time.now) else { return Ok(None) };
        let state = self.store.look_up(key, &mut |state| _ = self.operator.restored(state, now))?;
        let answer = state.map_or(Ok(None), |state| self.operator.view(key, state));
        // The key may have come from disk.
        self.store.count(1);
        if self.firing.is_none() { self.fit().and(answer) } else { answer }
    }

    fn mark_partial(&self, results: &mut Batch<O::Out>, until: Timestamp) -> Timestamp {
        self.operator.mark_partial(results, until)
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<Option<Listing>, BoxError> {
        self.save_all(state)
    }

    fn restore(&mut self, from: &StateReader<'_>) -> Result<(), BoxError> {
        self.restore_all(from)
    }

    fn complete(&mut self, listing: &mut Listing) -> Result<bool, BoxError> {
        self.store.list(listing)
    }

    fn had_sent(&mut self, watermark: Timestamp) {
        self.time.floor = watermark;
    }

    fn state_stats(&self) -> StateStats {
        let watermark = self.time.watermark;
        let wait = |time: Option<Timestamp>| wait_for(time?, watermark);
        let usual = StateStats {
            waits_for: wait(self.store.earliest().event),
            keys: self.store.keys(),
            ..StateStats::default()
        };
        let own = self.operator.state_stats(usual, watermark);
        // The operator knows only of the keys in memory.
        let has_absent = self.store.keys() > self.store.keys_in_memory();
        let waits_for = own.waits_for.or(usual.waits_for.filter(|_| has_absent));
        let pages = self.operator.pages().map_or(0, |pages| pages.disk_bytes());
        StateStats {
            waits_for: waits_for.into_iter().chain(wait(self.waiting.earliest())).min(),
            waiting_records: self.waiting.len() + self.released.len(),
            memory_bytes: self.store.memory() + self.waiting.account.bytes,
            disk_bytes: self.store.disk_bytes() + self.waiting.disk_bytes() + pages,
            lookups: self.store.lookups,
            misses: self.store.misses,
            disk_wait: self.storage.waited(),
            ..own
        }
    }

    fn due_in(&self, clock: &Clock) -> Option<Duration> {
        if self.store.is_over()
            || self.is_starting()
            || self.waiting.account.is_over()
            || !self.is_ordered && !self.waiting.is_empty()
        {
            return Some(Duration::ZERO);
        }
        let next = self.store.earliest().clock.filter(|_| !self.time.has_ended())?;
        let wait = next.saturating_duration_since(clock.now());
        Some(if clock.is_virtual() { wait } else { wait.min(LONGEST_SLEEP) })
    }
}
