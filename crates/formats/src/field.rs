//! One named field of a record, borrowed from the input.

use highwater_time::Timestamp;

use crate::error::{DecodeError, excerpt, utf8};
use crate::number::DecimalMark;
use crate::time::{Decimal, TimeOptions};

/// What a format found under a field's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    /// The record has no such field.
    Missing,
    /// It has, with no value.
    Null,
    /// A JSON string, a cell or a part of a log line, unescaped. It may not be UTF-8.
    Text(&'a [u8]),
    /// A JSON number or boolean, as written.
    Literal(&'a [u8]),
    /// A JSON array or object, as written.
    Nested(&'a [u8]),
}

impl<'a> Value<'a> {
    /// A JSON number or boolean. A whole number with an exponent is written out in `scratch`, so
    /// that [`Field::key`] can borrow its digits.
    #[inline]
    pub(crate) fn literal(text: &'a [u8], scratch: &'a mut Vec<u8>) -> Self {
        let is_written_out = text.iter().any(|byte| matches!(byte, b'e' | b'E'))
            && Decimal::parse(text).and_then(|number| number.write_integer(scratch)).is_some();
        Self::Literal(if is_written_out { scratch } else { text })
    }
}

/// `17` for `17.0`.
#[inline]
fn without_zero_fraction(number: &str) -> &str {
    number
        .trim_end_matches('0')
        .strip_suffix('.')
        .filter(|_| number.ends_with('0'))
        .unwrap_or(number)
}

/// One named field of a record, whatever the file's format.
///
/// It borrows from the input, and nothing is parsed until a method asks for it. Each error names
/// the field. A field that is missing or null is an error for all but [`is_null`](Self::is_null).
#[derive(Clone, Copy, Debug)]
pub struct Field<'a> {
    pub(crate) name: &'a str,
    pub(crate) value: Value<'a>,
    pub(crate) times: &'a TimeOptions,
    pub(crate) mark: DecimalMark,
}

impl<'a> Field<'a> {
    #[doc(hidden)]
    pub fn new(name: &'a str, value: Value<'a>, times: &'a TimeOptions) -> Self {
        Self { name, value, times, mark: DecimalMark::LikelyPoint }
    }

    /// Whether the record lacks this field or has `null` in it. An empty cell is empty text.
    #[inline]
    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Missing | Value::Null)
    }

    /// The text, which may be empty. In JSON it must be a string.
    #[inline]
    pub fn text(&self) -> Result<&'a str, DecodeError> {
        match self.value {
            Value::Text(text) => utf8(text).map_err(|error| self.named(error)),
            _ => Err(self.is_not("text")),
        }
    }

    /// Something to group by: text that is not empty, or a JSON boolean or whole number as text.
    /// The numbers `17`, `17.0` and `1.7e1` are all the key `17`.
    #[inline]
    pub fn key(&self) -> Result<&'a str, DecodeError> {
        let refuse = || Err(self.is_not("a key (text, an integer or a boolean)"));
        match self.value {
            Value::Text([_, ..]) => self.text(),
            Value::Literal(text) => match without_zero_fraction(utf8(text)?) {
                "-0" => Ok("0"),
                key @ ("true" | "false") => Ok(key),
                key if key.bytes().all(|b| b.is_ascii_digit() || b == b'-') => Ok(key),
                _ => refuse(),
            },
            _ => refuse(),
        }
    }

    /// The time, as text or a number, read by the [`TimeOptions`] of its source.
    #[inline]
    pub fn time(&self) -> Result<Timestamp, DecodeError> {
        match self.value {
            Value::Text(text) | Value::Literal(text) => {
                self.times.parse_bytes(text).map_err(|error| self.named(error))
            }
            _ => Err(self.is_not("a time such as \"2024-03-09T17:30:00Z\"")),
        }
    }

    /// The time, from the date in this field and the time of day in `clock`.
    ///
    /// They are read as one text with a space between them, so a
    /// [format](TimeOptions::format) covers both: `%d/%m/%Y %H:%M`.
    pub fn time_with(&self, clock: &Field<'_>) -> Result<Timestamp, DecodeError> {
        let (date, time) = (self.filled("a date")?, clock.filled("a time of day")?);
        self.times.parse_pair(date, time).map_err(|error| {
            DecodeError::new(format!("fields {:?} and {:?}: {error}", self.name, clock.name))
        })
    }

    fn filled(&self, wanted: &str) -> Result<&'a [u8], DecodeError> {
        match self.value {
            Value::Text(text) | Value::Literal(text) if !text.trim_ascii().is_empty() => Ok(text),
            _ => Err(self.is_not(wanted)),
        }
    }

    /// A whole number, written as a number or as text. It may have a fraction of zeros, as in `1.0`.
    #[inline]
    pub fn integer(&self) -> Result<i64, DecodeError> {
        self.parsed(without_zero_fraction)?.ok_or_else(|| self.is_not("a 64-bit integer"))
    }

    /// A finite number, written as a number or as text. Text may have a decimal comma and groups of
    /// thousands; where it could mean either, the source needs the option `decimal_mark`.
    #[inline]
    pub fn number(&self) -> Result<f64, DecodeError> {
        self.parsed(|text| text)?
            .filter(|n: &f64| n.is_finite())
            .ok_or_else(|| self.is_not("a finite number"))
    }

    fn parsed<N: std::str::FromStr>(
        &self,
        trim: fn(&str) -> &str,
    ) -> Result<Option<N>, DecodeError> {
        let (text, mark) = match self.value {
            Value::Text(text) => (text, self.mark),
            Value::Literal(text) => (text, DecimalMark::Point),
            _ => return Ok(None),
        };
        let Ok(number) = str::from_utf8(text) else { return Ok(None) };
        let plain = mark.plain(number).map_err(|why| {
            DecodeError::new(format!("field {:?} is {}: {why}", self.name, excerpt(text)))
        })?;
        Ok(trim(&plain).parse().ok())
    }

    #[cold]
    fn named(&self, error: DecodeError) -> DecodeError {
        DecodeError::new(format!("field {:?}: {error}", self.name))
    }

    #[cold]
    fn is_not(&self, wanted: &str) -> DecodeError {
        let found = match self.value {
            Value::Missing => "missing".to_owned(),
            Value::Null => "null".to_owned(),
            Value::Text([]) => "empty".to_owned(),
            Value::Text(text) => excerpt(text),
            Value::Literal(text) => excerpt(text).replace('"', ""),
            Value::Nested([b'[', ..]) => "an array".to_owned(),
            Value::Nested(_) => "an object".to_owned(),
        };
        DecodeError::new(format!("field {:?} is {found}; expected {wanted}", self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn field(value: Value<'_>) -> Field<'_> {
        static TIMES: TimeOptions = TimeOptions::new();
        Field { name: "f", value, times: &TIMES, mark: DecimalMark::LikelyPoint }
    }

    #[test]
    fn a_key_is_text_an_integer_or_a_boolean() {
        assert_eq!(field(Value::Text(b"007")).key(), Ok("007"));
        assert_eq!(field(Value::Literal(b"-12")).key(), Ok("-12"));
        assert_eq!(field(Value::Literal(b"-0")).key(), Ok("0"));
        assert_eq!(field(Value::Literal(b"true")).key(), Ok("true"));
        for (value, found) in [
            (Value::Text(b""), "is empty"),
            (Value::Text(b"caf\xE9"), "0xE9 is not UTF-8"),
            (Value::Literal(b"1.50"), "is 1.50"),
            (Value::Literal(b"1e-3"), "is 1e-3"),
            (Value::Nested(b"[1]"), "is an array"),
            (Value::Null, "is null"),
            (Value::Missing, "is missing"),
        ] {
            let error = field(value).key().unwrap_err().to_string();
            assert!(error.starts_with("field \"f\"") && error.contains(found), "{error}");
        }
    }

    #[test]
    fn a_whole_json_number_is_one_key_however_it_is_written() {
        let key = |text: &str| {
            field(Value::literal(text.as_bytes(), &mut Vec::new())).key().map(String::from).ok()
        };
        for text in ["170", "170.0", "170.000", "1.7e2", "17E+1", "1700e-1", "0.0170e4"] {
            assert_eq!(key(text).unwrap(), "170", "{text}");
        }
        assert_eq!(key("-9007199254740993.0").unwrap(), "-9007199254740993");
        assert_eq!(key("1.2345678901234567890123e22").unwrap(), "12345678901234567890123");
        assert_eq!(["-0.0", "-0e5"].map(|zero| key(zero).unwrap()), ["0", "0"]);
        assert_eq!(["17.01", "1.75e1", "1e-1", "1e999999999"].map(key), [const { None }; 4]);
        assert_eq!(field(Value::Text(b"17.0")).key(), Ok("17.0"));
        assert_eq!(field(Value::Text(b"10.0")).integer(), Ok(10));
        assert_eq!(field(Value::Literal(b"9007199254740993.0")).integer(), Ok((1 << 53) + 1));
    }

    #[test]
    fn a_date_needs_its_time_of_day() {
        let date = field(Value::Text(b"2024-03-09"));
        let time = date.time_with(&field(Value::Text(b"17:30"))).unwrap();
        assert_eq!(time.to_string(), "2024-03-09T17:30:00Z");
        for clock in [Value::Text(b" "), Value::Null] {
            assert!(date.time_with(&field(clock)).unwrap_err().to_string().contains("time of day"));
        }
    }

    #[test]
    fn text_may_be_empty_but_not_a_number() {
        assert_eq!(field(Value::Text(b"")).text(), Ok(""));
        assert!(field(Value::Literal(b"1")).text().is_err());
    }

    #[test]
    fn numbers_are_exact_or_refused() {
        assert_eq!(field(Value::Literal(b"9007199254740993")).integer(), Ok((1 << 53) + 1));
        assert_eq!(field(Value::Text(b"-2.5")).number(), Ok(-2.5));
        assert!(field(Value::Text(b"2.5")).integer().is_err());
        for text in ["NaN", "1e999", "1,500", ""] {
            assert!(field(Value::Text(text.as_bytes())).number().is_err(), "{text}");
        }
    }
}
