//! The layout whose entries lie in a vector, in the order in which their keys came.
//!
//! Each has a fixed number, so a timer can name it without holding its key. The hash table holds
//! only those numbers, in 32 bits, so more of it stays in cache.

use std::hash::Hash;

use hashbrown::HashTable;

use super::probe_hints::ProbeHints;
use super::{Hints, LOOKAHEAD, NO_HINT, View, is_key};
use crate::hashing::KeyHasher;
use crate::prefetching::{prefetch_later_record, prefetch_place};

/// The entries on their way from main memory at one time. A processor drops or stalls on many more.
const LOADING: usize = 28;
/// A vacant entry starts loading this many insertions before it is filled.
const VACANT_AHEAD: usize = 9;

/// A place for an entry: `(K, V)` in a table that only grows, and an `Option` of that in any other.
pub trait Cell {
    type Key: Hash;
    type Value;

    fn new(key: Self::Key, value: Self::Value) -> Self;
    fn entry(&self) -> Option<&(Self::Key, Self::Value)>;
    fn entry_mut(&mut self) -> Option<&mut (Self::Key, Self::Value)>;
}

macro_rules! cell {
    ($type:ty) => {
        impl<K: Hash, V> Cell for $type {
            type Key = K;
            type Value = V;

            #[inline(always)]
            fn new(key: K, value: V) -> Self {
                (key, value).into()
            }

            #[inline(always)]
            fn entry(&self) -> Option<&(K, V)> {
                self.into()
            }

            #[inline(always)]
            fn entry_mut(&mut self) -> Option<&mut (K, V)> {
                self.into()
            }
        }
    };
}

cell!((K, V));
cell!(Option<(K, V)>);

pub struct Indexed<C> {
    positions: HashTable<u32>,
    cells: Vec<C>,
    vacant: Vec<u32>,
    /// Empty cells that `positions` still lists, with the hashes they had.
    removed: Vec<(u64, u32)>,
    hasher: KeyHasher,
}

impl<C: Cell> Indexed<C> {
    pub fn new(hasher: KeyHasher) -> Self {
        let (cells, vacant, removed) = Default::default();
        Self { positions: HashTable::new(), cells, vacant, removed, hasher }
    }

    pub fn len(&self) -> usize {
        self.cells.len() - self.vacant.len() - self.removed.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// No entry has this number or a higher one.
    pub fn end(&self) -> u32 {
        self.cells.len() as u32
    }

    pub fn iter(&self) -> impl Iterator<Item = &(C::Key, C::Value)> {
        self.cells.iter().filter_map(C::entry)
    }

    #[inline(always)]
    pub fn get(&self, at: u32) -> Option<&(C::Key, C::Value)> {
        self.cells.get(at as usize)?.entry()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, at: u32) -> Option<&mut (C::Key, C::Value)> {
        self.cells.get_mut(at as usize)?.entry_mut()
    }

    /// Gives hints for the first keys of `run`, and starts loading the first of their entries.
    /// [`prefetch_after`](Self::prefetch_after) goes on.
    #[inline(never)]
    pub fn locate<'a, R, Q: Hash + ?Sized + 'a>(
        &self,
        run: &'a [R],
        key: impl Fn(&'a R) -> &'a Q,
        hints: &mut Hints,
    ) {
        let (mut hashes, probes) = ([0; LOOKAHEAD], ProbeHints::of(&self.positions));
        for (hash, record) in hashes.iter_mut().zip(run) {
            prefetch_later_record(record);
            *hash = self.hasher.hash(key(record));
            probes.iter().for_each(|probes| probes.prefetch(*hash));
        }
        hints.fill(NO_HINT);
        for (hint, &hash) in hints.iter_mut().zip(&hashes).take(run.len()) {
            *hint = *self.positions.find(hash, |_| true).unwrap_or(&NO_HINT);
        }
        hints.iter().take(LOADING).for_each(|&hint| self.prefetch(hint));
    }

    /// Starts loading a later entry, when the one at `index` is about to be used.
    #[inline(always)]
    pub fn prefetch_after(&self, hints: &Hints, index: usize) {
        hints.get(index + LOADING).into_iter().for_each(|&hint| self.prefetch(hint));
    }

    #[inline(always)]
    pub fn prefetch(&self, at: u32) {
        // Without a branch, which could not foresee a missing hint.
        prefetch_place(self.cells.as_ptr().wrapping_add(self.cells.len().min(at as usize)));
    }

    /// The value at `hint`, if that is the key's.
    #[inline(always)]
    pub fn hinted<Q: View<C::Key> + ?Sized>(
        &mut self,
        hint: u32,
        key: &Q,
    ) -> Option<&mut (C::Key, C::Value)> {
        self.get_mut(hint).filter(|(held, _)| is_key(held, key))
    }

    /// The number of the key's entry, or else the key's hash.
    #[inline(always)]
    pub fn find<Q: View<C::Key> + ?Sized>(&self, key: &Q) -> Result<u32, u64> {
        let hash = self.hasher.hash(key);
        let holds = |&at: &u32| self.get(at).is_some_and(|(held, _)| is_key(held, key));
        self.positions.find(hash, holds).copied().ok_or(hash)
    }

    /// Adds a key that [`find`](Self::find) has not found.
    #[inline]
    pub fn insert(&mut self, hash: u64, key: C::Key, value: C::Value) -> u32 {
        if self.positions.len() == self.positions.capacity() {
            self.rebuild();
        }
        if self.vacant.is_empty() && !self.removed.is_empty() {
            self.forget_removed();
        }
        let at = match self.vacant.pop() {
            Some(at) => {
                self.vacant
                    .iter()
                    .rev()
                    .nth(VACANT_AHEAD - 1)
                    .into_iter()
                    .for_each(|&it| self.prefetch(it));
                // Dropping the empty cell would wait for its memory.
                std::mem::forget(std::mem::replace(
                    &mut self.cells[at as usize],
                    C::new(key, value),
                ));
                at
            }
            None => {
                self.cells.push(C::new(key, value));
                u32::try_from(self.cells.len() - 1).expect("a table has at most 4 billion keys")
            }
        };
        self.positions.insert_unique(hash, at, has_room);
        at
    }

    /// Makes room. Left to itself, the table would visit the entries in random order.
    #[cold]
    fn rebuild(&mut self) {
        self.forget_removed();
        // The slack pays for the walk over the entries, however few are in use.
        self.index(self.positions.len() + self.cells.len() / 2 + 8);
    }

    fn index(&mut self, capacity: usize) {
        self.positions = HashTable::new();
        self.positions.reserve(capacity, has_room);
        for (at, cell) in (0..).zip(&self.cells) {
            if let Some((key, _)) = cell.entry() {
                self.positions.insert_unique(self.hasher.hash(key), at, has_room);
            }
        }
    }

    /// Doing many at once lets their waits for memory overlap.
    #[inline(never)]
    fn forget_removed(&mut self) {
        if let Some(probes) = ProbeHints::of(&self.positions) {
            self.removed.iter().for_each(|&(hash, _)| probes.prefetch(hash));
        }
        for (hash, at) in self.removed.drain(..) {
            if let Ok(position) = self.positions.find_entry(hash, |&held| held == at) {
                position.remove();
            }
            self.vacant.push(at);
        }
    }
}

impl<K: Hash, V> Indexed<Option<(K, V)>> {
    /// The entry's number is used again.
    #[inline(always)]
    pub fn remove(&mut self, at: u32) {
        if self.removed.len() == LOOKAHEAD {
            self.forget_removed();
        }
        let cell = &mut self.cells[at as usize];
        self.removed.extend(cell.as_ref().map(|(key, _)| (self.hasher.hash(key), at)));
        *cell = None;
    }

    /// Makes room for so many entries at once. Growing in steps could hold two copies of them.
    pub fn reserve(&mut self, entries: usize) {
        if self.cells.capacity() < entries.min(self.cells.len() + self.cells.len() / 8) {
            self.cells.reserve_exact(entries - self.cells.len());
        }
    }

    /// Frees the empty cells, and tells `moved` the old and new number of each entry that fills one.
    pub fn compact(&mut self, mut moved: impl FnMut(u32, u32)) {
        let (len, mut to) = (self.len(), 0);
        for from in len..self.cells.len() {
            if self.cells[from].is_some() {
                to += self.cells[to..].iter().take_while(|cell| cell.is_some()).count();
                self.cells.swap(from, to);
                moved(from as u32, to as u32);
            }
        }
        self.cells.truncate(len);
        self.cells.shrink_to_fit();
        (self.vacant, self.removed, self.positions) = Default::default();
        self.index(len + len / 2 + 8);
    }
}

impl<K: Hash, V> Indexed<(K, V)> {
    /// The key's value, which `create` makes if the key is new.
    #[inline(always)]
    pub fn entry<Q: View<K> + ?Sized>(&mut self, key: &Q, create: impl FnOnce() -> V) -> &mut V {
        let at = self.find(key).unwrap_or_else(|hash| self.push(hash, key.to_owned(), create()));
        &mut self.cells[at as usize].1
    }

    #[inline(always)]
    pub fn value_mut<Q: View<K> + ?Sized>(&mut self, hash: u64, key: &Q) -> Option<&mut V> {
        let holds = |&at: &u32| self.get(at).is_some_and(|(held, _)| is_key(held, key));
        let at = *self.positions.find(hash, holds)?;
        self.get_mut(at).map(|(_, value)| value)
    }

    /// Adds a key that it does not have.
    #[inline]
    pub fn add(&mut self, key: K, value: V) {
        self.insert(self.hasher.hash(&key), key, value);
    }

    /// Adds the value under a new key, or has `merge` add it to the key's own.
    #[inline]
    pub fn merge(&mut self, key: K, value: V, merge: impl FnOnce(&mut V, &V))
    where
        K: Eq + Clone,
    {
        match self.find(&key) {
            Ok(at) => merge(&mut self.cells[at as usize].1, &value),
            Err(hash) => _ = self.push(hash, key, value),
        }
    }

    #[inline(never)]
    fn push(&mut self, hash: u64, key: K, value: V) -> u32 {
        self.insert(hash, key, value)
    }

    pub fn into_entries(self) -> Vec<(K, V)> {
        self.cells
    }

    /// Empties the table.
    pub fn take_entries(&mut self) -> Vec<(K, V)> {
        self.positions.clear();
        // Clearing costs by capacity, so a table must not stay large after a burst of keys.
        if self.positions.capacity() > 8 * self.cells.len() + 64 {
            self.positions = HashTable::new();
        }
        std::mem::take(&mut self.cells)
    }

    /// Takes back the memory of the entries that were taken out.
    pub fn recycle(&mut self, emptied: Vec<(K, V)>) {
        debug_assert!(self.cells.is_empty() && emptied.is_empty());
        if emptied.capacity() > self.cells.capacity() {
            self.cells = emptied;
        }
    }
}

fn has_room(_: &u32) -> u64 {
    unreachable!("the table is rebuilt before it is full")
}
