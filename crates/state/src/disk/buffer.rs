//! Encoded entries that have yet to reach a segment, and can be looked up meanwhile.

use hashbrown::HashTable;

use super::block::{Entry, Place};

#[derive(Default)]
pub(super) struct Buffer {
    bytes: Vec<u8>,
    /// The hash and the offset of each key's latest entry.
    latest: HashTable<(u64, usize)>,
}

fn hash((major, minor): Place) -> u64 {
    (major ^ minor.rotate_left(17)).rotate_right(8).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

fn entry_at(bytes: &[u8], offset: usize) -> Entry<'_> {
    Entry::take(&mut &bytes[offset..]).expect("the buffer wrote an entry there")
}

impl Buffer {
    pub fn len(&self) -> usize {
        self.latest.len()
    }

    /// With what its sorting will take.
    pub fn memory(&self) -> usize {
        self.bytes.len() + 56 * self.len()
    }

    pub fn put(&mut self, entry: Entry<'_>) {
        let (hash, Self { bytes, latest }) = (hash(entry.place), self);
        let is_same = |&(other, offset): &(u64, usize)| {
            other == hash && {
                let old = entry_at(bytes, offset);
                (old.place, old.key) == (entry.place, entry.key)
            }
        };
        latest.entry(hash, is_same, |it| it.0).insert((hash, bytes.len()));
        entry.put(bytes);
    }

    #[inline]
    pub fn get(&self, place: Place) -> impl Iterator<Item = Entry<'_>> {
        let hash = hash(place);
        let likely = self.latest.iter_hash(hash).filter(move |it| it.0 == hash);
        likely.map(|it| entry_at(&self.bytes, it.1)).filter(move |entry| entry.place == place)
    }

    pub fn sorted(&self) -> impl Iterator<Item = Entry<'_>> {
        let place = |&(_, offset): &(u64, usize)| (entry_at(&self.bytes, offset).place, offset);
        let mut all: Vec<_> = self.latest.iter().map(place).collect();
        let key = |offset| entry_at(&self.bytes, offset).key;
        all.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1))));
        all.into_iter().map(|(_, offset)| entry_at(&self.bytes, offset))
    }
}
