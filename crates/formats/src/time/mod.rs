//! Reads the times found in files.

mod epoch;
mod layout;
mod pattern;
mod quick;
mod refusal;
mod spreadsheet;
#[cfg(test)]
mod tests;
mod unit;
mod zone;

use std::sync::Arc;

use highwater_time::Timestamp;
use jiff::civil::{Date, Time, date};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::{Offset, TimeZone};

pub(crate) use self::epoch::Decimal;
use self::epoch::{Epoch, Inference};
use self::pattern::{Parsed, Pattern};
use self::refusal::Refusal;
pub use self::unit::EpochUnit;
pub use self::zone::RepeatedTime;
use crate::error::DecodeError;

/// How times are read from text and numbers, and [printed](Self::print).
///
/// | Form | Examples | Needs |
/// |---|---|---|
/// | RFC 3339 | `2024-03-09T17:30:00.25+01:00` | |
/// | its relatives | `2024-03-09 17:30`, `2024/03/09 17:30:00,25 UTC`, `20240309T173000+01` | |
/// | a date alone, as the day's first instant | `2024-03-09`, `9 March 2024` | |
/// | RFC 2822 | `Sat, 09 Mar 2024 17:30:00 +0100`, `9 Mar 2024 12:30 EST` | |
/// | English month names | `March 9, 2024 5:30 PM`, `Sat Mar  9 17:30:00 2024` | |
/// | access log | `09/Mar/2024:17:30:00 +0100` | |
/// | time since the epoch | `1710005400`, `1710005400250.5`, `1.7100054e9` | [`epoch_unit`] or [`infer_epoch_unit`] |
/// | spreadsheet days | `45360.72917` | [`epoch_unit`] |
/// | anything else | `03/04/2024`, `20240309` | [`format`] |
///
/// A time without an offset is in UTC, or in the [`zone`](Self::zone). Blanks around a time are
/// ignored, and digits beyond the nanosecond round down. A leap second reads as the second before
/// it. A weekday must fit its date. Times run from the year 1677 to 2262.
///
/// ```
/// # use highwater_formats::TimeOptions;
/// let times = TimeOptions::new().format("%d.%m.%Y %H:%M")?.zone("Europe/Berlin")?;
/// assert_eq!(times.parse("03.04.2024 12:00")?.to_string(), "2024-04-03T10:00:00Z");
/// # Ok::<(), highwater_formats::DecodeError>(())
/// ```
///
/// [`epoch_unit`]: Self::epoch_unit
/// [`infer_epoch_unit`]: Self::infer_epoch_unit
/// [`format`]: Self::format
#[derive(Clone, Debug, Default)]
pub struct TimeOptions {
    epoch: Epoch,
    pattern: Option<Pattern>,
    zone: Option<TimeZone>,
    repeated: Option<RepeatedTime>,
}

impl TimeOptions {
    /// Reads the forms that need no option, in UTC.
    pub const fn new() -> Self {
        Self { epoch: Epoch::Refused, pattern: None, zone: None, repeated: None }
    }

    /// Reads a bare number as so many `unit`s since 1970-01-01T00:00:00Z. Fractions and exponents
    /// are read exactly, not through a float.
    #[must_use]
    pub fn epoch_unit(self, unit: EpochUnit) -> Self {
        Self { epoch: Epoch::Fixed(unit), ..self }
    }

    /// Reads a bare number in the unit, from seconds to nanoseconds, that puts it in the years 1980
    /// to 2099. Other numbers are refused, as are digits that start with a zero or spell a date, as
    /// `2024030917` does.
    ///
    /// `notify` runs once for each unit, on the thread that first meets it. Clones of these options
    /// share that memory.
    ///
    /// ```
    /// # use highwater_formats::TimeOptions;
    /// let times = TimeOptions::new().infer_epoch_unit(|unit| eprintln!("times are in {unit}"));
    /// assert_eq!(times.parse("1710005400")?, times.parse("1710005400000")?);
    /// # Ok::<(), highwater_formats::DecodeError>(())
    /// ```
    #[must_use]
    pub fn infer_epoch_unit(self, notify: impl Fn(EpochUnit) + Send + Sync + 'static) -> Self {
        Self { epoch: Epoch::Inferred(Arc::new(Inference::new(notify))), ..self }
    }

    /// Reads times in this strftime-style format, and in no other form.
    ///
    /// | Part | Directives |
    /// |---|---|
    /// | date | `%Y`, `%y` (1969 to 2068), `%m`, `%b`, `%B`, `%d`, `%j`, `%a`, `%A`, `%F` |
    /// | clock | `%H`, `%I` with `%p`, `%M`, `%S`, `%T`, `%f`, `%.f` (an optional fraction) |
    /// | zone | `%z` (`+0100`), `%:z` (`+01:00`), `%Q` (`Europe/Berlin`) |
    /// | other | `%s` (epoch seconds, with no date or clock beside it), `%%` |
    ///
    /// # Errors
    ///
    /// If the format cannot be read, or does not fix a time: it lacks the year, say.
    pub fn format(self, format: &str) -> Result<Self, DecodeError> {
        Ok(Self { pattern: Some(Pattern::new(format)?), ..self })
    }

    /// Sets the IANA zone, such as `Europe/Berlin`, of times that have no offset of their own.
    ///
    /// A time that the zone's clocks skipped is unreadable. So is one that they showed twice,
    /// unless [`repeated_time`](Self::repeated_time) says which is meant.
    ///
    /// # Errors
    ///
    /// If the machine's time zone database has no such zone.
    pub fn zone(self, name: &str) -> Result<Self, DecodeError> {
        let zone = zone::named(name).map_err(|why| DecodeError::new(why.to_string()))?;
        Ok(Self { zone: Some(zone), ..self })
    }

    /// Says how to read a local time that came twice because the clocks went back. Either choice
    /// puts the records of both hours into one.
    #[must_use]
    pub fn repeated_time(self, choice: RepeatedTime) -> Self {
        Self { repeated: Some(choice), ..self }
    }

    /// Reads one time. An error quotes the text, and names the option that would settle it.
    #[inline]
    pub fn parse(&self, text: &str) -> Result<Timestamp, DecodeError> {
        self.parse_bytes(text.as_bytes())
    }

    /// Writes a time as the [zone](Self::zone)'s clocks showed it. `format` has the
    /// [same directives](Self::format), and `%G` and `%V` for an ISO week's year and number. It
    /// need not fix a time. Any other directive is no error, but what it writes is not promised.
    ///
    /// ```
    /// # use highwater_formats::TimeOptions;
    /// let berlin = TimeOptions::new().zone("Europe/Berlin")?;
    /// let midnight = berlin.parse("2026-03-31T22:00:00Z")?;
    /// assert_eq!(berlin.print(midnight, "%FT%T%:z"), "2026-04-01T00:00:00+02:00");
    /// assert_eq!(berlin.print(midnight, "%B %Y, week %V"), "April 2026, week 14");
    /// # Ok::<(), highwater_formats::DecodeError>(())
    /// ```
    pub fn print(&self, time: Timestamp, format: &str) -> String {
        let instant = jiff::Timestamp::from_nanosecond(time.as_nanos().into())
            .expect("jiff's years reach far beyond those of timestamps");
        let zone = self.zone.clone().unwrap_or(TimeZone::UTC);
        instant.to_zoned_datetime(zone).strftime(format).to_string()
    }

    /// Reads what a log format says of its time, unless a format is set. A layout that cannot be
    /// read back leaves the forms that need none.
    pub(crate) fn or_layout(self, layout: &str) -> Self {
        match layout {
            "msec" => self.epoch_unit(EpochUnit::Milliseconds),
            "usec" => self.epoch_unit(EpochUnit::Microseconds),
            _ => Self { pattern: self.pattern.or_else(|| Pattern::new(layout).ok()), ..self },
        }
    }

    pub(crate) fn parse_bytes(&self, text: &[u8]) -> Result<Timestamp, DecodeError> {
        if self.pattern.is_none() {
            if let Some(time) = quick::parse(text) {
                return match time.offset.or(self.zone.is_none().then_some(Offset::UTC)) {
                    Some(offset) => time.at(offset),
                    None => self.place(time, self.zone.as_ref()),
                }
                .map_err(|why| why.of(text));
            }
            if let Some(at) = self.epoch.read_plain(text) {
                return Ok(at);
            }
        }
        self.parse_any_form(text)
    }

    /// Reads a date and a time of day as one text, with a space between them.
    pub(crate) fn parse_pair(&self, day: &[u8], clock: &[u8]) -> Result<Timestamp, DecodeError> {
        let (mut day, mut clock) = (day.trim_ascii().to_vec(), clock.trim_ascii().to_vec());
        if self.pattern.is_none() {
            if self.epoch.is_spreadsheet_days() {
                let local = |text: &[u8]| spreadsheet::local_time(text);
                if let Some(time) = local(&day).filter(|time| time.date() >= FIRST_SPREADSHEET_DAY)
                {
                    day = time.to_string().into();
                }
                if let Some(time) = local(&clock).filter(|time| time.date() == date(1899, 12, 30)) {
                    clock = time.time().to_string().into();
                }
            } else if day.len() != "20240309".len() && Decimal::parse(&day).is_some() {
                self.parse_any_form(&day)?;
            }
            if let [.., b':', _, _, b'-', _, _, b':', _, _] = clock[..]
                && clock.len() <= "09:00-10:00".len()
            {
                return Err(Refusal::SpanOrOffset.of(&clock));
            }
            // Exports often write a date as its midnight.
            if let Some(time) = quick::parse(&day)
                && (time.clock, time.offset) == (Some(Time::midnight()), None)
            {
                day = time.date.to_string().into();
            }
        }
        self.parse_bytes(&[day, clock].join(&b' '))
    }

    #[inline(never)]
    fn parse_any_form(&self, text: &[u8]) -> Result<Timestamp, DecodeError> {
        self.read(text.trim_ascii()).map_err(|why| why.of(text))
    }

    fn read(&self, text: &[u8]) -> Result<Timestamp, Refusal> {
        if let Some(pattern) = &self.pattern {
            return match pattern.parse(text)? {
                Parsed::Instant(nanos) => in_range(nanos),
                Parsed::Local(time, zone) => self.place(time, zone.as_ref().or(self.zone.as_ref())),
            };
        }
        let days =
            self.epoch.is_spreadsheet_days().then(|| spreadsheet::local_time(text)).flatten();
        let time = if let Some(local) = days.filter(|time| time.date() >= FIRST_SPREADSHEET_DAY) {
            let clock = Some(local.time()).filter(|&clock| clock != Time::midnight());
            Written { date: local.date(), clock, offset: None, is_leap_second: false }
        } else if let Some(number) = Decimal::parse(text) {
            return self.epoch.read(&number);
        } else {
            let offset = self.zone.as_ref().map(|zone| zone.to_offset(jiff::Timestamp::UNIX_EPOCH));
            layout::parse(text, offset.is_none_or(|offset| offset <= Offset::UTC))?
        };
        self.place(time, self.zone.as_ref())
    }

    fn place(&self, time: Written, zone: Option<&TimeZone>) -> Result<Timestamp, Refusal> {
        let at = time.at(match (time.offset, zone) {
            (None, Some(zone)) => zone::offset(zone, &time, self.repeated)?,
            (offset, _) => offset.unwrap_or(Offset::UTC),
        })?;
        // Leap seconds come only at the end of a day in UTC.
        if time.is_leap_second && (at.as_nanos().div_euclid(1_000_000_000) + 1) % 86_400 != 0 {
            return Err(Refusal::NoSuchTime);
        }
        Ok(at)
    }
}

/// Spreadsheets disagree on the days before it, as Excel counts a 29 February 1900.
const FIRST_SPREADSHEET_DAY: Date = date(1900, 3, 1);

/// A time as it was written, before a zone is applied.
#[derive(Clone, Copy)]
struct Written {
    date: Date,
    /// `None` for a date alone.
    clock: Option<Time>,
    offset: Option<Offset>,
    /// Whether the second was 60, for which `clock` has 59.
    is_leap_second: bool,
}

impl Written {
    fn of(parts: &BrokenDownTime) -> Result<Self, jiff::Error> {
        let (date, clock) = (parts.to_date()?, parts.to_time()?);
        let clock = parts.hour().map(|_| clock);
        Ok(Self { date, clock, offset: parts.offset(), is_leap_second: false })
    }

    #[inline(always)]
    fn at(&self, offset: Offset) -> Result<Timestamp, Refusal> {
        let local = self.date.to_datetime(self.clock.unwrap_or(Time::midnight()));
        in_range(offset.to_timestamp(local).map_err(|_| Refusal::OutOfRange)?.as_nanosecond())
    }
}

#[inline]
fn in_range(nanos: i128) -> Result<Timestamp, Refusal> {
    nanos.try_into().map(Timestamp::from_nanos).map_err(|_| Refusal::OutOfRange)
}
