//! Hands the cells of a CSV row to serde.
//!
//! The `csv` crate's deserializer cannot be told of a decimal mark, and only the user's type knows
//! which cells are numbers.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeSeed, Error as _, Visitor};

use crate::error::utf8;
use crate::number::DecimalMark;

/// The cells of one row, unquoted.
#[derive(Default)]
pub(super) struct Row {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Row {
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    pub fn push(&mut self, cell: &[u8]) {
        self.text.extend_from_slice(cell);
        self.ends.push(self.text.len());
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn get(&self, column: usize) -> Option<&[u8]> {
        let end = *self.ends.get(column)?;
        Some(&self.text[column.checked_sub(1).map_or(0, |before| self.ends[before])..end])
    }

    /// Drops the empty cells at the end, down to `width` cells.
    pub fn trim_to(&mut self, width: usize) {
        while self.len() > width && self.get(self.len() - 1).is_some_and(<[u8]>::is_empty) {
            self.ends.pop();
        }
    }
}

/// Reads a row from left to right.
pub(super) struct RowReader<'a> {
    row: &'a Row,
    names: &'a [String],
    mark: DecimalMark,
    next: usize,
    next_name: usize,
    /// The column that is being read, to which an error belongs.
    pub current: Option<usize>,
}

impl<'a> RowReader<'a> {
    pub fn new(row: &'a Row, names: &'a [String], mark: DecimalMark) -> Self {
        Self { row, names, mark, next: 0, next_name: 0, current: None }
    }

    fn bytes(&mut self) -> Result<&'a [u8], Error> {
        self.current = Some(self.next);
        self.next += 1;
        self.row.get(self.next - 1).ok_or_else(|| Error::custom("the row has too few cells"))
    }

    fn text(&mut self) -> Result<&'a str, Error> {
        utf8(self.bytes()?).map_err(Error::custom)
    }

    fn number<N: FromStr<Err: Display>>(&mut self) -> Result<N, Error> {
        self.mark.plain(self.text()?).map_err(Error::custom)?.parse().map_err(Error::custom)
    }
}

macro_rules! numbers {
    ($($method:ident $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.number()?)
        }
    )*};
}

macro_rules! methods {
    ($($($method:ident($($type:ty),*))|+ => |$reader:ident, $visitor:ident| $body:expr;)*) => {$($(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* $visitor: V) -> Result<V::Value, Error> {
            let $reader = self;
            $body
        }
    )+)*};
}

type Name = &'static str;

impl<'de> de::Deserializer<'de> for &mut RowReader<'_> {
    type Error = Error;

    numbers! {
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
        deserialize_i64 visit_i64, deserialize_i128 visit_i128,
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
        deserialize_u64 visit_u64, deserialize_u128 visit_u128,
        deserialize_f32 visit_f32, deserialize_f64 visit_f64,
    }

    methods! {
        deserialize_str() | deserialize_string() | deserialize_char() | deserialize_identifier()
            => |reader, visitor| visitor.visit_str(reader.text()?);
        deserialize_bytes() | deserialize_byte_buf()
            => |reader, visitor| visitor.visit_bytes(reader.bytes()?);
        deserialize_unit() | deserialize_unit_struct(Name) | deserialize_ignored_any()
            => |reader, visitor| reader.bytes().and_then(|_| visitor.visit_unit());
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(Name, usize)
            => |reader, visitor| visitor.visit_seq(reader);
        deserialize_map() | deserialize_struct(Name, &'static [Name])
            => |reader, visitor| visitor.visit_map(reader);
        deserialize_newtype_struct(Name) => |reader, visitor| visitor.visit_newtype_struct(reader);
        deserialize_enum(Name, &'static [Name])
            => |reader, visitor| visitor.visit_enum(StrDeserializer::new(reader.text()?));
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.text()?.trim_ascii() {
            text if text.eq_ignore_ascii_case("true") => visitor.visit_bool(true),
            text if text.eq_ignore_ascii_case("false") => visitor.visit_bool(false),
            _ => Err(Error::custom("expected true or false")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.row.get(self.next).is_some_and(|cell| !cell.is_empty()) {
            return visitor.visit_some(self);
        }
        self.next += 1;
        visitor.visit_none()
    }

    /// The type does not say what it wants, so a comma makes text unless it is the decimal mark.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.text()?;
        let may_be_number = self.mark == DecimalMark::Comma || text.parse::<f64>().is_ok();
        let plain = self.mark.plain(text).ok().filter(|_| may_be_number).unwrap_or_default();
        if let Ok(truth) = text.parse() {
            visitor.visit_bool(truth)
        } else if let Ok(number) = plain.parse() {
            visitor.visit_u64(number)
        } else if let Ok(number) = plain.parse() {
            visitor.visit_i64(number)
        } else if let Ok(number) = plain.parse() {
            visitor.visit_f64(number)
        } else {
            visitor.visit_str(text)
        }
    }
}

impl<'de> de::SeqAccess<'de> for RowReader<'_> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = None;
        (self.next < self.row.len()).then(|| seed.deserialize(self)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for RowReader<'_> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = None;
        let name = self.names.get(self.next_name.max(self.next));
        self.next_name = self.next_name.max(self.next) + 1;
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}
