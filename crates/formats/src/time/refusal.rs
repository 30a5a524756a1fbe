//! Why a text is not a time, and what would settle it.

use std::fmt;

use super::EpochUnit;
use crate::error::{DecodeError, excerpt};

pub(super) enum Refusal {
    UnknownForm,
    DayOrMonthFirst,
    NoSuchTime,
    WrongWeekday,
    Abbreviation,
    SpanOrOffset,
    OutOfRange,
    OutOfRangeIn(EpochUnit),
    NoEpochUnit,
    DateOrNumber(&'static str),
    DayNumber,
    Implausible,
    Skipped(String),
    Repeated(String),
    NoSuchZone(String),
    Mismatch { format: String, cause: String },
}

impl Refusal {
    #[cold]
    pub fn of(&self, text: &[u8]) -> DecodeError {
        DecodeError::new(format!("cannot read {} as a time: {self}", excerpt(text)))
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const FORMAT: &str = "give a time format (TimeOptions::format)";
        const UNIT: &str = "give the epoch unit (TimeOptions::epoch_unit)";
        const RANGE: &str = "times run from the year 1677 to 2262";
        match self {
            Self::UnknownForm => write!(
                f,
                "expected RFC 3339, as in 2024-03-09T17:30:00Z, or a form like it; for any \
                 other, {FORMAT}"
            ),
            Self::DayOrMonthFirst => write!(
                f,
                "the order of day, month and year is never guessed; {FORMAT} such as \
                 \"%d.%m.%Y %H:%M:%S\" or \"%m/%d/%Y %H:%M\""
            ),
            Self::NoSuchTime => f.write_str("there is no such date or time"),
            Self::WrongWeekday => f.write_str("that date falls on another day of the week"),
            Self::Abbreviation => write!(
                f,
                "a zone's abbreviation does not fix its offset; {FORMAT} that spells the \
                 abbreviation out, and the zone (TimeOptions::zone)"
            ),
            Self::SpanOrOffset => write!(
                f,
                "it may be a span of time, or a time and its offset; keep only the start, or for an \
                 offset {FORMAT} with %:z"
            ),
            Self::OutOfRange => f.write_str(RANGE),
            Self::OutOfRangeIn(EpochUnit::SpreadsheetDays) => {
                write!(
                    f,
                    "spreadsheet days run from 61 (March 1900); {UNIT} that fits, or {FORMAT}"
                )
            }
            Self::OutOfRangeIn(unit) => {
                write!(f, "{RANGE}, and as {unit} it lies outside; {UNIT} that fits, or {FORMAT}")
            }
            Self::NoEpochUnit => write!(
                f,
                "a bare number has no unit; {UNIT} or have it inferred \
                 (TimeOptions::infer_epoch_unit)"
            ),
            Self::DateOrNumber(format) => write!(
                f,
                "it could be a date or a time since the epoch; {FORMAT} such as {format:?}, or \
                 {UNIT}"
            ),
            Self::DayNumber => {
                write!(
                    f,
                    "it could be a spreadsheet's day number; if so, {UNIT} as spreadsheet days"
                )
            }
            Self::Implausible => write!(
                f,
                "in no unit is it a time since the epoch in the years 1980 to 2099; {UNIT}, or \
                 {FORMAT}"
            ),
            Self::Skipped(zone) => write!(
                f,
                "the clocks of {zone} skipped that time; check the zone (TimeOptions::zone)"
            ),
            Self::Repeated(zone) => write!(
                f,
                "the clocks of {zone} showed that time twice; say which is meant \
                 (TimeOptions::repeated_time)"
            ),
            Self::NoSuchZone(problem) => f.write_str(problem),
            Self::Mismatch { format, cause } => {
                write!(f, "it does not fit the time format {format:?}: {cause}")
            }
        }
    }
}
