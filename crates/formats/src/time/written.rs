//! A date and clock time as they were written, and the quick reading of plain RFC 3339.

/// A time as it was written, not yet checked against the calendar.
#[derive(Clone, Copy)]
pub(super) struct Written {
    pub date: [i64; 3],
    /// `None` for a date alone.
    pub clock: Option<[i64; 3]>,
    pub nanos: i64,
    pub seconds_east: Option<i64>,
}

/// `2024-03-09T17:30:00.25+01:00`. All but the tail stands at fixed places, so nothing is searched.
#[inline]
pub(super) fn rfc_3339(text: &[u8]) -> Option<Written> {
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
        clock: Some(clock(&head[11..])?),
        nanos,
        seconds_east: match zone {
            [] => None,
            [b'Z' | b'z'] => Some(0),
            _ => Some(offset(zone)?),
        },
    })
}

/// `09/Mar/2024:17:30:00 +0100`, likewise.
#[inline]
pub(super) fn access_log(text: &[u8]) -> Option<Written> {
    let (head, zone) = text.split_first_chunk::<21>()?;
    if head[2] != b'/' || head[6] != b'/' || head[11] != b':' || head[20] != b' ' {
        return None;
    }
    let month = MONTHS.iter().position(|name| name.as_bytes()[..3] == head[3..6])? as i64 + 1;
    Some(Written {
        date: [number(&head[7..11])?, month, number(&head[..2])?],
        clock: Some(clock(&head[12..20])?),
        nanos: 0,
        seconds_east: Some(offset(zone)?),
    })
}

#[rustfmt::skip]
pub(super) const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
];

#[inline]
fn clock(text: &[u8]) -> Option<[i64; 3]> {
    let &[h1, h2, b':', m1, m2, b':', s1, s2] = text else { return None };
    Some([number(&[h1, h2])?, number(&[m1, m2])?, number(&[s1, s2])?])
}

/// The nanoseconds that follow a decimal point, and the text after them.
#[inline(always)]
pub(super) fn fraction(text: &[u8]) -> Option<(i64, &[u8])> {
    let digits = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let kept = digits.min(9);
    let nanos = number(&text[..kept])? * 10_i64.pow(9 - kept as u32);
    (digits > 0).then_some((nanos, &text[digits..]))
}

/// `+01:00`, `+0100` or `+01`, in seconds east of UTC.
pub(super) fn offset(text: &[u8]) -> Option<i64> {
    let &[sign @ (b'+' | b'-'), h1, h2, ref rest @ ..] = text else { return None };
    let minutes = match *rest {
        [] => 0,
        [b':', m1, m2] | [m1, m2] => number(&[m1, m2])?,
        _ => return None,
    };
    let hours = number(&[h1, h2])?;
    let seconds = hours * 3600 + minutes * 60;
    (hours < 24 && minutes < 60).then_some(if sign == b'+' { seconds } else { -seconds })
}

/// Callers pass at most 18 digits.
#[inline]
pub(super) fn number(digits: &[u8]) -> Option<i64> {
    digits.iter().try_fold(0, |n, d| d.is_ascii_digit().then(|| n * 10 + i64::from(d - b'0')))
}

/// Days since 1970-01-01, if there is such a date.
#[inline(always)]
pub(super) fn epoch_days([year, month, day]: [i64; 3]) -> Option<i64> {
    let days_in_month = match month {
        1 | 3 | 5 | 7 | 8 | 10 | 12 => 31,
        4 | 6 | 9 | 11 => 30,
        2 => 28 + i64::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        _ => return None,
    };
    if day < 1 || day > days_in_month {
        return None;
    }
    // Counting years from March puts the leap day last.
    const MARCH_OF_YEAR_0_TO_EPOCH: i64 = 719_468;
    let (year, month) = if month > 2 { (year, month - 3) } else { (year - 1, month + 9) };
    let before_year = year * 365 + year / 4 - year / 100 + year / 400;
    Some(before_year + (153 * month + 2) / 5 + day - 1 - MARCH_OF_YEAR_0_TO_EPOCH)
}

impl Written {
    /// Seconds since the epoch, as if the time were in UTC.
    #[inline(always)]
    pub fn local_seconds(&self) -> Option<i64> {
        let [hour, minute, second] = self.clock.unwrap_or_default();
        if hour > 23 || minute > 59 || second > 59 {
            return None;
        }
        Some(epoch_days(self.date)? * 86_400 + hour * 3600 + minute * 60 + second)
    }
}
