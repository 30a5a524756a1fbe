//! Finds the offset of a local time in a named zone.

use highwater_time::find_zone;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use super::Written;
use super::refusal::Refusal;
use crate::error::excerpt;

/// Which instant a local time stands for, when the clocks went back and showed it twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RepeatedTime {
    /// The one before the clocks changed.
    Earlier,
    /// The one after the clocks changed.
    Later,
}

pub(super) fn named(name: &str) -> Result<TimeZone, Refusal> {
    find_zone(name, || excerpt(name.as_bytes())).map_err(Refusal::NoSuchZone)
}

pub(super) fn offset(
    zone: &TimeZone,
    time: &Written,
    repeated: Option<RepeatedTime>,
) -> Result<Offset, Refusal> {
    let civil = time.date.to_datetime(time.clock.unwrap_or_default());
    let name = || zone.iana_name().unwrap_or("the zone").to_owned();
    // A date alone means the day's first instant, whatever the clocks did at midnight.
    let is_date = time.clock.is_none();
    Ok(match zone.to_ambiguous_timestamp(civil).offset() {
        AmbiguousOffset::Unambiguous { offset } => offset,
        AmbiguousOffset::Gap { before, after } => {
            let skips_whole_day = after.seconds() - before.seconds() >= 86_400;
            if !is_date || skips_whole_day {
                return Err(Refusal::Skipped(name()));
            }
            before
        }
        AmbiguousOffset::Fold { before, .. } if is_date => before,
        AmbiguousOffset::Fold { before, after } => match repeated {
            Some(RepeatedTime::Earlier) => before,
            Some(RepeatedTime::Later) => after,
            None => return Err(Refusal::Repeated(name())),
        },
    })
}
