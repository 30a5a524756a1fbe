//! Each key's state, and its one deadline on each clock.
//!
//! A deadline only ever moves earlier, so state that needs a later one does not touch it. Its owner
//! then finds nothing due, and sets it anew.

mod eviction;
mod loading;
mod snapshot;
mod tier;

use std::collections::BTreeSet;
use std::hash::Hash;

use highwater_time::{Timestamp, Watermark};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::budget::Account;
use crate::data::Key;
use crate::deadlines::Deadlines;
use crate::disk::{Keys, ListedRun, Storage};
use crate::sizer::Sizer;
use crate::table::{Hints, Indexed, Inline, LOOKAHEAD, View};
use crate::timer_wheel::TimerWheel;
use tier::{CLOCK, DIRTY, EVENT, Ending, STORED, Tier, USED};

/// What a store keeps for a key.
pub trait State: Serialize + DeserializeOwned + Send + 'static {}

impl<V: Serialize + DeserializeOwned + Send + 'static> State for V {}

/// So many replaced timers are never worth a sweep.
const SLACK: usize = 1024;

/// Keys are named by the numbers of their entries, which stay the same until they are removed.
pub struct Store<K: Key, V> {
    table: Indexed<Option<(K, Entry<V>)>>,
    /// Keys that have had no deadline, and so need no number. No key is in both tables.
    pub timeless: Inline<K, V>,
    /// The wheel cannot delete, so it also holds timers that were replaced.
    event: TimerWheel<u32>,
    /// The rest of the timers that were last taken from the wheel, and the earliest of them all.
    due: Vec<(Timestamp, u32)>,
    earliest_due: Timestamp,
    clock: BTreeSet<(Timestamp, u32)>,
    /// By number, as far as any key has had one.
    clock_deadlines: Vec<Option<Timestamp>>,
    /// The keys below this number have been visited since the input ended.
    visited: u32,
    rules: Rules<V>,
    /// Present once the state is too large for the memory, or to be saved whole.
    tier: Option<Box<Tier<K>>>,
    /// The runs and the number of keys of a snapshot that is complete.
    listed: Option<(Vec<ListedRun>, Keys)>,
    storage: Storage,
    account: Account,
    sizer: Sizer,
    recent: Option<K>,
    can_shrink: bool,
    is_short: bool,
    /// Since it became tiered, and those of them that had to load their key.
    pub lookups: u64,
    pub misses: u64,
}

/// What the store can tell from a key's state.
pub struct Rules<V> {
    /// Whether the key must be visited when the input ends.
    pub needs_end: fn(&V) -> bool,
    /// Its next deadline in event time, where that is quick to tell.
    pub next_deadline: fn(&V) -> Option<Timestamp>,
}

struct Entry<V> {
    /// Empty only while its key is being handled.
    state: Option<V>,
    /// The greatest time stands for none: every key is visited when the input ends.
    deadline: Timestamp,
}

impl<K: Key, V: State> Store<K, V> {
    pub fn new(storage: &Storage, rules: Rules<V>) -> Self {
        Self {
            table: Indexed::new(storage.hasher()),
            timeless: Inline::new(storage.hasher()),
            event: TimerWheel::new(),
            due: Vec::new(),
            earliest_due: Timestamp::MIN,
            clock: BTreeSet::new(),
            clock_deadlines: Vec::new(),
            visited: 0,
            rules,
            tier: None,
            listed: None,
            storage: storage.clone(),
            account: storage.account(),
            sizer: Sizer::default(),
            recent: None,
            can_shrink: false,
            is_short: false,
            lookups: 0,
            misses: 0,
        }
    }

    /// After a change of scale, those on disk are an estimate.
    pub fn keys(&self) -> usize {
        self.keys_in_memory() + self.tier.as_ref().map_or(0, |tier| tier.absent as usize)
    }

    pub fn keys_in_memory(&self) -> usize {
        self.table.len() + self.timeless.len()
    }

    pub fn is_mostly_timeless(&self) -> bool {
        self.timeless.len() >= self.table.len() && !self.is_tiered()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> {
        let timed = self.table.iter().map(|(key, entry)| (key, &entry.state));
        let timed = timed.filter_map(|(key, state)| Some((key, state.as_ref()?)));
        timed.chain(self.timeless.iter().map(|(key, state)| (key, state)))
    }

    /// As [`Indexed::locate`], for the keys that have numbers.
    #[inline(always)]
    pub fn locate<'a, R, Q: Hash + ?Sized + 'a>(
        &self,
        run: &'a [R],
        key: impl Fn(&'a R) -> &'a Q,
        hints: &mut Hints,
    ) {
        self.table.locate(run, key, hints);
    }

    #[inline(always)]
    pub fn prefetch_after(&self, hints: &Hints, index: usize) {
        self.table.prefetch_after(hints, index);
    }

    #[inline(always)]
    pub fn peek(&self, at: u32) -> Option<&V> {
        self.table.get(at)?.1.state.as_ref()
    }

    /// The state at `hint`, if that is the key's. Only for a store that is not tiered.
    #[inline(always)]
    pub fn hinted<Q: View<K> + ?Sized>(&mut self, hint: u32, key: &Q) -> Option<&mut V> {
        self.table.hinted(hint, key)?.1.state.as_mut()
    }

    /// The number of a key that has one. It needs no hashing if the hint is right.
    #[inline(always)]
    pub fn find<Q: View<K> + ?Sized>(&mut self, hint: u32, key: &Q) -> Result<u32, u64> {
        if self.table.hinted(hint, key).is_some() {
            return Ok(hint);
        }
        std::hint::cold_path();
        self.table.find(key)
    }

    /// The key's number, which it is given if need be. [`settle`](Self::settle) must follow.
    #[inline(always)]
    pub fn entry<Q: View<K> + ?Sized>(&mut self, hint: u32, key: &Q) -> u32 {
        self.find(hint, key).unwrap_or_else(|hash| self.add(hash, key))
    }

    #[inline(never)]
    fn add<Q: View<K> + ?Sized>(&mut self, hash: u64, key: &Q) -> u32 {
        if !self.timeless.is_empty()
            && let Some((key, state)) =
                self.timeless.place_of(key).and_then(|it| self.timeless.take_at(it))
        {
            return self.insert(key, Some(state));
        }
        self.add_entry(hash, key.to_owned(), None)
    }

    #[inline(always)]
    fn add_entry(&mut self, hash: u64, key: K, state: Option<V>) -> u32 {
        let at = self.table.insert(hash, key, Entry { state, deadline: Timestamp::MAX });
        if let Some(tier) = &mut self.tier {
            tier.marks.resize(self.table.end() as usize, 0);
            tier.marks[at as usize] = DIRTY | USED;
        }
        at
    }

    /// Comes before a key is removed from memory.
    #[cold]
    fn remove_from_disk(&mut self, at: u32) {
        if let Some((tier, (key, _))) = self.tier.as_mut().zip(self.table.get(at))
            && std::mem::take(&mut tier.marks[at as usize]) & STORED != 0
            && let Err(error) = tier.write::<V>(key, None, false)
        {
            tier.error = Some(error);
        }
    }

    /// Gives a number to a key that is in neither table.
    pub fn insert(&mut self, key: K, state: Option<V>) -> u32 {
        self.table.find(&key).unwrap_or_else(|hash| self.add_entry(hash, key, state))
    }

    #[inline(always)]
    pub fn get_mut(&mut self, at: u32) -> (&K, &mut Option<V>) {
        let (key, entry) =
            self.table.get_mut(at).expect("a number is used only until it is settled");
        (key, &mut entry.state)
    }

    /// Removes the key if it has no state. Otherwise it will be due no later than is `wanted`.
    #[inline(always)]
    pub fn settle(&mut self, at: u32, wanted: Deadlines) {
        let Some((_, entry)) = self.table.get_mut(at) else { return };
        if entry.state.is_none() {
            if self.is_tiered() {
                self.remove_from_disk(at);
            }
            self.table.remove(at);
            if !self.clock.is_empty() {
                self.set_clock(at, None);
            }
            return;
        }
        if let Some(time) = wanted.event.filter(|&time| time < entry.deadline) {
            entry.deadline = time;
            self.event.set(time, at);
        }
        if wanted.clock.is_some() {
            self.set_clock(at, wanted.clock);
        }
    }

    /// Moves the deadline earlier, or takes it away.
    #[inline(never)]
    fn set_clock(&mut self, at: u32, time: Option<Timestamp>) {
        self.clock_deadlines.resize(self.clock_deadlines.len().max(at as usize + 1), None);
        let deadline = &mut self.clock_deadlines[at as usize];
        if time.zip(*deadline).is_none_or(|(new, old)| new < old) {
            std::mem::replace(deadline, time)
                .into_iter()
                .for_each(|old| _ = self.clock.remove(&(old, at)));
            self.clock.extend(time.map(|time| (time, at)));
        }
    }

    /// Takes away the key's deadline in event time, if it is before `time`.
    #[inline]
    pub fn take_deadline_before(&mut self, at: u32, time: Timestamp) -> Option<Timestamp> {
        let deadline = &mut self.table.get_mut(at)?.1.deadline;
        (*deadline < time).then(|| std::mem::replace(deadline, Timestamp::MAX))
    }

    /// Takes away a deadline that the watermark has passed, and returns it with its key. Many are
    /// taken roughly in order. One that its state has outgrown is only moved to its `next_deadline`.
    #[inline(always)]
    pub fn next_due(
        &mut self,
        watermark: Watermark,
        next_deadline: impl Fn(&V) -> Option<Timestamp>,
    ) -> Option<(Timestamp, u32)> {
        loop {
            if self.due.is_empty() {
                self.earliest_due = self.event.earliest()?;
                self.event.take_passed(watermark, &mut self.due);
                self.due.iter().rev().take(LOOKAHEAD).for_each(|&(_, at)| self.table.prefetch(at));
            } else if let Some(ahead) = self.due.len().checked_sub(LOOKAHEAD) {
                self.table.prefetch(self.due[ahead].1);
            }
            let (time, at) = self.due.pop()?;
            if self.is_tiered() && self.deadlines_of(at).event == Some(time) {
                self.touch(at);
            }
            if let Some((_, entry)) = self.table.get_mut(at).filter(|(_, it)| it.deadline == time) {
                let next = entry.state.as_ref().and_then(&next_deadline);
                let next =
                    next.filter(|&next| !watermark.has_passed(next) && next < Timestamp::MAX);
                entry.deadline = next.unwrap_or(Timestamp::MAX);
                match next {
                    Some(next) => self.event.set(next, at),
                    None => return Some((time, at)),
                }
            }
        }
    }

    /// The state of a key that is likely to be due `turns` after the next.
    #[inline]
    pub fn upcoming(&self, turns: usize) -> Option<&V> {
        self.peek(self.due.iter().rev().nth(turns)?.1)
    }

    /// Takes away a deadline that the wall clock has reached, and returns its key.
    pub fn next_due_on_clock(&mut self, now: Timestamp) -> Option<u32> {
        let &(_, at) = self.clock.first().filter(|&&(time, _)| time <= now)?;
        self.touch(at);
        self.set_clock(at, None);
        Some(at)
    }

    /// Once the input has ended: each key in memory that needs a visit.
    pub fn next_left(&mut self) -> Option<u32> {
        let is_left = |&at: &u32| self.peek(at).is_some_and(self.rules.needs_end);
        let mut at = (self.visited..self.table.end()).find(is_left);
        self.visited = at.map_or(self.table.end(), |at| at + 1);
        while at.is_none() {
            let Ending::Scanning(_, left) = &mut self.tier.as_mut()?.ending else { return None };
            at = Some(left.pop()?).filter(|&at| self.table.get(at).is_some());
        }
        at.inspect(|&at| self.touch(at))
    }

    /// No key's deadlines are earlier.
    pub fn earliest(&self) -> Deadlines {
        let taken =
            Deadlines { event: (!self.due.is_empty()).then_some(self.earliest_due), clock: None };
        let clock = self.clock.first().map(|&(time, _)| time);
        let on_disk = self.tier.as_ref().map(|tier| Deadlines {
            event: tier.deadlines[EVENT].earliest(),
            clock: tier.deadlines[CLOCK].earliest(),
        });
        Deadlines { event: self.event.earliest().filter(|_| !self.table.is_empty()), clock }
            .and(taken)
            .and(on_disk.unwrap_or_default())
    }

    /// Drops the timers that were replaced, once they outnumber the keys.
    pub fn sweep(&mut self) {
        if self.event.len() > 2 * self.table.end() as usize + SLACK {
            self.rebuild_timers();
        }
    }

    fn rebuild_timers(&mut self) {
        (self.event, self.due) = (TimerWheel::new(), Vec::new());
        for at in 0..self.table.end() {
            self.deadlines_of(at).event.into_iter().for_each(|time| self.event.set(time, at));
        }
    }
}
