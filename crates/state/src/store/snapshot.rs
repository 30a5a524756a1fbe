//! A large store's part in checkpoints: it writes only the keys that have changed, and carries on
//! meanwhile.

use highwater_time::BoxError;

use super::tier::{DIRTY, OWED, Snapshot, Value};
use super::{State, Store};
use crate::data::Key;
use crate::disk::{DiskMap, Keys, Listing, SavedRuns, Space};
use crate::saving::take;

/// Bounds the pause of one turn.
const WRITTEN_AT_ONCE: usize = 4096;
const SEEN_AT_ONCE: usize = 1 << 18;

impl<K: Key, V: State> Store<K, V> {
    /// At a barrier. The keys of a store that is not tiered are for the caller to save.
    pub fn begin_snapshot(&mut self) -> Result<(), BoxError> {
        let keys = Keys { count: self.keys() as u64, need_visits: false };
        let Some(tier) = &mut self.tier else { return Ok(()) };
        tier.marks.iter_mut().for_each(|mark| *mark = *mark & !DIRTY | ((*mark & DIRTY) * OWED));
        tier.keys.begin_listing();
        let mut runs = Vec::new();
        for buffer in &mut tier.deadlines {
            buffer.spill_all()?;
            runs.extend(buffer.disk.list());
        }
        tier.snapshot = Some(Snapshot { next: 0, deadlines: Default::default(), runs, keys });
        Ok(())
    }

    /// Goes on with the snapshot. Once that is complete, it adds its runs and returns `true`.
    pub fn list(&mut self, listing: &mut Listing) -> Result<bool, BoxError> {
        let is_complete = self.write_snapshot()?;
        if let Some((runs, keys)) = self.listed.take() {
            listing.runs.extend(runs);
            listing.keys = keys;
        }
        Ok(is_complete)
    }

    /// Writes some of the keys that are owed, and returns whether none is left.
    pub(super) fn write_snapshot(&mut self) -> Result<bool, BoxError> {
        let most_deadlines = self.most_deadlines();
        let Some(tier) = &mut self.tier else { return Ok(true) };
        tier.error.take().map_or(Ok(()), Err)?;
        let Some(snapshot) = &mut tier.snapshot else { return Ok(true) };
        let (start, end) = (snapshot.next as usize, tier.marks.len());
        let seen = start..end.min(start + SEEN_AT_ONCE);
        let owed = seen.clone().filter(|&at| tier.marks[at] & OWED != 0).take(WRITTEN_AT_ONCE);
        let owed: Vec<_> = owed.collect();
        let next = owed.get(WRITTEN_AT_ONCE - 1).map_or(seen.end, |last| last + 1);
        snapshot.next = next as u32;
        owed.iter().for_each(|&at| tier.marks[at] &= !OWED);
        owed.into_iter().try_for_each(|at| self.write(at as u32, true))?;

        let Some(tier) = &mut self.tier else { return Ok(true) };
        tier.write_owed_deadlines(if next < end { most_deadlines } else { 0 })?;
        if let Some(Snapshot { mut runs, keys, .. }) = tier.snapshot.take_if(|_| next == end) {
            runs.extend(tier.keys.end_listing()?);
            self.listed = Some((runs, Keys { need_visits: tier.needs_visits, ..keys }));
        }
        Ok(next == end)
    }

    #[cold]
    pub(super) fn write_owed(&mut self, at: u32) {
        if let (Err(error), Some(tier)) = (self.write(at, true), &mut self.tier) {
            tier.error = Some(error);
        }
    }

    /// Whether a few saved keys are still where this build would put them.
    pub fn agrees_with(&self, saved: &SavedRuns<'_>) -> Result<bool, BoxError> {
        let (hasher, fields) = (self.storage.hasher(), self.storage.discarded_fields());
        saved.sample(Space::Keys, |mut entry| {
            take::<K>(&mut entry.key, fields).is_ok_and(|key| hasher.order(&key) == entry.place.0)
        })
    }

    /// Takes this instance's part of the runs, and leaves the keys on disk until they are needed.
    pub fn reopen(&mut self, saved: &SavedRuns<'_>) -> Result<(), BoxError> {
        if !saved.has(Space::Keys) {
            return Ok(());
        }
        self.ensure_tier()?;
        let Some(tier) = &mut self.tier else { return Ok(()) };
        Keys { count: tier.absent, need_visits: tier.needs_visits } = saved.own_keys();
        tier.may_have_absent = true;
        tier.deadlines.iter_mut().try_for_each(|buffer| buffer.disk.reopen(saved))?;
        tier.keys.reopen(saved)
    }

    /// Hands `add` each saved key that this instance owns, with its state.
    pub fn read_all(
        saved: &SavedRuns<'_>,
        add: &mut dyn FnMut(K, V) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let (hasher, fields) = (saved.storage.hasher(), saved.storage.discarded_fields());
        DiskMap::read_all(saved, Space::Keys, |_, mut key, mut value| {
            let key: K = take(&mut key, fields)?;
            if !saved.storage.range.contains(hasher.order(&key)) {
                return Ok(());
            }
            add(key, take::<Value<V>>(&mut value, fields)?.2)
        })
    }

    pub fn disk_bytes(&self) -> u64 {
        let Some(tier) = &self.tier else { return 0 };
        tier.keys.disk_bytes() + tier.deadlines.iter().map(|it| it.disk.disk_bytes()).sum::<u64>()
    }
}
