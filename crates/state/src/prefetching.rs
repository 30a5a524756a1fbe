//! Hints that start a trip to memory early. Any address will do, and only x86-64 heeds them.

#![cfg_attr(
    target_arch = "x86_64",
    expect(unsafe_code, reason = "a third of the time of sessions went to waiting for memory")
)]

/// In bytes.
const READ_AHEAD: usize = 2048;

/// Starts loading a value that will soon be needed.
#[inline(always)]
pub fn prefetch<V>(value: &V) {
    prefetch_place(std::ptr::from_ref(value));
}

/// The same for a place that need not hold a value.
#[inline(always)]
pub fn prefetch_place<V>(place: *const V) {
    load(place.cast());
    if size_of::<V>() > align_of::<V>() {
        load(place.cast::<u8>().wrapping_add(size_of::<V>() - 1));
    }
}

/// Records that come from another core are slow to read for the first time.
#[inline(always)]
pub fn prefetch_later_record<R>(current: &R) {
    load(std::ptr::from_ref(current).cast::<u8>().wrapping_add(READ_AHEAD));
}

/// Every line of a large value.
#[inline(always)]
pub fn prefetch_whole<V: ?Sized>(value: &V) {
    let start = std::ptr::from_ref(value).cast::<u8>();
    (0..size_of_val(value)).step_by(64).for_each(|offset| load(start.wrapping_add(offset)));
}

#[inline(always)]
fn load(address: *const u8) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing into the program and cannot fault; x86-64 always has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts taking memory away from any other core that holds it, which a write would wait for.
#[inline(always)]
pub fn prefetch_for_write<V>(place: *const V) {
    // The intrinsic gives a plain prefetch unless the whole program is built for a newer processor.
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: it changes no memory and cannot fault. Every x86-64 processor since 2008 accepts it,
    // at worst as a no-op.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(all(target_arch = "x86_64", not(miri))))]
    let _ = place;
}
