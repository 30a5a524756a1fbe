//! Days, weeks and months in a time zone.

use highwater_time::find_zone;
use jiff::ToSpan;
use jiff::civil::{Date, Time};
use jiff::tz::{AmbiguousOffset, TimeZone};

use crate::window::bounds::{Bounds, Nanos};

#[derive(Clone, Copy, Debug)]
pub(in crate::window) enum Period {
    Day,
    Week,
    Month,
}

#[derive(Clone, Debug)]
pub(in crate::window) struct ZonedPeriods {
    period: Period,
    zone: TimeZone,
}

impl ZonedPeriods {
    pub fn new(period: Period, zone: &str) -> Result<Self, String> {
        Ok(Self { period, zone: find_zone(zone, || format!("{zone:?}"))? })
    }

    pub fn descriptor(&self) -> String {
        let periods = match self.period {
            Period::Day => "days",
            Period::Week => "weeks",
            Period::Month => "months",
        };
        format!("calendar {periods} in {}", self.zone.iana_name().unwrap_or("an unnamed zone"))
    }

    pub fn containing(&self, time: Nanos) -> Bounds {
        self.find(time).expect("jiff's years reach far beyond those of timestamps")
    }

    fn find(&self, time: Nanos) -> Result<Bounds, jiff::Error> {
        let date = self.zone.to_datetime(jiff::Timestamp::from_nanosecond(time)?).date();
        let (mut first, length) = match self.period {
            Period::Day => (date, 1.day()),
            Period::Week => {
                (date.checked_sub(date.weekday().to_monday_zero_offset().days())?, 1.week())
            }
            Period::Month => (date.first_of_month(), 1.month()),
        };
        // Where clocks go back across midnight, the old date comes again after the new day began.
        loop {
            let next = first.checked_add(length)?;
            let bounds =
                Bounds { start: self.first_instant(first)?, end: self.first_instant(next)? };
            if time < bounds.end {
                return Ok(bounds);
            }
            first = next;
        }
    }

    fn first_instant(&self, date: Date) -> Result<Nanos, jiff::Error> {
        let midnight = self.zone.to_ambiguous_timestamp(date.to_datetime(Time::midnight()));
        let earlier = midnight.earlier()?;
        // A skipped midnight: the day begins when the clocks jump.
        let is_skipped = matches!(midnight.offset(), AmbiguousOffset::Gap { .. });
        let jump = is_skipped.then(|| self.zone.following(earlier).next()).flatten();
        Ok(jump.map_or(earlier, |jump| jump.timestamp()).as_nanosecond())
    }
}
