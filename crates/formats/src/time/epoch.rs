//! Reads numbers as times since the epoch, exactly.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use highwater_time::Timestamp;
use jiff::fmt::strtime;

use super::refusal::Refusal;
use super::unit::EpochUnit;
use crate::words::whole_number;

/// The nanoseconds for which a unit is inferred: the years 1980 to 2099.
const PLAUSIBLE: Range<i64> = 315_532_800_000_000_000..4_102_444_800_000_000_000;

/// What becomes of a bare number.
#[derive(Clone, Debug, Default)]
pub(super) enum Epoch {
    #[default]
    Refused,
    Fixed(EpochUnit),
    Inferred(Arc<Inference>),
}

impl Epoch {
    /// As [`read`](Self::read), for digits alone where no date or error has to be dealt with.
    #[inline]
    pub fn read_plain(&self, text: &[u8]) -> Option<Timestamp> {
        if !matches!(text, [b'1'..=b'9', ..]) {
            return None;
        }
        let count = whole_number(text, text.len())?;
        const POWERS: [i64; 4] = [1, 1_000, 1_000_000, 1_000_000_000];
        let in_unit = |unit: EpochUnit| {
            let nanos = i64::try_from(count).ok()?.checked_mul(POWERS[unit.scale()? as usize / 3]);
            nanos.map(Timestamp::from_nanos)
        };
        match self {
            Self::Refused => None,
            Self::Fixed(unit) => in_unit(*unit),
            Self::Inferred(inference) => {
                let unit = EpochUnit::of_digits(text.len() as i64);
                // Digits that spell a date start with 19 or more.
                let at = in_unit(unit).filter(|at| PLAUSIBLE.contains(&at.as_nanos()));
                at.filter(|_| !matches!(text, [b'1', b'9', ..] | [b'2'..=b'3', ..]))
                    .inspect(|_| inference.met(unit))
            }
        }
    }

    pub fn is_spreadsheet_days(&self) -> bool {
        matches!(self, Self::Fixed(EpochUnit::SpreadsheetDays))
    }

    pub fn read(&self, number: &Decimal<'_>) -> Result<Timestamp, Refusal> {
        if let Self::Fixed(unit) = self {
            return number.in_unit(*unit);
        }
        if let Some(format) = number.date_format() {
            return Err(Refusal::DateOrNumber(format));
        }
        let unit = EpochUnit::of_digits(number.whole_digits());
        let at = number.in_unit(unit).ok().filter(|at| PLAUSIBLE.contains(&at.as_nanos()));
        let is_padded = matches!(number.whole, [b'0', _, ..]);
        match (self, at) {
            _ if number.whole_digits() == 5 && !is_padded => Err(Refusal::DayNumber),
            (Self::Inferred(inference), Some(at)) if !is_padded => {
                inference.met(unit);
                Ok(at)
            }
            (Self::Inferred(_), _) => Err(Refusal::Implausible),
            _ => Err(Refusal::NoEpochUnit),
        }
    }
}

/// Tells the program of each inferred unit, once.
pub(super) struct Inference {
    met: [AtomicBool; 4],
    notify: Box<dyn Fn(EpochUnit) + Send + Sync>,
}

impl Inference {
    pub fn new(notify: impl Fn(EpochUnit) + Send + Sync + 'static) -> Self {
        Self { met: Default::default(), notify: Box::new(notify) }
    }

    fn met(&self, unit: EpochUnit) {
        let met = &self.met[unit as usize];
        // Loading first keeps readers from contending for the cache line.
        if !met.load(Relaxed) && !met.swap(true, Relaxed) {
            (self.notify)(unit);
        }
    }
}

impl fmt::Debug for Inference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inference").finish_non_exhaustive()
    }
}

/// A number such as `-12.5e3`, with its digits as they were written.
pub(crate) struct Decimal<'a> {
    is_negative: bool,
    whole: &'a [u8],
    fraction: &'a [u8],
    exponent: i64,
}

impl<'a> Decimal<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (is_negative, text) = sign(text);
        let (whole, text) = digits(text)?;
        let (fraction, text) = match text {
            [b'.', rest @ ..] => digits(rest)?,
            _ => (&[][..], text),
        };
        let exponent = match text {
            [] => 0,
            [b'e' | b'E', rest @ ..] => {
                const BEYOND_ANY_TEXT: i64 = 1 << 48;
                let (is_negative, rest) = sign(rest);
                let (size, []) = digits(rest)? else { return None };
                let size =
                    size.iter().fold(0, |n, d| (n * 10 + i64::from(d - b'0')).min(BEYOND_ANY_TEXT));
                if is_negative { -size } else { size }
            }
            _ => return None,
        };
        Some(Self { is_negative, whole, fraction, exponent })
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.iter().chain(self.fraction).map(|digit| digit - b'0')
    }

    /// How many digits stand before the point, written out and without leading zeros.
    fn whole_digits(&self) -> i64 {
        let first = self.digits().position(|digit| digit != 0);
        first.map_or(0, |zeros| self.whole.len() as i64 - zeros as i64 + self.exponent)
    }

    /// Writes the number as an integer, if it is one of a sane length.
    pub fn write_integer(&self, text: &mut Vec<u8>) -> Option<()> {
        let length = usize::try_from(self.whole_digits()).ok().filter(|&length| length <= 309)?;
        let mut digits = self.digits().skip_while(|&digit| digit == 0);
        text.clear();
        text.extend((self.is_negative && length > 0).then_some(b'-'));
        text.extend((0..length).map(|_| b'0' + digits.next().unwrap_or(0)));
        text.extend((length == 0).then_some(b'0'));
        digits.all(|digit| digit == 0).then_some(())
    }

    /// A format in which the digits spell a date.
    fn date_format(&self) -> Option<&'static str> {
        let formats: &[_] = match self.whole {
            _ if self.is_negative || self.exponent != 0 => &[],
            [_, _, _, _, _, _] => &["%y%m%d", "%m%d%y", "%d%m%y"],
            [b'1', b'9', ..] | [b'2', b'0', ..] => match self.whole.len() {
                8 => &["%Y%m%d"],
                10 => &["%Y%m%d%H", "%y%m%d%H%M"],
                12 => &["%Y%m%d%H%M"],
                14 => &["%Y%m%d%H%M%S"],
                15.. => &["%Y%m%d%H%M%S%f"],
                _ => &[],
            },
            [b'2' | b'3', ..] if self.whole.len() == 10 => &["%y%m%d%H%M"],
            _ => &[],
        };
        let fits =
            |format: &&str| strtime::parse(format, self.whole).is_ok_and(|t| t.to_date().is_ok());
        formats.iter().copied().find(fits)
    }

    fn in_unit(&self, unit: EpochUnit) -> Result<Timestamp, Refusal> {
        self.nanos(unit).map(Timestamp::from_nanos).ok_or(Refusal::OutOfRangeIn(unit))
    }

    /// Rounded down, as the digits of a clock time are.
    fn nanos(&self, unit: EpochUnit) -> Option<i64> {
        let mut places = self.whole.len() as i64 + self.exponent + unit.scale()?;
        let (mut size, mut has_remainder) = (0_u64, false);
        for digit in self.digits() {
            if places > 0 {
                size = size.checked_mul(10)?.checked_add(digit.into())?;
                places -= 1;
            } else {
                has_remainder |= digit != 0;
            }
        }
        if size != 0 && places > 0 {
            size = size.checked_mul(10_u64.checked_pow(places.try_into().ok()?)?)?;
        }
        let size = i128::from(size);
        (if self.is_negative { -size - i128::from(has_remainder) } else { size }).try_into().ok()
    }
}

fn sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

/// One digit or more, and the text after them.
fn digits(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let count = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    (count > 0).then(|| text.split_at(count))
}
