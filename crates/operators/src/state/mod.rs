//! The containers that stateful operators are built from.

mod key_slab;
mod key_table;
mod slot;
mod timer_wheel;

pub(crate) use key_slab::KeySlab;
pub(crate) use key_table::KeyTable;
pub(crate) use slot::Slot;
pub(crate) use timer_wheel::TimerWheel;

/// Positions are 32 bits wide, which keeps hash tables small enough to stay in cache.
fn position(index: usize) -> u32 {
    u32::try_from(index).expect("one worker holds at most 4 billion keys for one operator")
}

/// A stored key in the form in which it stands in a record.
#[inline]
fn view<Q: ToOwned + ?Sized>(key: &Q::Owned) -> &Q {
    std::borrow::Borrow::borrow(key)
}
