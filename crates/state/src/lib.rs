//! Keyed state for highwater: tables, timers, records that wait for the watermark, and the bytes
//! that checkpoints hold. State that outgrows the memory goes to segments on disk.
//!
//! Programs use [`Data`], [`Key`], [`TimeToLive`] and the lists and maps through the `highwater`
//! crate. The rest is for its other crates.

#[doc(hidden)]
mod budget;
#[doc(hidden)]
mod codec;
mod collections;
mod data;
#[doc(hidden)]
mod deadlines;
#[doc(hidden)]
mod deep_size;
#[doc(hidden)]
mod disk;
#[doc(hidden)]
mod hashing;
#[doc(hidden)]
mod prefetching;
#[doc(hidden)]
mod queue_account;
#[doc(hidden)]
mod restoring;
#[doc(hidden)]
mod saving;
#[doc(hidden)]
mod sizer;
#[doc(hidden)]
mod slot;
#[doc(hidden)]
mod store;
#[doc(hidden)]
mod stored;
#[doc(hidden)]
mod table;
#[doc(hidden)]
mod time_buffer;
#[doc(hidden)]
mod time_map;
#[doc(hidden)]
mod time_order;
#[doc(hidden)]
mod timeline;
mod timer_wheel;
#[doc(hidden)]
mod waiting;

pub use collections::{KeyList, KeyMap, ListState, MapState, TimeToLive};
pub use data::{Data, Key};

/// What the other highwater crates build on. None of it is public API.
#[doc(hidden)]
pub mod plumbing {
    pub use crate::codec::wire;
    pub use crate::collections::{Access, Collections, Pages};
    pub use crate::deadlines::{Deadlines, wait_for};
    pub use crate::deep_size::{OnHeap, heap_size, is_measuring};
    pub use crate::disk::{
        AnyItems, DiskQueue, Files, Items, Listing, Manifest, ReadAt, SavedRuns, Sharers, Spill,
        Storage, run_of_segment,
    };
    pub use crate::hashing::{KeyHasher, owner_of};
    pub use crate::prefetching::{prefetch, prefetch_for_write, prefetch_whole};
    pub use crate::queue_account::QueueAccount;
    pub use crate::restoring::StateReader;
    pub use crate::saving::{StateWriter, take};
    pub use crate::slot::Slot;
    pub use crate::store::{Rules, State, Store};
    pub use crate::stored::{in_words, nanos_in_words};
    pub use crate::table::{CACHED_KEYS, Hints, Indexed, Inline, LOOKAHEAD, NO_HINT};
    pub use crate::time_map::TimeMap;
    pub use crate::time_order::sort_by_time;
    pub use crate::timeline::{Timed, Timeline};
    pub use crate::waiting::Waiting;
}
