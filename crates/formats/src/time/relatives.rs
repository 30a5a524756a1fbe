//! Reads the spellings of a date and time that leave no doubt about which part is which.

use std::ops::RangeInclusive;

use super::refusal::Refusal;
use super::written::{MONTHS, Written, epoch_days, fraction, number, offset};

/// From the weekday of 1970-01-01.
const WEEKDAYS: [&str; 7] =
    ["Thursday", "Friday", "Saturday", "Sunday", "Monday", "Tuesday", "Wednesday"];
const UNIVERSAL: [&str; 4] = ["Z", "UTC", "GMT", "UT"];
/// With their hours west. Outside RFC 2822 some mean other zones: CST is also China's.
#[rustfmt::skip]
const RFC_2822_ZONES: [(&str, i64); 8] = [
    ("EDT", 4), ("EST", 5), ("CDT", 5), ("CST", 6), ("MDT", 6), ("MST", 7), ("PDT", 7), ("PST", 8),
];

pub(super) fn parse(text: &[u8]) -> Result<Written, Refusal> {
    let mut rest = Rest { text, is_rfc_2822: false, met_abbreviation: false };
    let weekday = rest.attempt(|rest| {
        let weekday = rest.name(&WEEKDAYS)?;
        rest.gap().then_some(weekday)
    });
    let start = rest;
    let time = (rest.whole(Rest::year_first))
        .or_else(|| rest.whole(|rest| rest.day_first(weekday.is_some())))
        .or_else(|| rest.whole(Rest::month_first));
    let Some(time) = time else {
        return Err(match () {
            () if rest.met_abbreviation => Refusal::Abbreviation,
            () if start.starts_with_three_numbers() => Refusal::DayOrMonthFirst,
            () => Refusal::UnknownForm,
        });
    };
    match (weekday, epoch_days(time.date)) {
        (Some(weekday), Some(days)) if days.rem_euclid(7) != weekday => Err(Refusal::WrongWeekday),
        _ => Ok(time),
    }
}

/// The text that is still to be read.
#[derive(Clone, Copy)]
struct Rest<'a> {
    text: &'a [u8],
    is_rfc_2822: bool,
    /// Whether a reading failed at what looks like a zone's abbreviation.
    met_abbreviation: bool,
}

/// The forms.
impl Rest<'_> {
    /// `2024-03-09`, `2024/3/9`, `2024-Mar-09` or `20240309`
    fn year_first(&mut self) -> Option<Written> {
        if let Some(date) = self.number(8..=8) {
            return self.after([date / 10_000, date / 100 % 100, date % 100]);
        }
        let year = self.number(4..=4)?;
        let separator = self.one_of(b"-/.")?;
        let month = self.number(1..=2).or_else(|| self.month())?;
        self.one_of(&[separator])?;
        let day = self.number(1..=2)?;
        self.after([year, month, day])
    }

    /// `9 Mar 2024`, `09-Mar-2024` or `09/Mar/2024`
    fn day_first(&mut self, has_weekday: bool) -> Option<Written> {
        let day = self.day()?;
        self.is_rfc_2822 = self.gap();
        self.one_of(b"-/");
        let month = self.month()?;
        self.gap();
        self.one_of(b"-/");
        // `09 Mar 24` might start with the year, but not after a weekday. The pivot is RFC 2822's.
        let year = self.number(4..=4).or_else(|| {
            let year = self.number(2..=2).filter(|_| has_weekday && !self.is_at_clock())?;
            Some(year + if year < 50 { 2000 } else { 1900 })
        })?;
        self.after([year, month, day])
    }

    /// `March 9, 2024`, or `Mar  9 17:30:00 UTC 2024` with the year last
    fn month_first(&mut self) -> Option<Written> {
        let month = self.month()?;
        self.gap();
        let day = self.day()?;
        self.gap().then_some(())?;
        if let Some(year) = self.number(4..=4) {
            return self.after([year, month, day]);
        }
        let time = self.clock_and_zone([0, month, day], false)?;
        self.gap().then_some(())?;
        Some(Written { date: [self.number(4..=4)?, month, day], ..time })
    }

    /// What may follow a date.
    fn after(&mut self, date: [i64; 3]) -> Option<Written> {
        if self.text.is_empty() {
            return Some(Written { date, clock: None, nanos: 0, seconds_east: None });
        }
        let separator = self.one_of(b"Tt:_");
        if separator.is_none() {
            self.gap().then_some(())?;
            self.keyword(&["at"]);
        }
        self.blanks();
        self.clock_and_zone(date, matches!(separator, Some(b'T' | b't')))
    }

    fn clock_and_zone(&mut self, date: [i64; 3], may_be_compact: bool) -> Option<Written> {
        let (mut hour, minute, second) = if let Some(hour) = self.number(1..=2) {
            self.one_of(b":")?;
            let minute = self.number(2..=2)?;
            let second = if self.one_of(b":").is_some() { Some(self.number(2..=2)?) } else { None };
            (hour, minute, second)
        } else if let Some(clock) = self.number(6..=6) {
            (clock / 10_000, clock / 100 % 100, Some(clock % 100))
        } else {
            let clock = self.number(4..=4).filter(|_| may_be_compact)?;
            (clock / 100, clock % 100, None)
        };
        let mut nanos = 0;
        if second.is_some() && self.one_of(b".,").is_some() {
            (nanos, self.text) = fraction(self.text)?;
        }
        if let Some(half) = self.keyword(&["AM", "PM"]) {
            (1..=12).contains(&hour).then_some(())?;
            hour = hour % 12 + 12 * half as i64;
        }
        let clock = Some([hour, minute, second.unwrap_or(0)]);
        Some(Written { date, clock, nanos, seconds_east: self.zone() })
    }

    fn zone(&mut self) -> Option<i64> {
        let east = if let Some(east) = self.attempt(Self::spaced_offset) {
            // As in `+0100 CET`: the offset settles it.
            self.abbreviation();
            east
        } else if self.keyword(&UNIVERSAL).is_some() {
            self.attempt(Self::spaced_offset).unwrap_or(0)
        } else if self.is_rfc_2822
            && let Some(zone) = self.keyword(&RFC_2822_ZONES.map(|(name, _)| name))
        {
            -3600 * RFC_2822_ZONES[zone].1
        } else {
            self.met_abbreviation = { *self }.abbreviation().is_some();
            return None;
        };
        // As in `(CET)` or `[Europe/Berlin]`.
        if let [b'(', .., b')'] | [b'[', .., b']'] = self.text.trim_ascii_start() {
            self.text = &[];
        }
        Some(east)
    }

    fn starts_with_three_numbers(mut self) -> bool {
        let mut part = || self.number(1..=2).and_then(|_| self.one_of(b"/-. ")).is_some();
        part() && part() && self.number(2..=4).is_some()
    }
}

/// Their parts.
impl<'a> Rest<'a> {
    /// Reads all the text by `form`, without moving on.
    fn whole(&mut self, form: impl FnOnce(&mut Self) -> Option<Written>) -> Option<Written> {
        let mut rest = *self;
        let time = form(&mut rest).filter(|_| rest.text.is_empty());
        self.met_abbreviation |= rest.met_abbreviation;
        time
    }

    /// Moves on only if `part` is there.
    fn attempt<T>(&mut self, part: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut rest = *self;
        part(&mut rest).inspect(|_| *self = rest)
    }

    fn take_while(&mut self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.text) = self.text.split_at(self.text.iter().take_while(|b| wanted(b)).count());
        taken
    }

    fn one_of(&mut self, bytes: &[u8]) -> Option<u8> {
        let (&first, rest) = self.text.split_first().filter(|(first, _)| bytes.contains(first))?;
        self.text = rest;
        Some(first)
    }

    /// Locales put no-break spaces before AM and PM.
    fn blanks(&mut self) {
        while let [b' ' | b'\t', rest @ ..]
        | [0xC2, 0xA0, rest @ ..]
        | [0xE2, 0x80, 0xAF, rest @ ..] = self.text
        {
            self.text = rest;
        }
    }

    /// A comma, blanks or both.
    fn gap(&mut self) -> bool {
        let before = self.text.len();
        self.one_of(b",");
        self.blanks();
        self.text.len() < before
    }

    fn is_at_clock(&self) -> bool {
        self.text.starts_with(b":")
    }

    fn number(&mut self, digits: RangeInclusive<usize>) -> Option<i64> {
        self.attempt(|rest| {
            number(Some(rest.take_while(u8::is_ascii_digit)).filter(|n| digits.contains(&n.len()))?)
        })
    }

    fn day(&mut self) -> Option<i64> {
        let day = self.number(1..=2)?;
        self.keyword(&["st", "nd", "rd", "th"]);
        Some(day)
    }

    fn month(&mut self) -> Option<i64> {
        Some(self.name(&MONTHS)? + 1)
    }

    /// The place of a name that is given by its first three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        self.attempt(|rest| {
            let word = Some(rest.take_while(u8::is_ascii_alphabetic)).filter(|w| w.len() >= 3)?;
            if rest.text.starts_with(b". ") || rest.text.starts_with(b".,") {
                rest.one_of(b".");
            }
            let starts = |name: &&str| {
                name.as_bytes()
                    .get(..word.len())
                    .is_some_and(|name| name.eq_ignore_ascii_case(word))
            };
            Some(names.iter().position(starts)? as i64)
        })
    }

    /// The place of the word that comes after any blanks.
    fn keyword(&mut self, words: &[&str]) -> Option<usize> {
        self.attempt(|rest| {
            rest.blanks();
            let found = rest.take_while(u8::is_ascii_alphabetic);
            words.iter().position(|word| word.as_bytes().eq_ignore_ascii_case(found))
        })
    }

    fn abbreviation(&mut self) -> Option<()> {
        self.attempt(|rest| {
            rest.blanks();
            (3..=5).contains(&rest.take_while(u8::is_ascii_uppercase).len()).then_some(())
        })
    }

    fn spaced_offset(&mut self) -> Option<i64> {
        self.blanks();
        offset(self.take_while(|byte| matches!(byte, b'+' | b'-' | b':' | b'0'..=b'9')))
    }
}
