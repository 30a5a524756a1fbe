//! One named field of a record, borrowed from the input.

use highwater_time::Timestamp;

use crate::error::{DecodeError, excerpt, utf8};
use crate::number::DecimalMark;
use crate::time::TimeOptions;

/// What a format found under a field's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value<'a> {
    Missing,
    Null,
    /// A JSON string, a cell or a part of a log line, unescaped. It may not be UTF-8.
    Text(&'a [u8]),
    /// A JSON number or boolean, as written.
    Literal(&'a [u8]),
    /// A JSON array or object, as written.
    Nested(&'a [u8]),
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

    /// Something to group by: text that is not empty, or a JSON integer or boolean as text.
    #[inline]
    pub fn key(&self) -> Result<&'a str, DecodeError> {
        let is_integer = |text: &[u8]| text.iter().all(|&b| b.is_ascii_digit() || b == b'-');
        match self.value {
            Value::Text([_, ..]) => self.text(),
            Value::Literal(b"-0") => Ok("0"),
            Value::Literal(text @ (b"true" | b"false")) => utf8(text),
            Value::Literal(text) if is_integer(text) => utf8(text),
            _ => Err(self.is_not("a key (text, an integer or a boolean)")),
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

    /// A whole number, written as a number or as text.
    #[inline]
    pub fn integer(&self) -> Result<i64, DecodeError> {
        self.parsed()?.ok_or_else(|| self.is_not("a 64-bit integer"))
    }

    /// A finite number, written as a number or as text. Text may have a decimal comma and groups of
    /// thousands; where it could mean either, the source needs the option `decimal_mark`.
    #[inline]
    pub fn number(&self) -> Result<f64, DecodeError> {
        self.parsed()?.filter(|n: &f64| n.is_finite()).ok_or_else(|| self.is_not("a finite number"))
    }

    fn parsed<N: std::str::FromStr>(&self) -> Result<Option<N>, DecodeError> {
        let (text, mark) = match self.value {
            Value::Text(text) => (text, self.mark),
            Value::Literal(text) => (text, DecimalMark::Point),
            _ => return Ok(None),
        };
        let Ok(number) = str::from_utf8(text) else { return Ok(None) };
        let plain = mark.plain(number).map_err(|why| {
            DecodeError::new(format!("field {:?} is {}: {why}", self.name, excerpt(text)))
        })?;
        Ok(plain.parse().ok())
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
            (Value::Literal(b"1.0"), "is 1.0"),
            (Value::Literal(b"1e3"), "is 1e3"),
            (Value::Nested(b"[1]"), "is an array"),
            (Value::Null, "is null"),
            (Value::Missing, "is missing"),
        ] {
            let error = field(value).key().unwrap_err().to_string();
            assert!(error.starts_with("field \"f\"") && error.contains(found), "{error}");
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
