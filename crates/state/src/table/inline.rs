//! The layout whose entries lie in the hash table itself, so that finding one misses the cache once.

use std::hash::Hash;

use hashbrown::HashTable;

use super::{Hints, NO_HINT, View, is_key};
use crate::hashing::KeyHasher;
use crate::prefetching::{prefetch, prefetch_later_record};

/// The order of its entries depends on the hash.
pub struct Inline<K, V> {
    entries: HashTable<(K, V)>,
    hasher: KeyHasher,
}

impl<K: Hash, V> Inline<K, V> {
    /// Larger entries would waste too much in the places that a hash table leaves empty.
    pub const IS_COMPACT: bool = size_of::<(K, V)>() <= 72;

    pub fn new(hasher: KeyHasher) -> Self {
        Self { entries: HashTable::new(), hasher }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter()
    }

    pub fn into_entries(self) -> impl Iterator<Item = (K, V)> {
        self.entries.into_iter()
    }

    /// No entry has this place or a higher one.
    pub fn places(&self) -> usize {
        if self.is_empty() { 0 } else { self.entries.num_buckets() }
    }

    #[inline(always)]
    pub fn get(&self, place: u32) -> Option<&(K, V)> {
        self.entries.get_bucket(place as usize)
    }

    #[inline]
    pub fn place_of<Q: View<K> + ?Sized>(&self, key: &Q) -> Option<u32> {
        let place =
            self.entries.find_bucket_index(self.hasher.hash(key), |(held, _)| is_key(held, key));
        place.map(|place| place as u32)
    }

    pub fn memory(&self) -> usize {
        self.entries.allocation_size()
    }

    /// The memory of the larger table that it will soon need, if it is nearly full.
    pub fn growth(&self) -> usize {
        if 8 * self.len() > 7 * self.entries.capacity() { 2 * self.memory() } else { 0 }
    }

    /// Gives hints for the first keys of `run`, and starts loading their entries.
    #[inline(never)]
    pub fn locate<'a, R, Q: Hash + ?Sized + 'a>(
        &self,
        run: &'a [R],
        key: impl Fn(&'a R) -> &'a Q,
        hints: &mut Hints,
    ) {
        for (hint, record) in hints.iter_mut().zip(run) {
            prefetch_later_record(record);
            *hint = self.prefetch(self.hasher.hash(key(record)));
        }
    }

    /// Starts loading the entry that probably has this hash, without a wait, and returns its place.
    #[inline(always)]
    pub fn prefetch(&self, hash: u64) -> u32 {
        let load = |entry: &(K, V)| {
            prefetch(entry);
            true
        };
        self.entries.find_bucket_index(hash, load).map_or(NO_HINT, |place| place as u32)
    }

    /// The key's place and entry. It needs no hashing if the hint is right.
    #[inline(always)]
    pub fn find<Q: View<K> + ?Sized>(&mut self, hint: u32, key: &Q) -> Option<(u32, &mut (K, V))> {
        if self.get(hint).is_some_and(|(held, _)| is_key(held, key)) {
            return Some((hint, self.entries.get_bucket_mut(hint as usize)?));
        }
        std::hint::cold_path();
        let place = self.place_of(key)?;
        Some((place, self.entries.get_bucket_mut(place as usize)?))
    }

    pub fn take_at(&mut self, place: u32) -> Option<(K, V)> {
        Some(self.entries.get_bucket_entry(place as usize).ok()?.remove().0)
    }

    /// Adds a key that is not there yet.
    pub fn insert(&mut self, key: K, value: V) {
        let Self { entries, hasher } = self;
        entries.insert_unique(hasher.hash(&key), (key, value), |(key, _)| hasher.hash(key));
    }
}
