//! The hash of a key, and the worker that it picks.

use std::hash::{BuildHasher, Hash};

use serde::{Deserialize, Serialize};

/// Hashes keys, differently in every job. A restored job takes the seed of its segments, which
/// are sorted by hash.
#[derive(Clone, Debug)]
pub struct KeyHasher(foldhash::fast::FixedState);

impl KeyHasher {
    pub fn new(seed: u64) -> Self {
        Self(foldhash::fast::FixedState::with_seed(seed))
    }

    #[inline]
    pub fn hash<K: Hash + ?Sized>(&self, key: &K) -> u64 {
        self.0.hash_one(key)
    }

    /// Where the key lies in a segment.
    #[inline]
    pub fn order<K: Hash + ?Sized>(&self, key: &K) -> u64 {
        order_of(self.hash(key))
    }
}

/// The worker that owns a key.
#[inline]
pub fn owner_of(hash: u64, workers: usize) -> usize {
    // A hash table looks at the lowest bits and the top seven. Those must stay evenly spread among
    // one worker's keys, so the choice rests on the bits between.
    ((u64::from((hash >> 24) as u32) * workers as u64) >> 32) as usize
}

/// A hash with the bits that pick its worker first, so that any worker's keys are one range.
#[inline]
pub(crate) fn order_of(hash: u64) -> u64 {
    hash.rotate_left(8)
}

pub(crate) fn hash_of(order: u64) -> u64 {
    order.rotate_right(8)
}

/// The keys of one worker, by the highest 32 bits of their order. The end is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeyRange(u64, u64);

impl KeyRange {
    pub fn of(worker: usize, workers: usize) -> Self {
        let start = |worker: usize| ((worker as u64) << 32).div_ceil(workers as u64);
        Self(start(worker), start(worker + 1))
    }

    /// How many ranges of its size there are.
    pub fn scale(self) -> u64 {
        (1_u64 << 33).div_ceil(self.1 - self.0) / 2
    }

    pub fn first(self) -> u64 {
        self.0 << 32
    }

    #[inline]
    pub fn contains(self, order: u64) -> bool {
        (self.0..self.1).contains(&(order >> 32))
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        Some(Self(self.0.max(other.0), self.1.min(other.1))).filter(|it| it.0 < it.1)
    }

    /// How many of `count` keys in this range are likely to be in the other.
    pub fn share_in(self, other: Self, count: u64) -> u64 {
        let share = |both: Self| {
            u128::from(count) * u128::from(both.1 - both.0) / u128::from(self.1 - self.0)
        };
        self.overlap(other).map_or(0, share) as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_workers_range_has_the_keys_that_it_owns() {
        for workers in [1, 2, 3, 7, 256] {
            for worker in 0..workers {
                let range = KeyRange::of(worker, workers);
                for edge in [range.0.wrapping_sub(1), range.0, range.1 - 1, range.1] {
                    let hash = edge << 24 | 0xff00_0000_00ab_cdef;
                    assert_eq!(range.contains(order_of(hash)), owner_of(hash, workers) == worker);
                }
            }
        }
    }
}
