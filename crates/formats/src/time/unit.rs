//! The units of times since the epoch.

use std::fmt;

/// What a number counts, when it stands for a time. Seconds and their parts count from
/// 1970-01-01T00:00:00Z.
///
/// It displays as its name in lower case.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum EpochUnit {
    /// As in `1710005400`.
    Seconds,
    /// As in `1710005400000`.
    Milliseconds,
    /// As in `1710005400000000`.
    Microseconds,
    /// As in `1710005400000000000`.
    Nanoseconds,
    /// Days since 1899-12-30 on the clocks of the [zone](crate::TimeOptions::zone), as in
    /// `45360.72917`. They round to the second if the last digit allows, else to the millisecond.
    SpreadsheetDays,
}

impl EpochUnit {
    /// The unit that is inferred for a number with so many digits before its point.
    #[inline]
    pub(super) fn of_digits(count: i64) -> Self {
        match count {
            ..=11 => Self::Seconds,
            12..=14 => Self::Milliseconds,
            15..=17 => Self::Microseconds,
            18.. => Self::Nanoseconds,
        }
    }

    /// The power of ten that turns this unit into nanoseconds.
    #[inline]
    pub(super) fn scale(self) -> Option<i64> {
        match self {
            Self::Seconds => Some(9),
            Self::Milliseconds => Some(6),
            Self::Microseconds => Some(3),
            Self::Nanoseconds => Some(0),
            Self::SpreadsheetDays => None,
        }
    }
}

impl fmt::Display for EpochUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Seconds => "seconds",
            Self::Milliseconds => "milliseconds",
            Self::Microseconds => "microseconds",
            Self::Nanoseconds => "nanoseconds",
            Self::SpreadsheetDays => "spreadsheet days",
        })
    }
}
