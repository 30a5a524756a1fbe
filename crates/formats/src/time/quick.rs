//! A shortcut for RFC 3339 and access log times, whose digits stand at fixed places.
//!
//! They are read for each record, in 360 and 440 instructions by cachegrind, where jiff's parsers
//! take 480 and 1,450. Whatever is declined here goes to jiff.

use jiff::civil::{Date, Time};
use jiff::tz::Offset;

use super::Written;

/// `2024-03-09T17:30:00.25+01:00` or `09/Mar/2024:17:30:00 +0100`
#[inline(always)]
pub(super) fn parse(text: &[u8]) -> Option<Written> {
    let (head, tail) = text.split_first_chunk::<11>()?;
    let (year, month, day, tail) = match (head, tail) {
        ([year @ .., b'-', m1, m2, b'-', d1, d2, b'T' | b' '], _)
        | ([year @ .., b'/', m1, m2, b'/', d1, d2, b' '], _) => {
            (year, number(&[*m1, *m2])?, [*d1, *d2], tail)
        }
        ([d1, d2, b'/', m1, m2, m3, b'/', year @ ..], [b':', tail @ ..]) => {
            let (months, _) = b"JanFebMarAprMayJunJulAugSepOctNovDec".as_chunks::<3>();
            let month = months.iter().position(|name| *name == [*m1, *m2, *m3])?;
            (year, month as i32 + 1, [*d1, *d2], tail)
        }
        _ => return None,
    };
    let &[h1, h2, b':', m1, m2, ref tail @ ..] = tail else { return None };
    let &[b':', s1, s2, ref tail @ ..] = (if tail.is_empty() { b":00" } else { tail }) else {
        return None;
    };
    let (nanos, zone) = match tail {
        [b'.' | b',', tail @ ..] => {
            let count = tail.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
            let (digits, zone) = tail.split_at_checked(count.max(1))?;
            (number(digits)? * 10_i32.pow(9 - count as u32), zone)
        }
        _ => (0, tail),
    };
    let offset = match zone {
        [] => None,
        b"Z" | b" UTC" => Some(Offset::UTC),
        [b' ', zone @ ..] | zone => Some(offset(zone)?),
    };
    let two = |digits: [u8; 2]| number(&digits).map(|number| number as i8);
    let date = Date::new(number(year)? as i16, month as i8, two(day)?).ok()?;
    let clock = Time::new(two([h1, h2])?, two([m1, m2])?, two([s1, s2])?, nanos).ok()?;
    Some(Written { date, clock: Some(clock), offset, is_leap_second: false })
}

/// `+01:00`, `+0100` or `+01`
#[inline]
pub(super) fn offset(text: &[u8]) -> Option<Offset> {
    let &[sign @ (b'+' | b'-'), h1, h2, ref rest @ ..] = text else { return None };
    let minutes = match *rest {
        [] => 0,
        [b':', m1, m2] | [m1, m2] => number(&[m1, m2]).filter(|&minutes| minutes < 60)?,
        _ => return None,
    };
    let seconds = number(&[h1, h2]).filter(|&hours| hours < 24)? * 3600 + minutes * 60;
    Offset::from_seconds(if sign == b'+' { seconds } else { -seconds }).ok()
}

#[inline]
fn number(digits: &[u8]) -> Option<i32> {
    digits.iter().try_fold(0, |n, d| d.is_ascii_digit().then(|| n * 10 + i32::from(d - b'0')))
}
