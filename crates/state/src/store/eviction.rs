//! Keeps a store within its allowance, by moving the keys that were not used lately to disk.

use highwater_time::{BoxError, Timestamp};

use super::tier::{DIRTY, DUE, Ending, STORED, Tier, USED};
use super::{Entry, State, Store};
use crate::data::Key;
use crate::deadlines::Deadlines;
use crate::deep_size::heap_size;
use crate::table::Inline;

/// Bounds the pause of one turn. A turn adds fewer keys than this.
const EVICTED_AT_ONCE: usize = 8192;
const SEEN_AT_ONCE: usize = 64 * EVICTED_AT_ONCE;

impl<K: Key, V: State> Store<K, V> {
    /// An entry, with its place in the index and its mark.
    const ENTRY: usize = size_of::<Option<(K, Entry<V>)>>() + 14;

    /// Notes records or deadlines that may have added state.
    #[inline]
    pub fn count(&mut self, calls: usize) {
        self.sizer.count(calls);
    }

    #[inline]
    pub fn needs_fitting(&self) -> bool {
        self.is_tiered() || self.has_grown() || self.is_over()
    }

    /// Whether enough calls have been [counted](Self::count) to measure it again.
    #[inline]
    pub fn has_grown(&self) -> bool {
        self.sizer.is_due(Self::ENTRY, self.account.allowance())
    }

    pub fn ensure_tier(&mut self) -> Result<(), BoxError> {
        if self.is_tiered() { Ok(()) } else { self.start_tier(&mut |_| {}) }
    }

    /// Whether it should be [fitted](Self::fit) even without input.
    #[inline]
    pub fn is_over(&self) -> bool {
        self.account.is_over() && self.can_shrink
    }

    /// The key is likely to be one that grows, if any does.
    pub fn note_recent(&mut self, key: K) {
        self.recent = Some(key);
    }

    fn measure(&mut self) {
        let (table, timeless, end) = (&self.table, &self.timeless, self.table.end() as usize);
        let recent = self.recent.take().and_then(|key| {
            table.find(&key).ok().or_else(|| Some(timeless.place_of(&key)? + end as u32))
        });
        // The numbers after the table's stand for the places of the timeless keys.
        self.sizer.sample(end + timeless.places(), recent, |at| {
            let (key, state) = match at.checked_sub(end as u32) {
                None => {
                    table.get(at).and_then(|(key, entry)| Some((key, entry.state.as_ref()?)))?
                }
                Some(place) => timeless.get(place).map(|(key, state)| (key, state))?,
            };
            Some(heap_size(key) + heap_size(state))
        });
    }

    /// What a key takes beside its entry.
    fn beside_entry(&self) -> usize {
        let deadlines = 24 * self.event.len() + 56 * self.clock.len();
        self.sizer.mean() + deadlines.checked_div(self.table.len()).unwrap_or(0).min(128)
    }

    /// The entries in memory.
    pub fn memory(&self) -> usize {
        let heavy: usize = self.sizer.heavy().map(|(_, size)| size).sum();
        let tables = self.table.end() as usize * Self::ENTRY + self.timeless.memory();
        tables + self.keys_in_memory() * self.beside_entry() + heavy
    }

    /// Whether it has ever been over its allowance.
    pub fn is_short_of_memory(&self) -> bool {
        self.is_short
    }

    /// How much each of the buffers on the way to disk may hold.
    pub fn buffer_size(&self) -> usize {
        (self.account.allowance() / 16).min(64 << 20)
    }

    /// Evicts keys if it is over its allowance, of which `reserved` is used elsewhere. It must be
    /// called only while no key's number is in use.
    pub fn fit(&mut self, reserved: usize, on_evict: &mut dyn FnMut(&V)) -> Result<(), BoxError> {
        if self
            .tier
            .as_ref()
            .is_some_and(|it| matches!(&it.ending, Ending::Scanning(_, left) if !left.is_empty()))
        {
            // The scan would not come back to a key that went now.
            return Ok(());
        }
        let allowance = self.account.allowance();
        if self.has_grown() {
            self.measure();
        }
        let room = allowance.saturating_sub(reserved + self.tend()?);
        // A table that is about to double needs room for both sizes.
        let mut memory = self.memory() + self.timeless.growth();
        if memory > room && self.table.end() as usize > self.table.len() + self.table.len() / 8 {
            self.compact()?;
            memory = self.memory() + self.timeless.growth();
        }
        if !self.is_tiered() && self.keys() > 0 && (memory > room || self.storage.is_large(memory))
        {
            self.start_tier(on_evict)?;
        }
        if memory > room / 4 {
            self.table.reserve(room / (Self::ENTRY + self.beside_entry()) + 2 * EVICTED_AT_ONCE);
        }
        self.can_shrink = self.keys_in_memory() > 0;
        if memory > room && self.is_tiered() {
            self.is_short = true;
            self.can_shrink = self.evict(room, on_evict)?;
        }
        self.account.report(allowance - room + self.memory());
        Ok(())
    }

    /// Lets the disk's side catch up, and returns the memory that it needs.
    fn tend(&mut self) -> Result<usize, BoxError> {
        let (size, most_deadlines) = (self.buffer_size(), self.most_deadlines());
        let keys = self.keys() as u64;
        let Some(tier) = &mut self.tier else { return Ok(0) };
        tier.error.take().map_or(Ok(()), Err)?;
        // While the last scan empties it, a merge would only copy what is about to go.
        let is_scanning = matches!(tier.ending, Ending::Scanning(..));
        tier.keys.tend(size, if is_scanning { u64::MAX / 4 } else { keys })?;
        let mut memory = tier.keys.memory();
        for buffer in &mut tier.deadlines {
            buffer.disk.tend()?;
            if buffer.in_memory() > most_deadlines {
                buffer.spill()?;
            }
            memory += if buffer.is_empty() { 0 } else { size };
        }
        Ok(memory)
    }

    pub(super) fn most_deadlines(&self) -> usize {
        self.buffer_size() / (3 * size_of::<K>() + 128)
    }

    pub(super) fn start_tier(&mut self, on_evict: &mut dyn FnMut(&V)) -> Result<(), BoxError> {
        let size = self.buffer_size();
        let tier = self.tier.insert(Box::new(Tier::new(&self.storage, self.table.end())));
        tier.keys.tend(size, u64::MAX / 4)?;
        // They have no numbers to keep marks by, and come back as they are used.
        let timeless = std::mem::replace(&mut self.timeless, Inline::new(self.storage.hasher()));
        for (key, state) in timeless.into_entries() {
            tier.write(&key, Some((Deadlines::default(), false, &state)), false)?;
            (tier.absent, tier.may_have_absent) = (tier.absent + 1, true);
            on_evict(&state);
        }
        self.sizer.forget_from(self.table.end());
        Ok(())
    }

    /// Second chance: a key goes when the hand finds it unused since it last came by. Returns
    /// whether another call could do more.
    fn evict(&mut self, room: usize, on_evict: &mut dyn FnMut(&V)) -> Result<bool, BoxError> {
        // A key that fills most of the room must be in memory for each of its records anyway.
        let pinned = self.sizer.heavy().max_by_key(|it| it.1).filter(|it| it.1 > room / 2);
        let heavy: usize = self.sizer.heavy().map(|(_, size)| size).sum();
        let left = room.saturating_sub(heavy).max(room / 4);
        let fitting = left / (Self::ENTRY + self.beside_entry()) + usize::from(pinned.is_some());
        let mut excess = self.table.len().saturating_sub(fitting).min(EVICTED_AT_ONCE);
        let mut heavy_excess = (heavy - pinned.map_or(0, |it| it.1)).saturating_sub(room / 2);
        if excess + heavy_excess > 0 {
            while !self.write_snapshot()? {}
        }
        let (end, mut has_progressed) = (self.table.end(), false);
        for _ in 0..(end as usize).min(SEEN_AT_ONCE) {
            let Some(tier) = self.tier.as_mut().filter(|_| excess + heavy_excess > 0) else {
                break;
            };
            let at = if tier.hand < end { tier.hand } else { 0 };
            tier.hand = at + 1;
            let mark = &mut tier.marks[at as usize];
            if *mark & DUE != 0
                || pinned.is_some_and(|it| it.0 == at)
                || self.table.get(at).is_none()
            {
                continue;
            }
            has_progressed = true;
            if *mark & USED != 0 {
                *mark &= !USED;
                continue;
            }
            let size = self.sizer.heavy_size(at);
            if excess > 0 || size > 0 {
                self.evict_key(at, on_evict)?;
                (excess, heavy_excess) =
                    (excess.saturating_sub(1), heavy_excess.saturating_sub(size));
            }
        }
        Ok(has_progressed)
    }

    pub(super) fn evict_key(
        &mut self,
        at: u32,
        on_evict: &mut dyn FnMut(&V),
    ) -> Result<(), BoxError> {
        if self
            .tier
            .as_ref()
            .is_some_and(|tier| tier.marks[at as usize] & (DIRTY | STORED) != STORED)
        {
            self.write(at, false)?;
        }
        if let Some(tier) = &mut self.tier {
            (tier.absent, tier.may_have_absent) = (tier.absent + 1, true);
            tier.marks[at as usize] = 0;
        }
        self.get_mut(at).1.take().inspect(on_evict);
        self.sizer.moved(at, None);
        self.settle(at, Deadlines::default());
        Ok(())
    }

    /// Writes a key that stays in memory.
    pub(super) fn write(&mut self, at: u32, is_owed: bool) -> Result<(), BoxError> {
        let mut deadlines = self.deadlines_of(at);
        let (Some(tier), Some((key, Entry { state: Some(state), .. }))) =
            (&mut self.tier, self.table.get(at))
        else {
            return Ok(());
        };
        tier.marks[at as usize] |= STORED;
        // A deadline that the state has outgrown would only cost a read.
        deadlines.event =
            deadlines.event.map(|set| (self.rules.next_deadline)(state).unwrap_or(set).max(set));
        tier.write(key, Some((deadlines, (self.rules.needs_end)(state), state)), is_owed)
    }

    pub(super) fn deadlines_of(&self, at: u32) -> Deadlines {
        let event =
            self.table.get(at).map(|(_, entry)| entry.deadline).filter(|&it| it < Timestamp::MAX);
        Deadlines { event, clock: self.clock_deadlines.get(at as usize).copied().flatten() }
    }

    /// Gives back the memory of the entries that are not in use. Keys get other numbers.
    fn compact(&mut self) -> Result<(), BoxError> {
        while !self.write_snapshot()? {}
        let mut moves = Vec::new();
        self.table.compact(|from, to| moves.push((from, to)));
        for (from, to) in moves {
            let clock = self.clock_deadlines.get(from as usize).copied().flatten();
            if clock.is_some() {
                self.set_clock(from, None);
                self.set_clock(to, clock);
            }
            self.tier.iter_mut().for_each(|it| it.marks[to as usize] = it.marks[from as usize]);
            self.sizer.moved(from, Some(to));
        }
        if let Some(tier) = &mut self.tier {
            tier.marks.truncate(self.table.end() as usize);
        }
        self.clock_deadlines.truncate(self.table.end() as usize);
        self.visited = 0;
        self.rebuild_timers();
        Ok(())
    }
}
