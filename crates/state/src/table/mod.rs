//! The hash table of keys, in two layouts.
//!
//! Both look keys up a run at a time: `locate` notes where each probably is and starts loading it,
//! so that the waits for memory overlap. Keys are given in the form in which they stand in a record.

mod indexed;
mod inline;
mod probe_hints;

use std::borrow::Borrow;
use std::hash::Hash;

pub use indexed::Indexed;
pub use inline::Inline;

/// Below this many keys a table fits in cache, and looking ahead is wasted work.
pub const CACHED_KEYS: usize = 4096;

/// How many keys to locate at a time.
pub const LOOKAHEAD: usize = 64;

/// For each key of a run, the place of an entry that is probably its own.
pub type Hints = [u32; LOOKAHEAD];

pub const NO_HINT: u32 = u32::MAX;

/// A key `K` as it stands in a record, such as a `str` for a `String`.
pub trait View<K>: ToOwned<Owned = K> + Hash + Eq {}

impl<Q: ToOwned + Hash + Eq + ?Sized> View<Q::Owned> for Q {}

#[inline(always)]
fn is_key<Q: ToOwned + Eq + ?Sized>(held: &Q::Owned, key: &Q) -> bool {
    held.borrow() == key
}
