//! Starts loading the places in a hash table where a lookup or an insertion will begin.
//!
//! A lookup branches on what it loads, so when only some keys are there, lookups wait for memory
//! one after another. hashbrown has no prefetch, so the addresses are worked out from its layout:
//! the buckets in falling order, and then their control bytes. An address is only a hint to the
//! processor, so another layout would cost speed and do no harm.

use hashbrown::HashTable;

use crate::prefetching::prefetch_place;

/// One entry gives the table's address. A table with none in so many buckets is not worth hints.
const SEARCHED_BUCKETS: usize = 64;

pub(super) struct ProbeHints<V> {
    first_bucket: *const V,
    mask: usize,
}

impl<V> ProbeHints<V> {
    #[inline]
    pub fn of(table: &HashTable<V>) -> Option<Self> {
        let first_bucket = (0..SEARCHED_BUCKETS)
            .find_map(|at| Some(std::ptr::from_ref(table.get_bucket(at)?).wrapping_add(at)))?;
        Some(Self { first_bucket, mask: table.num_buckets() - 1 })
    }

    #[inline(always)]
    pub fn prefetch(&self, hash: u64) {
        prefetch_place(self.control(hash));
        prefetch_place(self.bucket(hash));
    }

    #[inline(always)]
    fn control(&self, hash: u64) -> *const u8 {
        self.first_bucket.wrapping_add(1).cast::<u8>().wrapping_add(hash as usize & self.mask)
    }

    #[inline(always)]
    fn bucket(&self, hash: u64) -> *const V {
        self.first_bucket.wrapping_sub(hash as usize & self.mask)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hints_point_to_where_hashbrown_puts_an_entry() {
        let mut table = HashTable::with_capacity(1000);
        assert!(ProbeHints::of(&table).is_none());
        for hash in (20..100_000).step_by(997) {
            let held = std::ptr::from_ref(table.insert_unique(hash, hash, |&it| it).get());
            assert_eq!(ProbeHints::of(&table).unwrap().bucket(hash), held);
        }
    }

    /// The bytes themselves are private, but hashbrown aligns them for its group loads.
    #[test]
    fn control_bytes_start_on_a_boundary_above_the_buckets() {
        let mut table = HashTable::with_capacity(1000);
        let lowest = std::ptr::from_ref(table.insert_unique(0, 0_u8, |_| 0).get());
        let first = ProbeHints::of(&table).unwrap().control(0);
        assert!(first > lowest && first.addr().is_multiple_of(8));
    }
}
