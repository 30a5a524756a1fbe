//! Hands the cells of a CSV row to serde.
//!
//! The `csv` crate's deserializer cannot be told of a decimal mark, and only the user's type knows
//! which cells are numbers.

use std::fmt::Display;
use std::str::FromStr;

use serde::de::value::{Error, StrDeserializer};
use serde::de::{self, DeserializeSeed, Error as _, Visitor};

use super::cells::Row;

use crate::error::utf8;
use crate::number::DecimalMark;

/// Reads a row from left to right.
pub(super) struct RowReader<'a> {
    row: Row<'a>,
    names: &'a [String],
    mark: DecimalMark,
    /// The columns whose closing ` UTC` is handed over as `Z`.
    in_utc: &'a [usize],
    next: usize,
    next_name: usize,
    /// The column that is being read, to which an error belongs.
    pub current: Option<usize>,
    /// A bit for each column that the outermost struct would only pass over.
    pub unwanted: u64,
    maps: usize,
}

impl<'a> RowReader<'a> {
    pub fn new(row: Row<'a>, names: &'a [String], mark: DecimalMark, in_utc: &'a [usize]) -> Self {
        Self {
            row,
            names,
            mark,
            in_utc,
            next: 0,
            next_name: 0,
            current: None,
            unwanted: 0,
            maps: 0,
        }
    }

    #[inline]
    fn enter_map(&mut self) -> &mut Self {
        self.maps += 1;
        self.unwanted = if self.maps > 1 { 0 } else { self.unwanted };
        self
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'a [u8], Error> {
        self.current = Some(self.next);
        self.next += 1;
        self.row.get(self.next - 1).ok_or_else(|| Error::custom("the row has too few cells"))
    }

    #[inline]
    fn text(&mut self) -> Result<&'a str, Error> {
        utf8(self.bytes()?).map_err(Error::custom)
    }

    #[inline(never)]
    fn number<N: FromStr<Err: Display>>(&mut self) -> Result<N, Error> {
        let plain = self.mark.plain(self.text()?).map_err(Error::custom)?;
        let whole = |error| self.mark.whole(&plain).and_then(|text| text.parse().ok()).ok_or(error);
        plain.parse().or_else(whole).map_err(Error::custom)
    }

    #[inline]
    fn integer<N: FromStr<Err: Display> + TryFrom<u64>>(&mut self) -> Result<N, Error> {
        let plain = self.row.whole_number(self.next).and_then(|it| it.try_into().ok());
        let Some(number) = plain else { return self.number() };
        (self.current, self.next) = (Some(self.next), self.next + 1);
        Ok(number)
    }

    #[inline]
    fn visit_text<'de, V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        if self.in_utc.contains(&self.next) {
            return visitor.visit_string(self.text()?.replace(" UTC", "Z"));
        }
        visitor.visit_str(self.text()?)
    }
}

macro_rules! numbers {
    ($read:ident: $($method:ident $visit:ident,)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.$read()?)
        }
    )*};
}

macro_rules! methods {
    ($($($method:ident($($type:ty),*))|+ => |$reader:ident, $visitor:ident| $body:expr;)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* $visitor: V) -> Result<V::Value, Error> {
            let $reader = self;
            $body
        }
    )+)*};
}

type Name = &'static str;

impl<'de> de::Deserializer<'de> for &mut RowReader<'_> {
    type Error = Error;

    numbers! { integer:
    deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32,
    deserialize_i64 visit_i64, deserialize_i128 visit_i128,
    deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32,
    deserialize_u64 visit_u64, deserialize_u128 visit_u128,
    }

    numbers! { number: deserialize_f32 visit_f32, deserialize_f64 visit_f64, }

    methods! {
        deserialize_str() | deserialize_string() | deserialize_char() | deserialize_identifier()
            => |reader, visitor| reader.visit_text(visitor);
        deserialize_bytes() | deserialize_byte_buf()
            => |reader, visitor| visitor.visit_bytes(reader.bytes()?);
        deserialize_unit() | deserialize_unit_struct(Name) | deserialize_ignored_any()
            => |reader, visitor| reader.bytes().and_then(|_| visitor.visit_unit());
        deserialize_seq() | deserialize_tuple(usize) | deserialize_tuple_struct(Name, usize)
            => |reader, visitor| visitor.visit_seq(reader);
        deserialize_map() | deserialize_struct(Name, &'static [Name])
            => |reader, visitor| visitor.visit_map(reader.enter_map());
        deserialize_newtype_struct(Name) => |reader, visitor| visitor.visit_newtype_struct(reader);
        deserialize_enum(Name, &'static [Name])
            => |reader, visitor| visitor.visit_enum(StrDeserializer::new(reader.text()?));
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let text = self.text()?.trim_ascii();
        let is = |words: [&str; 2]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
        match (is(["true", "t"]), is(["false", "f"])) {
            (false, false) => Err(Error::custom("expected true, false, t or f")),
            (truth, _) => visitor.visit_bool(truth),
        }
    }

    /// Databases quote the text `NULL` to tell it from a missing value.
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let is_null = |cell: &[u8]| cell == b"NULL" && !self.row.cells[self.next].is_quoted;
        if self.row.get(self.next).is_some_and(|cell| !cell.is_empty() && !is_null(cell)) {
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
        (self.next < self.row.cells.len()).then(|| seed.deserialize(self)).transpose()
    }
}

impl<'de> de::MapAccess<'de> for RowReader<'_> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.current = None;
        self.next += self.unwanted.unbounded_shr(self.next as u32).trailing_ones() as usize;
        let name = self.names.get(self.next_name.max(self.next));
        self.next_name = self.next_name.max(self.next) + 1;
        name.map(|name| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self)
    }
}
