//! Reads a value straight from a slice.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::marker::*;
use super::{Error, IS_HUMAN_READABLE, MAX_DEPTH};

/// Above the encoder's limit, since a type may have gained some `Option`s since it was written.
const MAX_READ_DEPTH: usize = MAX_DEPTH + MAX_DEPTH / 4;

pub(super) struct Decoder<'de> {
    rest: &'de [u8],
    depth: usize,
}

/// A value without parts, or the start of one with them.
enum Token<'de> {
    Nil,
    Some,
    Bool(bool),
    Unsigned(u64),
    Signed(i64),
    WideUnsigned([u8; 16]),
    WideSigned([u8; 16]),
    F32(f32),
    F64(f64),
    Str(&'de str),
    Bin(&'de [u8]),
    Array(usize),
    Map(usize),
}

#[cold]
fn cut_short() -> Error {
    Error::new("the bytes end in the middle of a value")
}

impl<'de> Decoder<'de> {
    #[inline]
    pub fn new(bytes: &'de [u8]) -> Self {
        Self { rest: bytes, depth: 0 }
    }

    #[inline]
    pub fn rest(&self) -> &'de [u8] {
        self.rest
    }

    #[inline]
    fn bytes(&mut self, length: usize) -> Result<&'de [u8], Error> {
        self.rest.split_off(..length).ok_or_else(cut_short)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let (array, rest) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        self.rest = rest;
        Ok(*array)
    }

    /// The length that this marker holds or is followed by.
    #[inline]
    fn length(&mut self, marker: u8) -> Result<usize, Error> {
        Ok(match marker {
            STR8 | BIN8 => u8::from_be_bytes(self.array()?).into(),
            STR16 | BIN16 | ARRAY16 | MAP16 => u16::from_be_bytes(self.array()?).into(),
            STR32 | BIN32 | ARRAY32 | MAP32 => u32::from_be_bytes(self.array()?) as usize,
            SHORT_STR.. => (marker - SHORT_STR).into(),
            _ => (marker & 0xf).into(),
        })
    }

    // Apart from `deserialize_any`, so that each level of a value takes little of the stack.
    #[inline]
    fn token(&mut self) -> Result<Token<'de>, Error> {
        let [marker] = self.array()?;
        Ok(match marker {
            ..=MAX_SHORT_UINT => Token::Unsigned(marker.into()),
            MIN_SHORT_INT.. => Token::Signed((marker as i8).into()),
            SHORT_MAP..=LAST_SHORT_MAP | MAP16 | MAP32 => Token::Map(self.length(marker)?),
            SHORT_ARRAY..=LAST_SHORT_ARRAY | ARRAY16 | ARRAY32 => {
                Token::Array(self.length(marker)?)
            }
            SHORT_STR..=LAST_SHORT_STR | STR8 | STR16 | STR32 => {
                let length = self.length(marker)?;
                Token::Str(str::from_utf8(self.bytes(length)?).map_err(Error::new)?)
            }
            BIN8 | BIN16 | BIN32 => {
                let length = self.length(marker)?;
                Token::Bin(self.bytes(length)?)
            }
            NIL => Token::Nil,
            SOME => Token::Some,
            FALSE | TRUE => Token::Bool(marker == TRUE),
            F32 => Token::F32(f32::from_be_bytes(self.array()?)),
            F64 => Token::F64(f64::from_be_bytes(self.array()?)),
            U8 => Token::Unsigned(u8::from_be_bytes(self.array()?).into()),
            U16 => Token::Unsigned(u16::from_be_bytes(self.array()?).into()),
            U32 => Token::Unsigned(u32::from_be_bytes(self.array()?).into()),
            U64 => Token::Unsigned(u64::from_be_bytes(self.array()?)),
            I8 => Token::Signed(i8::from_be_bytes(self.array()?).into()),
            I16 => Token::Signed(i16::from_be_bytes(self.array()?).into()),
            I32 => Token::Signed(i32::from_be_bytes(self.array()?).into()),
            I64 => Token::Signed(i64::from_be_bytes(self.array()?)),
            EXT_16_BYTES => match self.array()? {
                [TYPE_U128] => Token::WideUnsigned(self.array()?),
                [TYPE_I128] => Token::WideSigned(self.array()?),
                [other] => return Err(Error::new(format_args!("unknown extension type {other}"))),
            },
            _ => return Err(Error::new(format_args!("no value begins with {marker:#x}"))),
        })
    }

    #[inline]
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Error>) -> Result<T, Error> {
        if self.depth == MAX_READ_DEPTH {
            return Err(Error::too_deep());
        }
        self.depth += 1;
        let value = read(self);
        self.depth -= 1;
        value
    }

    #[inline]
    fn items<T>(
        &mut self,
        length: usize,
        read: impl FnOnce(&mut Items<'_, 'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.nested(|decoder| {
            let mut items = Items { decoder, left: length };
            let value = read(&mut items)?;
            match length - items.left {
                taken if taken == length => Ok(value),
                taken => Err(Error::new(format_args!("found {length} items, expected {taken}"))),
            }
        })
    }

    #[inline]
    fn visit<V: Visitor<'de>>(&mut self, token: Token<'de>, visitor: V) -> Result<V::Value, Error> {
        match token {
            Token::Nil => visitor.visit_unit(),
            Token::Some => self.nested(|decoder| visitor.visit_some(decoder)),
            Token::Bool(value) => visitor.visit_bool(value),
            Token::Unsigned(value) => visitor.visit_u64(value),
            Token::Signed(value) => visitor.visit_i64(value),
            Token::WideUnsigned(bytes) => visitor.visit_u128(u128::from_be_bytes(bytes)),
            Token::WideSigned(bytes) => visitor.visit_i128(i128::from_be_bytes(bytes)),
            Token::F32(value) => visitor.visit_f32(value),
            Token::F64(value) => visitor.visit_f64(value),
            Token::Str(value) => visitor.visit_borrowed_str(value),
            Token::Bin(value) => visitor.visit_borrowed_bytes(value),
            Token::Array(length) => self.items(length, |items| visitor.visit_seq(items)),
            Token::Map(length) => self.items(length, |items| visitor.visit_map(items)),
        }
    }
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Error;

    serde::forward_to_deserialize_any! {
        bool u8 u16 u32 u64 u128 i8 i16 i32 i64 i128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }

    fn is_human_readable(&self) -> bool {
        IS_HUMAN_READABLE
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let token = self.token()?;
        self.visit(token, visitor)
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.rest {
            [NIL, rest @ ..] => {
                self.rest = rest;
                visitor.visit_none()
            }
            [SOME, rest @ ..] | rest => {
                self.rest = rest;
                self.nested(|decoder| visitor.visit_some(decoder))
            }
        }
    }

    #[inline]
    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    #[inline]
    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.token()? {
            Token::Str(name) => visitor.visit_enum(BorrowedStrDeserializer::new(name)),
            Token::Map(1) => {
                self.items(1, |items| visitor.visit_enum(MapAccessDeserializer::new(items)))
            }
            other => self.visit(other, visitor),
        }
    }
}

/// An array or a map that is being read.
struct Items<'d, 'de> {
    decoder: &'d mut Decoder<'de>,
    left: usize,
}

impl<'de> SeqAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.left.min(self.decoder.rest.len()))
    }
}

impl<'de> MapAccess<'de> for Items<'_, 'de> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next_element_seed(seed)
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        SeqAccess::size_hint(self)
    }
}
