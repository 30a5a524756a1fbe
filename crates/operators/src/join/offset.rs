//! A length of time with a direction.

use std::time::Duration;

/// How far before or after a record a time lies. It bounds an
/// [interval join](crate::KeyedStream::interval_join).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Offset {
    pub(super) nanos: i128,
}

impl Offset {
    /// The record's own time.
    pub const ZERO: Self = Self { nanos: 0 };

    /// This long before the record.
    pub const fn before(distance: Duration) -> Self {
        Self { nanos: -Self::after(distance).nanos }
    }

    /// This long after the record.
    pub const fn after(distance: Duration) -> Self {
        Self { nanos: distance.as_nanos().cast_signed() }
    }
}
