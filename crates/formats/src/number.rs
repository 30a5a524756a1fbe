//! Decimal marks and groups of thousands in numbers that are written as text.

use std::borrow::Cow;

/// What is known of the mark before a number's fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DecimalMark {
    Point,
    Comma,
    /// Not set, in a format that writes points: `1.234` has a fraction, and `1,234` is in doubt.
    LikelyPoint,
    /// Not set, in a format that is common with both marks.
    Unknown,
}

const AMBIGUOUS: &str =
    "its mark may start a fraction or group thousands; set the option `decimal_mark`";
const MISPLACED: &str = "expected a number whose marks start a fraction or group thousands; \
    check the option `decimal_mark`";

impl DecimalMark {
    /// `text` as Rust parses numbers. Whether it is one at all is left to the parser.
    #[inline]
    pub fn plain(self, text: &str) -> Result<Cow<'_, str>, &'static str> {
        let text = text.trim_ascii();
        let point_is_plain = matches!(self, Self::Point | Self::LikelyPoint);
        let mut marks = text.bytes().filter(|byte| matches!(byte, b'.' | b','));
        match (marks.next(), marks.next_back()) {
            (None, _) => Ok(text.into()),
            (Some(b'.'), None) if point_is_plain => Ok(text.into()),
            (Some(first), last) => self.rewritten(text, first, last).map(Cow::Owned),
        }
    }

    /// A [`plain`](Self::plain) number without its fraction of zeros. `1.000` may be a thousand.
    pub fn whole(self, plain: &str) -> Option<&str> {
        let (whole, fraction) = plain.split_once('.')?;
        let in_doubt =
            self == Self::LikelyPoint && is_grouped(plain.trim_start_matches(['-', '+']), '.');
        (!in_doubt && fraction.bytes().all(|digit| digit == b'0')).then_some(whole)
    }

    fn rewritten(self, text: &str, first: u8, last: Option<u8>) -> Result<String, &'static str> {
        let other = |mark| if mark == ',' { '.' } else { ',' };
        let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
        let mark = match (self, char::from(first), last.map(char::from)) {
            (Self::Point, ..) => '.',
            (Self::Comma, ..) => ',',
            (_, only, None) if is_grouped(digits, only) => return Err(AMBIGUOUS),
            (_, only, None) => only,
            (_, first, Some(_)) => other(first),
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let group = other(mark);
        if fraction.contains(['.', ',']) || whole.contains(group) && !is_grouped(whole, group) {
            return Err(MISPLACED);
        }
        Ok(text.chars().filter(|&c| c != group).map(|c| if c == mark { '.' } else { c }).collect())
    }
}

fn is_grouped(digits: &str, mark: char) -> bool {
    !digits.starts_with('0')
        && digits.split(mark).enumerate().all(|(index, group)| {
            let shortest = if index == 0 { 1 } else { 3 };
            (shortest..=3).contains(&group.len()) && group.bytes().all(|b| b.is_ascii_digit())
        })
}

#[cfg(test)]
mod tests {
    use super::DecimalMark::*;
    use super::*;

    #[test]
    fn a_number_is_read_only_if_it_has_one_reading() {
        // `?` is ambiguous, and `!` misplaced.
        for (text, readings) in [
            (" 12 ", ["12", "12", "12", "12"]),
            ("-2,5", ["!", "-2.5", "-2.5", "-2.5"]),
            ("2.5", ["2.5", "!", "2.5", "2.5"]),
            ("0,125", ["!", "0.125", "0.125", "0.125"]),
            ("1,234", ["1234", "1.234", "?", "?"]),
            ("-1.234", ["-1.234", "-1234", "-1.234", "?"]),
            ("1.234,5", ["!", "1234.5", "1234.5", "1234.5"]),
            ("1,234,567", ["1234567", "!", "1234567", "1234567"]),
            ("1,2,3", ["!", "!", "!", "!"]),
        ] {
            let found = [Point, Comma, LikelyPoint, Unknown].map(|mark| {
                mark.plain(text)
                    .unwrap_or_else(|why| if why == AMBIGUOUS { "?" } else { "!" }.into())
            });
            assert_eq!(found, readings, "{text}");
        }
    }
}
