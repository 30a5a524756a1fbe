//! A map whose entries have fixed numbers, so that a timer can name one without holding its key.

use std::hash::Hash;

use hashbrown::HashTable;
use highwater_core::plumbing::KeyHasher;

pub(crate) struct KeySlab<K, V> {
    positions: HashTable<u32>,
    entries: Vec<Option<(K, V)>>,
    vacant: Vec<u32>,
    hasher: KeyHasher,
}

impl<K: Hash, V> KeySlab<K, V> {
    pub fn new(hasher: KeyHasher) -> Self {
        Self { positions: HashTable::new(), entries: Vec::new(), vacant: Vec::new(), hasher }
    }

    #[inline(always)]
    pub fn find<Q>(&self, key: &Q) -> Option<u32>
    where
        Q: ToOwned<Owned = K> + Hash + Eq + ?Sized,
    {
        self.positions.find(self.hasher.hash(key), |&at| self.holds(at, key)).copied()
    }

    /// The number of an entry that is probably the key's. It starts loading, without a wait.
    #[inline(always)]
    pub fn guess<Q: Hash + ?Sized>(&self, key: &Q) -> Option<u32> {
        let at = *self.positions.find(self.hasher.hash(key), |_| true)?;
        self.prefetch(at);
        Some(at)
    }

    /// Like [`find`](Self::find), but needs no hashing if the guess is right.
    #[inline(always)]
    pub fn confirm<Q>(&self, guess: Option<u32>, key: &Q) -> Option<u32>
    where
        Q: ToOwned<Owned = K> + Hash + Eq + ?Sized,
    {
        guess.filter(|&at| self.holds(at, key)).or_else(|| self.find(key))
    }

    #[inline(always)]
    fn holds<Q: ToOwned<Owned = K> + Eq + ?Sized>(&self, at: u32, key: &Q) -> bool {
        self.entries[at as usize].as_ref().is_some_and(|(held, _)| super::view::<Q>(held) == key)
    }

    #[inline(always)]
    pub fn prefetch(&self, at: u32) {
        super::prefetch(&self.entries[at as usize]);
    }

    /// The entry with this number. Numbers of removed entries are used again.
    #[inline]
    pub fn get_mut(&mut self, at: u32) -> Option<(&K, &mut V)> {
        self.entries[at as usize].as_mut().map(|(key, value)| (&*key, value))
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.entries.iter().flatten()
    }

    /// Adds a key that is not there yet.
    pub fn insert(&mut self, key: K, value: V) -> u32 {
        let Self { positions, entries, vacant, hasher } = self;
        let at = vacant.pop().unwrap_or_else(|| {
            entries.push(None);
            super::position(entries.len() - 1)
        });
        let rehash =
            |&at: &u32| entries[at as usize].as_ref().map_or(0, |(key, _)| hasher.hash(key));
        positions.insert_unique(hasher.hash(&key), at, rehash);
        entries[at as usize] = Some((key, value));
        at
    }

    pub fn remove(&mut self, at: u32) -> Option<(K, V)> {
        let entry = self.entries[at as usize].take()?;
        if let Ok(position) = self.positions.find_entry(self.hasher.hash(&entry.0), |&p| p == at) {
            position.remove();
        }
        self.vacant.push(at);
        Some(entry)
    }
}
