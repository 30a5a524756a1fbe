//! Tells values apart by how they are laid out, whatever numbers and text they hold.

use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use highwater_time::BoxError;
use serde::Serialize;

use super::name_table::{Feature, Naming};

/// Layouts beyond these are not remembered, and so count as new each time.
const MOST_REMEMBERED: usize = 1 << 16;

/// The layouts that have been written. Each item of a collection has one of its own, so that their
/// number does not grow with the ways to mix them. Names go by address: one that has two addresses
/// merely makes a second layout.
#[derive(Default)]
pub(crate) struct Layouts {
    seen: HashSet<u64, FixedState>,
    /// By their highest bits. They spare most values a look-up.
    recent: [u64; 32],
    current: u64,
    has_new: bool,
    /// For types that try several readings, where any name or the size of a number can decide. In
    /// other types, those follow from the choices that a value makes.
    pub heeds_details: bool,
}

impl Layouts {
    /// Appends one value, and returns whether it, or an item in it, has a new layout.
    #[inline]
    pub fn encode(&mut self, value: &impl Serialize, out: &mut Vec<u8>) -> Result<bool, BoxError> {
        self.current = 1;
        super::encode_with(&mut *self, value, out)?;
        self.finish();
        Ok(std::mem::take(&mut self.has_new))
    }

    #[inline]
    fn finish(&mut self) {
        if self.recent[(self.current >> 59) as usize] != self.current {
            self.look_up();
        }
    }

    #[inline(never)]
    fn look_up(&mut self) {
        if !self.seen.contains(&self.current) {
            self.has_new = true;
            if self.seen.len() < MOST_REMEMBERED {
                self.seen.insert(self.current);
            }
        }
        self.recent[(self.current >> 59) as usize] = self.current;
    }
}

impl Naming for &mut Layouts {
    #[inline]
    fn note(&mut self, feature: Feature) {
        let code = match feature {
            Feature::Name(_) | Feature::Width(_) if !self.heeds_details => return,
            Feature::Name(name) | Feature::Choice(name) => {
                name.as_ptr().addr() ^ name.len().rotate_right(8)
            }
            Feature::Literal(address) => address,
            Feature::Marker(marker) => marker.into(),
            Feature::Width(size) | Feature::Length(size) => size,
        };
        let mixed = self.current.rotate_left(26) ^ code as u64;
        self.current = mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    #[inline]
    fn begin_item(&mut self) -> u64 {
        let outer = self.current;
        self.current = !outer;
        outer
    }

    #[inline]
    fn end_item(&mut self, outer: u64) {
        self.finish();
        self.current = outer;
    }
}

/// A sum over the names of the types, fields and variants in a value. The order of a map's entries
/// does not change it, nor does the kind of collection that holds them.
pub(crate) fn outline(value: &impl Serialize) -> Result<u64, BoxError> {
    let mut outline = Outline(0);
    super::encode_with(&mut outline, value, &mut Vec::new())?;
    Ok(outline.0)
}

struct Outline(u64);

impl Naming for &mut Outline {
    fn note(&mut self, feature: Feature) {
        if let Feature::Name(name) = feature {
            self.0 = self.0.wrapping_add(foldhash::quality::FixedState::default().hash_one(name));
        }
    }
}
