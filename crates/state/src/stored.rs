//! What the operators' stored forms share. Those forms and the words of descriptors can never change.

use std::time::Duration;

/// Stores a struct as a tuple of the listed fields, as their names would outweigh their values.
/// Those after `rebuilt` are left out, and come back as their defaults.
#[doc(hidden)]
#[macro_export]
macro_rules! stored_as_tuple {
    ($name:ident $(<$value:ident>)?: $($field:ident),+ $(; rebuilt $($rebuilt:ident),+)?) => {
        impl$(<$value: serde::Serialize>)? serde::Serialize for $name$(<$value>)? {
            #[inline]
            fn serialize<S: serde::Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&($(&self.$field,)+), to)
            }
        }

        impl<'de, $($value: serde::Deserialize<'de>)?> serde::Deserialize<'de> for $name$(<$value>)? {
            fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
                let ($($field,)+) = serde::Deserialize::deserialize(from)?;
                Ok(Self { $($field,)+ $($($rebuilt: Default::default(),)+)? })
            }
        }
    };
}

const UNITS: [(i128, &str); 5] = [
    (3_600_000_000_000, "h"),
    (60_000_000_000, "min"),
    (1_000_000_000, "s"),
    (1_000_000, "ms"),
    (1_000, "us"),
];

/// A length of time, in the largest unit that gives it exactly.
pub fn nanos_in_words(nanos: i128) -> String {
    match UNITS.iter().find(|(unit, _)| nanos % unit == 0) {
        _ if nanos == 0 => "0s".into(),
        Some((unit, name)) => format!("{}{name}", nanos / unit),
        None => format!("{nanos}ns"),
    }
}

pub fn in_words(length: Duration) -> String {
    nanos_in_words(length.as_nanos().cast_signed())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_are_exact() {
        let nanos = [0, 1_001, -2_000, 1_500_000_000, 90_000_000_000, 86_400_000_000_000];
        assert_eq!(nanos.map(nanos_in_words), ["0s", "1001ns", "-2us", "1500ms", "90s", "24h"]);
    }
}
