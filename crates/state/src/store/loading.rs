//! Brings keys back from disk, for a record or because they are due.

use std::borrow::Borrow;
use std::time::Duration;

use highwater_time::{BoxError, Timestamp, Watermark};

use super::tier::{CLOCK, DIRTY, DUE, EVENT, Ending, OWED, STORED, Tier, USED, Value};
use super::{State, Store};
use crate::data::Key;
use crate::deadlines::Deadlines;
use crate::disk::Entry;
use crate::hashing::{hash_of, order_of};
use crate::saving::take;
use crate::table::{NO_HINT, View};

/// How many due keys are loaded at a time.
const DUE_AT_ONCE: usize = 256;

impl<K: Key, V: State> Store<K, V> {
    /// Whether keys may be on disk. Each must then be [fetched](Self::fetch) before it is used.
    #[inline(always)]
    pub fn is_tiered(&self) -> bool {
        self.tier.is_some()
    }

    /// Has the key in memory, if it has state at all. `on_load` sees state that comes from disk.
    #[inline]
    pub fn fetch<Q: View<K> + ?Sized>(
        &mut self,
        hint: u32,
        key: &Q,
        on_load: &mut dyn FnMut(&mut V),
    ) -> Result<(), BoxError> {
        self.lookups += 1;
        match self.find(hint, key) {
            Ok(at) => self.touch(at),
            Err(hash) => {
                if let Some((key, value)) = self.read(hash, key)? {
                    self.admit(hash, key, value, on_load);
                }
            }
        }
        Ok(())
    }

    /// A key's state, wherever it is.
    pub fn look_up(
        &mut self,
        key: &K,
        on_load: &mut dyn FnMut(&mut V),
    ) -> Result<Option<&V>, BoxError> {
        if self.is_tiered() {
            self.fetch::<K>(NO_HINT, key, on_load)?;
        }
        Ok(match self.table.find(key) {
            Ok(at) => self.peek(at),
            Err(_) => self.timeless.find::<K>(NO_HINT, key).map(|(_, (_, state))| &*state),
        })
    }

    #[inline(never)]
    fn read<Q: View<K> + ?Sized>(
        &mut self,
        hash: u64,
        key: &Q,
    ) -> Result<Option<(K, Value<V>)>, BoxError> {
        let Some(tier) = self.tier.as_mut().filter(|tier| tier.may_have_absent) else {
            return Ok(None);
        };
        let (fields, mut own) = (self.storage.discarded_fields(), None);
        let value = tier.keys.get((order_of(hash), 0), |mut bytes| {
            let found: Q::Owned = take(&mut bytes, fields)?;
            let is_same = is_same::<Q>(&found, key);
            own = Some(found).filter(|_| is_same).or(own.take());
            Ok(is_same)
        })?;
        let value = value.map(|mut bytes| take(&mut bytes, fields)).transpose()?;
        Ok(own.zip(value))
    }

    fn admit(
        &mut self,
        hash: u64,
        key: K,
        value: Value<V>,
        on_load: &mut dyn FnMut(&mut V),
    ) -> u32 {
        let (event, clock, mut state) = value;
        on_load(&mut state);
        let at = self.add_entry(hash, key, Some(state));
        self.settle(at, Deadlines { event, clock });
        self.misses += 1;
        if let Some(tier) = &mut self.tier {
            tier.marks[at as usize] |= STORED;
            tier.absent = tier.absent.saturating_sub(1);
        }
        at
    }

    /// Comes before any change to a key's state or deadlines.
    #[inline(always)]
    pub(super) fn touch(&mut self, at: u32) {
        if let Some(tier) = &mut self.tier {
            let mark = &mut tier.marks[at as usize];
            let was = std::mem::replace(mark, *mark & STORED | DIRTY | USED);
            if was & OWED != 0 {
                self.write_owed(at);
            }
        }
    }

    /// How far to fire deadlines before more keys are loaded, so that all fire roughly in order.
    pub fn firing_limit(&self, watermark: Watermark) -> Watermark {
        let next = self.tier.as_ref().and_then(|tier| tier.deadlines[EVENT].earliest());
        let next = next.filter(|_| watermark < Watermark::END).map(just_after);
        next.map_or(watermark, |next| next.min(watermark))
    }

    /// Loads some keys whose deadline the watermark has passed. Returns how many it looked at.
    pub fn load_due(
        &mut self,
        watermark: Watermark,
        on_load: &mut dyn FnMut(&mut V),
    ) -> Result<usize, BoxError> {
        if watermark == Watermark::END { Ok(0) } else { self.load(EVENT, watermark, on_load) }
    }

    /// The same for the wall clock.
    pub fn load_due_on_clock(
        &mut self,
        now: Timestamp,
        on_load: &mut dyn FnMut(&mut V),
    ) -> Result<usize, BoxError> {
        self.load(CLOCK, just_after(now), on_load)
    }

    /// Once the input has ended and the keys in memory have had their visits: moves those out of the
    /// way, so that the disk has each key's latest state.
    pub fn begin_last_visits(&mut self, on_evict: &mut dyn FnMut(&V)) -> Result<(), BoxError> {
        if !self.tier.as_ref().is_some_and(|it| matches!(it.ending, Ending::NotYet)) {
            return Ok(());
        }
        // A checkpoint from before the end must still say that its keys need visits.
        while !self.write_snapshot()? {}
        let Some(tier) = &mut self.tier else { return Ok(()) };
        tier.ending = Ending::Done;
        if !(std::mem::take(&mut tier.needs_visits) && tier.may_have_absent) {
            return Ok(());
        }
        for at in 0..self.table.end() {
            self.peek(at).is_some().then(|| self.evict_key(at, on_evict)).transpose()?;
        }
        if let Some(tier) = &mut self.tier {
            tier.ending = Ending::Scanning(tier.keys.scan()?, Vec::new());
            tier.forgets = !self.storage.has_checkpoints();
        }
        Ok(())
    }

    /// Loads some of the keys that are [left](Self::next_left). Returns how many it looked at.
    pub fn load_left(&mut self, on_load: &mut dyn FnMut(&mut V)) -> Result<usize, BoxError> {
        let Some(tier) = &mut self.tier else { return Ok(0) };
        let (mut count, ending) = (0, std::mem::replace(&mut tier.ending, Ending::Done));
        if let Ending::Scanning(mut scan, mut left) = ending {
            while count < DUE_AT_ONCE
                && let Some(Entry { place, mut key, value }) = scan.next_entry()?
            {
                count += 1;
                let (Some(mut value), fields) = (value, self.storage.discarded_fields()) else {
                    continue;
                };
                let (key, value) = (take(&mut key, fields)?, take::<Value<V>>(&mut value, fields)?);
                if (self.rules.needs_end)(&value.2) {
                    left.push(self.admit(hash_of(place.0), key, value, on_load));
                }
            }
            self.lookups += count as u64;
            if let Some(tier) = self.tier.as_mut().filter(|_| count > 0) {
                tier.ending = Ending::Scanning(scan, left);
            }
        }
        if let Some(tier) = self.tier.as_mut().filter(|_| count == 0) {
            tier.deadlines = Tier::no_deadlines(&self.storage);
        }
        Ok(count)
    }

    fn load(
        &mut self,
        kind: usize,
        up_to: Watermark,
        on_load: &mut dyn FnMut(&mut V),
    ) -> Result<usize, BoxError> {
        let (Some(tier), mut due) = (&mut self.tier, Vec::new()) else { return Ok(0) };
        let count = tier.deadlines[kind].release(up_to, DUE_AT_ONCE, &mut due)?;
        for (time, key) in due {
            // A key that is due later has a later deadline on disk too.
            let is_due =
                |own: Deadlines| [own.event, own.clock][kind].is_some_and(|own| own <= time);
            let at = match self.table.find(&key) {
                Ok(at) => Some(at).filter(|&at| is_due(self.deadlines_of(at))),
                Err(hash) => match self.read(hash, &key)? {
                    Some((key, value)) if is_due(Deadlines { event: value.0, clock: value.1 }) => {
                        Some(self.admit(hash, key, value, on_load))
                    }
                    _ => None,
                },
            };
            // Its deadline on disk is used up, so it must be written again.
            at.into_iter().for_each(|at| self.touch(at));
            if let Some((at, tier)) = at.zip(self.tier.as_mut()) {
                tier.marks[at as usize] |= DUE;
            }
        }
        self.lookups += count as u64;
        Ok(count)
    }
}

fn is_same<Q: ToOwned + Eq + ?Sized>(held: &Q::Owned, key: &Q) -> bool {
    held.borrow() == key
}

fn just_after(time: Timestamp) -> Watermark {
    Watermark::at(time.saturating_add(Duration::from_nanos(1)))
}
