//! Reads the times found in files.

use highwater_time::Timestamp;

use crate::error::{DecodeError, excerpt};

const MONTHS: [&[u8; 3]; 12] = [
    b"Jan", b"Feb", b"Mar", b"Apr", b"May", b"Jun", b"Jul", b"Aug", b"Sep", b"Oct", b"Nov", b"Dec",
];

/// Reads RFC 3339, with `T` or a space, or the time of an access log. A time with no zone is UTC.
/// Digits beyond the nanosecond are dropped.
///
/// ```
/// # use highwater_formats::parse_time;
/// let at = parse_time("2024-03-09T17:30:00Z")?;
/// assert_eq!(parse_time("2024-03-09 17:30:00")?, at);
/// assert_eq!(parse_time("09/Mar/2024:18:30:00 +0100")?, at);
/// assert!(parse_time("03/09/2024 17:30:00").is_err());
/// # Ok::<(), highwater_formats::DecodeError>(())
/// ```
pub fn parse_time(text: &str) -> Result<Timestamp, DecodeError> {
    parse_time_bytes(text.as_bytes())
}

/// How times written as text are read.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct TimeOptions {}

impl TimeOptions {
    /// The defaults.
    pub const fn new() -> Self {
        Self {}
    }

    /// Reads one time.
    pub fn parse(&self, text: &str) -> Result<Timestamp, DecodeError> {
        self.parse_bytes(text.as_bytes())
    }

    #[inline]
    pub(crate) fn parse_bytes(&self, text: &[u8]) -> Result<Timestamp, DecodeError> {
        parse_time_bytes(text)
    }
}

fn parse_time_bytes(text: &[u8]) -> Result<Timestamp, DecodeError> {
    let refuse = |why| DecodeError::new(format!("cannot read {} as a time: {why}", excerpt(text)));
    let Some(time) = rfc_3339(text).or_else(|| access_log(text)) else {
        return Err(refuse("expected RFC 3339, as in 2024-03-09T17:30:00Z or 2024-03-09 17:30:00"));
    };
    let seconds = time.epoch_seconds().ok_or_else(|| refuse("there is no such date or time"))?;
    let nanos = i128::from(seconds) * 1_000_000_000 + i128::from(time.nanos);
    let nanos = nanos.try_into().map_err(|_| refuse("times run from the year 1677 to 2262"))?;
    Ok(Timestamp::from_nanos(nanos))
}

/// A time as it was written, not yet checked against the calendar.
struct Written {
    date: [i64; 3],
    clock: [i64; 3],
    nanos: i64,
    seconds_east: i64,
}

/// `2024-03-09T17:30:00.25+01:00`. All but the tail stands at fixed places, so nothing is searched.
#[inline]
fn rfc_3339(text: &[u8]) -> Option<Written> {
    let (head, tail) = text.split_first_chunk::<19>()?;
    if head[4] != b'-' || head[7] != b'-' || !matches!(head[10], b'T' | b't' | b' ') {
        return None;
    }
    let (nanos, zone) = match tail {
        [b'.', rest @ ..] => fraction(rest)?,
        _ => (0, tail),
    };
    Some(Written {
        date: [number(&head[..4])?, number(&head[5..7])?, number(&head[8..10])?],
        clock: clock(&head[11..])?,
        nanos,
        seconds_east: if matches!(zone, [] | [b'Z' | b'z']) { 0 } else { offset(zone)? },
    })
}

/// `09/Mar/2024:17:30:00 +0100`
fn access_log(text: &[u8]) -> Option<Written> {
    let (head, zone) = text.split_first_chunk::<20>()?;
    if head[2] != b'/' || head[6] != b'/' || head[11] != b':' {
        return None;
    }
    let month = MONTHS.iter().position(|name| name[..] == head[3..6])? as i64 + 1;
    Some(Written {
        date: [number(&head[7..11])?, month, number(&head[..2])?],
        clock: clock(&head[12..])?,
        nanos: 0,
        seconds_east: if zone.is_empty() { 0 } else { offset(zone.strip_prefix(b" ")?)? },
    })
}

#[inline]
fn clock(text: &[u8]) -> Option<[i64; 3]> {
    let &[h1, h2, b':', m1, m2, b':', s1, s2] = text else { return None };
    Some([number(&[h1, h2])?, number(&[m1, m2])?, number(&[s1, s2])?])
}

/// The nanoseconds that follow a decimal point, and the text after them.
#[inline]
fn fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let kept = digits.min(9);
    let nanos = number(&text[..kept])? * 10_i64.pow(9 - kept as u32);
    (digits > 0).then_some((nanos, &text[digits..]))
}

fn offset(text: &[u8]) -> Option<i64> {
    let (&[sign @ (b'+' | b'-'), h1, h2, b':', m1, m2] | &[sign @ (b'+' | b'-'), h1, h2, m1, m2]) =
        text
    else {
        return None;
    };
    let (hours, minutes) = (number(&[h1, h2])?, number(&[m1, m2])?);
    let seconds = hours * 3600 + minutes * 60;
    (hours < 24 && minutes < 60).then_some(if sign == b'+' { seconds } else { -seconds })
}

#[inline]
fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |n, d| d.is_ascii_digit().then(|| n * 10 + i64::from(d - b'0')))
}

impl Written {
    #[inline]
    fn epoch_seconds(&self) -> Option<i64> {
        let ([year, month, day], [hour, minute, second]) = (self.date, self.clock);
        let days_in_month = match month {
            1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
            4 | 6 | 9 | 11 => 30,
            2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
            _ => return None,
        };
        if day < 1 || day > days_in_month || hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        // Counting years from March puts the leap day last.
        const MARCH_OF_YEAR_0_TO_EPOCH: i64 = 719_468;
        let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
        let before_year = year * 365 + year / 4 - year / 100 + year / 400;
        let days = before_year + (153 * month + 2) / 5 + day - 1 - MARCH_OF_YEAR_0_TO_EPOCH;
        Some(days * 86_400 + hour * 3600 + minute * 60 + second - self.seconds_east)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_jiff_over_the_whole_range() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random: Vec<i64> = (0..5_000).map(|_| rng.i64(..)).collect();
        for nanos in random.into_iter().chain([i64::MIN, -1, 0, i64::MAX]) {
            let time = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap();
            let zone = jiff::tz::Offset::from_seconds(rng.i32(-1439..1440) * 60).unwrap();
            for text in [time.to_string(), time.display_with_offset(zone).to_string()] {
                assert_eq!(parse_time(&text), Ok(Timestamp::from_nanos(nanos)), "{text}");
            }
        }
    }

    #[test]
    fn every_spelling_gives_the_same_instant() {
        for text in [
            "2024-02-29t17:30:00z",
            "2024-02-29 17:30:00",
            "2024-02-29T17:30:00.0000000009",
            "2024-03-01T03:00:00+0930",
            "29/Feb/2024:17:30:00",
            "29/Feb/2024:10:30:00 -0700",
        ] {
            assert_eq!(parse_time(text).unwrap().to_string(), "2024-02-29T17:30:00Z", "{text}");
        }
    }

    #[test]
    fn what_is_not_a_time_is_refused_with_the_reason() {
        for (text, reason) in [
            ("", "expected RFC 3339"),
            ("1700000000", "expected RFC 3339"),
            ("2024-03-09", "expected RFC 3339"),
            ("2024-03-09T17:30:00.Z", "expected RFC 3339"),
            ("2024-03-09T17:30:00 PM", "expected RFC 3339"),
            ("2024-03-09T17:30:00+24:00", "expected RFC 3339"),
            ("09/Mrz/2024:17:30:00", "expected RFC 3339"),
            ("2100-02-29T00:00:00Z", "no such date"),
            ("2024-13-01T00:00:00Z", "no such date"),
            ("2024-03-00T00:00:00Z", "no such date"),
            ("2024-03-09T24:00:00Z", "no such date"),
            ("0000-01-01T00:00:00Z", "1677 to 2262"),
            ("9999-12-31T23:59:59Z", "1677 to 2262"),
        ] {
            let error = parse_time(text).unwrap_err().to_string();
            assert!(error.contains(reason) && error.contains(text), "{error}");
        }
    }
}
