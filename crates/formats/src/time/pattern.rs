//! Reads times in a strftime-style format.

use jiff::fmt::strtime;
use jiff::tz::TimeZone;

use super::refusal::Refusal;
use super::{Written, zone};
use crate::DecodeError;

/// A format that is known to fix a time.
#[derive(Clone, Debug)]
pub(super) struct Pattern(String);

pub(super) enum Parsed {
    /// Nanoseconds since the epoch.
    Instant(i128),
    /// With the zone that the text names, if any.
    Local(Written, Option<TimeZone>),
}

impl Pattern {
    /// Tries the format by writing a time in it and reading that back.
    pub fn new(format: &str) -> Result<Self, DecodeError> {
        const SAMPLE: jiff::Timestamp = jiff::Timestamp::constant(1_732_382_156, 123_456_789);
        const SAMPLE_HOUR: i8 = 17;
        let refuse = |why: &str| {
            DecodeError::new(format!(
                "cannot use the time format {format:?}: {why}; one that works is \
                 \"%d/%m/%Y %H:%M:%S\""
            ))
        };
        let pattern = Self(format.trim_ascii().to_owned());
        let directives = format.replace("%%", "");
        if directives.matches("%m").count() + directives.matches("%F").count() > 1 {
            return Err(refuse("it has the month twice (%m is the month, %M the minute)"));
        }
        let letters = || {
            directives.split('%').skip(1).filter_map(|d| d.chars().find(char::is_ascii_alphabetic))
        };
        if letters().any(|letter| letter == 's') && letters().any(|letter| !"sfNz".contains(letter))
        {
            return Err(refuse("%s is the seconds since 1970, and %S the second of a minute"));
        }
        let sample = strtime::format(&pattern.0, &SAMPLE.to_zoned_datetime(TimeZone::UTC))
            .map_err(|error| refuse(&error.to_string()))?;
        match pattern.parse(sample.trim_ascii().as_bytes()) {
            Err(Refusal::Mismatch { cause, .. }) => Err(refuse(&cause)),
            Err(why) => Err(refuse(&why.to_string())),
            Ok(Parsed::Local(Written { clock: Some(clock), .. }, _))
                if clock.hour() != SAMPLE_HOUR =>
            {
                Err(refuse("a 12-hour clock needs %p, for AM or PM"))
            }
            Ok(_) => Ok(pattern),
        }
    }

    pub fn parse(&self, text: &[u8]) -> Result<Parsed, Refusal> {
        let mismatch = |error: jiff::Error| Refusal::Mismatch {
            format: self.0.clone(),
            cause: printable(&error.to_string()),
        };
        let parts = strtime::parse(&self.0, text).map_err(mismatch)?;
        if let Some(instant) = parts.timestamp() {
            // The parser keeps the fraction of `%s%.f` apart from the seconds.
            let fraction = i128::from(parts.subsec_nanosecond().unwrap_or(0));
            let is_negative = instant.as_second() < 0 || text.starts_with(b"-0");
            let fraction = if is_negative { -fraction } else { fraction };
            return Ok(Parsed::Instant(i128::from(instant.as_second()) * 1_000_000_000 + fraction));
        }
        let time = Written::of(&parts).map_err(mismatch)?;
        Ok(Parsed::Local(time, parts.iana_time_zone().map(zone::named).transpose()?))
    }
}

/// The parser's messages quote the input, which may be long or hold control characters.
fn printable(message: &str) -> String {
    message.chars().take(240).map(|c| if c.is_control() { '\u{FFFD}' } else { c }).collect()
}
