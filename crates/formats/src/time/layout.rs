//! Picks the strftime layout of a time whose parts leave no doubt, and has jiff read it.

use jiff::fmt::strtime;
use jiff::tz::Offset;

use super::refusal::Refusal;
use super::{Written, quick};

// A letter is a strftime directive, `8`, `6` and `4` are compact forms, and a space is any gap.
const DATES: [&str; 12] = [
    "Y-m-d", "Y/m/d", "Y.m.d", "8", "b d Y", "d-b-Y", "d/b/Y", "d-b Y", "d b-Y", "Y-b-d", "Y/b/d",
    "Y.b.d",
];
const UNCLEAR_DATES: [&str; 8] =
    ["d/m/y", "d-m-y", "d.m.y", "d m y", "d/m/Y", "d-m-Y", "d.m.Y", "d m Y"];
const CLOCKS: [&str; 7] = ["H:M:S.f", "H:M:S,f", "H:M:S", "H:M", "6.f", "6,f", "6"];
#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June",
    "July", "August", "September", "October", "November", "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
/// Outside RFC 2822 some of these mean other zones: CST is also China's.
const RFC_2822_ZONES: [&str; 8] = ["EDT", "EST", "CDT", "CST", "MDT", "MST", "PDT", "PST"];

pub(super) fn parse(text: &[u8], may_be_american: bool) -> Result<Written, Refusal> {
    let buffer = || Vec::with_capacity(64);
    let mut found = Layout { rest: text, format: buffer(), text: buffer(), ..Layout::default() };
    let has_weekday = found.take("a ");
    // `09 Mar 24` might start with the year, but not after a weekday.
    let is_whole = if found.take("d b Y") || has_weekday && found.take("d b y") {
        found.after_date(may_be_american)
    } else if found.any(&DATES) || has_weekday && found.any(&["d-b-y", "d/b/y"]) {
        found.after_date(false)
    } else if found.any(&UNCLEAR_DATES) {
        return Err(Refusal::DayOrMonthFirst);
    } else {
        found.take("b d ") && found.any(&CLOCKS) && found.after_clock(false) && found.take(" Y")
    };
    if !is_whole || !found.rest.is_empty() {
        return Err(if found.has_abbreviation {
            Refusal::Abbreviation
        } else {
            Refusal::UnknownForm
        });
    }
    let mut parts = strtime::parse(&found.format, &found.text).map_err(|_| Refusal::NoSuchTime)?;
    let weekday = parts.weekday();
    parts.set_weekday(None);
    let time = Written::of(&parts).map_err(|_| Refusal::NoSuchTime)?;
    if weekday.is_some_and(|weekday| weekday != time.date.weekday()) {
        return Err(Refusal::WrongWeekday);
    }
    Ok(Written { offset: found.offset, is_leap_second: found.is_leap_second, ..time })
}

#[derive(Default)]
struct Layout<'a> {
    rest: &'a [u8],
    /// The directives so far, and the parts of the text as they need them.
    format: Vec<u8>,
    text: Vec<u8>,
    offset: Option<Offset>,
    has_abbreviation: bool,
    is_leap_second: bool,
}

impl<'a> Layout<'a> {
    fn after_date(&mut self, is_rfc_2822: bool) -> bool {
        if self.rest.is_empty() {
            return true;
        }
        let is_iso = self.any(&["T", "t"]);
        if !is_iso && !self.any(&[":", "_"]) {
            self.take(" ");
            self.word(&["at"]);
        }
        self.blanks();
        (self.any(&CLOCKS) || is_iso && self.take("4")) && self.after_clock(is_rfc_2822)
    }

    fn after_clock(&mut self, is_rfc_2822: bool) -> bool {
        if let Some(half) = self.word(&["AM", "PM"]) {
            self.format.iter_mut().filter(|letter| **letter == b'H').for_each(|hour| *hour = b'I');
            self.push("%p", [b"AM", b"PM"][half]);
        }
        if self.word(&["Z", "UTC", "GMT", "UT"]).is_some() {
            self.offset = Some(Offset::UTC);
        } else if is_rfc_2822 && let Some(zone) = self.word(&RFC_2822_ZONES) {
            self.offset = Some(Offset::constant(-4 - (zone as i8 + 1) / 2));
        }
        self.blanks();
        let digits = self.run(|byte| b"+-:0123456789".contains(byte));
        if self.offset.is_none_or(|named| named == Offset::UTC)
            && let Some(offset) = quick::offset(digits)
        {
            (self.offset, self.rest) = (Some(offset), self.rest[digits.len()..].trim_ascii_start());
        }
        // The offset settles what follows it: `CET`, `(CET)` or `[Europe/Berlin]`.
        let letters = self.run(u8::is_ascii_uppercase).len();
        if (3..=5).contains(&letters) {
            self.has_abbreviation = digits.is_empty() || self.offset.is_none();
            self.rest = self.rest[letters..].trim_ascii_start();
        }
        if self.offset.is_some() && matches!(self.rest, [b'(', .., b')'] | [b'[', .., b']']) {
            self.rest = &[];
        }
        !self.has_abbreviation
    }

    fn any(&mut self, forms: &[&str]) -> bool {
        forms.iter().any(|form| self.take(form))
    }

    /// Moves on only if all of `form` is there.
    fn take(&mut self, form: &str) -> bool {
        let (rest, format, text) = (self.rest, self.format.len(), self.text.len());
        form.bytes().all(|letter| self.part(letter)) || {
            self.rest = rest;
            self.format.truncate(format);
            self.text.truncate(text);
            false
        }
    }

    fn part(&mut self, letter: u8) -> bool {
        let digits = self.run(u8::is_ascii_digit);
        let (directive, kept) = match (letter, digits.len()) {
            (b'Y', 4) => ("%Y", digits),
            (b'm', 1 | 2) => ("%m", digits),
            (b'd', 1 | 2) => ("%d", digits),
            (b'H', 1 | 2) => ("%H", digits),
            (b'M', 2) => ("%M", digits),
            (b'S', 2) => ("%S", digits),
            (b'f', count @ 1..) => ("%f", &digits[..count.min(9)]),
            (b'8', 8) => ("%Y%m%d", digits),
            (b'6', 6) => ("%H%M%S", digits),
            (b'4', 4) => ("%H%M", digits),
            // The century is RFC 2822's. In `9 Mar 17:30:00` the hour is no year.
            (b'y', 2) if self.rest.get(2) != Some(&b':') => {
                self.text.extend(if digits[0] < b'5' { b"20" } else { b"19" });
                ("%Y", digits)
            }
            (b'a', _) => return self.name("%a", &WEEKDAYS),
            (b'b', _) => return self.name("%b", &MONTHS),
            (b' ', _) => {
                self.rest = self.rest.strip_prefix(b",").unwrap_or(self.rest);
                self.blanks();
                return true;
            }
            (b'T' | b't' | b',' | b'-' | b'.' | b'/' | b':' | b'_', _) => {
                return self.rest.strip_prefix(&[letter]).map(|rest| self.rest = rest).is_some();
            }
            _ => return false,
        };
        self.push(directive, kept);
        self.rest = &self.rest[digits.len()..];
        self.is_leap_second |= directive.ends_with('S') && digits.ends_with(b"60");
        if letter == b'd' {
            self.word(&["st", "nd", "rd", "th"]);
        }
        true
    }

    /// One of `names`, by its first three letters or more.
    fn name(&mut self, directive: &str, names: &[&str]) -> bool {
        let word = self.run(u8::is_ascii_alphabetic);
        let fits = |name: &&str| name.get(..word.len()).is_some_and(|name| is(name, word));
        let is_name = word.len() >= 3 && names.iter().any(fits);
        if is_name {
            self.push(directive, &word[..3]);
            let has_point = matches!(self.rest[word.len()..], [b'.', b' ' | b',', ..]);
            self.rest = &self.rest[word.len() + usize::from(has_point)..];
        }
        is_name
    }

    /// Which of `words` comes after any blanks.
    fn word(&mut self, words: &[&str]) -> Option<usize> {
        let before = self.rest;
        self.blanks();
        let found = self.run(u8::is_ascii_alphabetic);
        let place = words.iter().position(|word| is(word, found));
        self.rest = if place.is_some() { &self.rest[found.len()..] } else { before };
        place
    }

    /// Locales put no-break spaces before AM and PM.
    fn blanks(&mut self) {
        while let [b' ' | b'\t', rest @ ..]
        | [0xC2, 0xA0, rest @ ..]
        | [0xE2, 0x80, 0xAF, rest @ ..] = self.rest
        {
            self.rest = rest;
        }
    }

    fn run(&self, wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        &self.rest[..self.rest.iter().take_while(|byte| wanted(byte)).count()]
    }

    fn push(&mut self, directive: &str, text: &[u8]) {
        for (all, part) in [(&mut self.format, directive.as_bytes()), (&mut self.text, text)] {
            all.extend_from_slice(part);
            all.push(b' ');
        }
    }
}

fn is(word: &str, found: &[u8]) -> bool {
    word.as_bytes().eq_ignore_ascii_case(found)
}
