//! Finds the saved numbers that a float cannot hold. Serde rounds them in silence.

use std::collections::BTreeMap;

use super::Error;

/// Floats are held as their bits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Number {
    Integer(i128),
    F32(u32),
    F64(u64),
}

/// How often each number occurs in a value.
pub(super) type Numbers = BTreeMap<Number, usize>;

impl Number {
    /// What it becomes as an `f32`, if that is another value.
    pub fn rounded_to_f32(self) -> Option<Self> {
        let (rounded, is_same) = match self {
            Self::Integer(value) => (value as f32, value as f32 as i128 == value),
            Self::F32(_) => return None,
            Self::F64(bits) => {
                let value = f64::from_bits(bits);
                (value as f32, f64::from(value as f32) == value || value.is_nan())
            }
        };
        (!is_same).then_some(Self::F32(rounded.to_bits()))
    }

    /// The same for an `f64`.
    pub fn rounded_to_f64(self) -> Option<Self> {
        let Self::Integer(value) = self else { return None };
        (value as f64 as i128 != value).then_some(Self::F64((value as f64).to_bits()))
    }

    #[cold]
    pub fn would_be(self, rounded: Self) -> Error {
        let [old, new] = [self, rounded].map(|number| match number {
            Self::Integer(value) => value.to_string(),
            Self::F32(bits) => format!("{:?} as an f32", f64::from(f32::from_bits(bits))),
            Self::F64(bits) => format!("{:?}", f64::from_bits(bits)),
        });
        Error::new(format_args!("the number {old} would be rounded to {new}"))
    }
}

/// Under `flatten` or a tag the decoder is not told the type. There, a number was rounded if the
/// value, written again, has lost it and gained the nearest float.
pub(super) fn require_unrounded(saved: &Numbers, again: &Numbers) -> Result<(), Error> {
    for (&number, _) in saved.iter().filter(|&(it, count)| again.get(it) < Some(count)) {
        let mut nearest = number.rounded_to_f32().into_iter().chain(number.rounded_to_f64());
        if let Some(rounded) = nearest.find(|it| again.get(it) > saved.get(it)) {
            return Err(number.would_be(rounded));
        }
    }
    Ok(())
}
