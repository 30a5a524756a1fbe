//! Reads a value straight from a slice.

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer};
use serde::de::{DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::marker::*;
use super::rounding::Number;
use super::{Error, IS_HUMAN_READABLE, MAX_DEPTH};

/// Above the encoder's limit, since a type may have gained some `Option`s since it was written.
const MAX_READ_DEPTH: usize = MAX_DEPTH + MAX_DEPTH / 4;

/// Only the wire has shapes.
pub(super) struct Decoder<'de, const IS_WIRE: bool> {
    rest: &'de [u8],
    name_table: &'de [Vec<&'de str>],
    depth: usize,
    /// Whether the type has asked for a value of any kind.
    pub is_lenient: bool,
}

/// A value without parts, or the start of one with them.
pub(super) enum Token<'de> {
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
    Shaped(&'de [&'de str]),
}

impl Token<'_> {
    /// Leaves out the wide integers, which serde does not read as floats.
    #[inline]
    pub fn number(&self) -> Option<Number> {
        Some(match *self {
            Self::Unsigned(value) => Number::Integer(value.into()),
            Self::Signed(value) => Number::Integer(value.into()),
            Self::F32(value) => Number::F32(value.to_bits()),
            Self::F64(value) => Number::F64(value.to_bits()),
            _ => return None,
        })
    }
}

#[cold]
fn cut_short() -> Error {
    Error::new("the bytes end in the middle of a value")
}

#[cold]
fn left_over(length: usize, left: usize) -> Error {
    Error::new(format_args!("found {length} items, expected {}", length - left))
}

impl<'de, const IS_WIRE: bool> Decoder<'de, IS_WIRE> {
    #[inline]
    pub fn new(bytes: &'de [u8], name_table: &'de [Vec<&'de str>]) -> Self {
        Self { rest: bytes, name_table, depth: 0, is_lenient: false }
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

    #[inline]
    fn shape(&mut self, marker: u8) -> Result<&'de [&'de str], Error> {
        let number = match marker {
            SHAPED8 | NAME8 => u8::from_be_bytes(self.array()?).into(),
            _ => u32::from_be_bytes(self.array()?) as usize,
        };
        Ok(self.name_table.get(number).ok_or_else(|| Error::new("a shape is not in the table"))?)
    }

    /// A short cut past `token` for the commonest values. It finds their width without a branch.
    #[inline]
    fn unsigned(&mut self) -> Option<u64> {
        let (value, width) = match *self.rest {
            [marker @ ..=MAX_SHORT_UINT, ..] => (marker.into(), 0),
            [marker @ U8..=U64, ref rest @ ..] => {
                let width = 1 << (marker - U8);
                (u64::from_be_bytes(*rest.first_chunk()?) >> (64 - 8 * width), width)
            }
            _ => return None,
        };
        self.rest = self.rest.get(1 + width..)?;
        Some(value)
    }

    /// Keeps what a short cut has missed from swelling its caller.
    #[inline(never)]
    fn detour<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        self.any(visitor)
    }

    #[inline]
    fn any<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Error> {
        let token = self.token()?;
        self.visit(token, visitor)
    }

    /// Refuses a saved number that would be `rounded`. The wire has the same types at both ends.
    #[inline]
    fn float<V: Visitor<'de>>(
        &mut self,
        rounded: impl Fn(Number) -> Option<Number>,
        visitor: V,
    ) -> Result<V::Value, Error> {
        let token = self.token()?;
        if !IS_WIRE
            && let Some(number) = token.number()
            && let Some(rounded) = rounded(number)
        {
            return Err(number.would_be(rounded));
        }
        self.visit(token, visitor)
    }

    // Apart from `any`, so that each level of a value takes little of the stack.
    #[inline]
    pub fn token(&mut self) -> Result<Token<'de>, Error> {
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
            SHAPED8 | SHAPED32 if IS_WIRE => Token::Shaped(self.shape(marker)?),
            NAME8 | NAME32 if IS_WIRE => match self.shape(marker)? {
                [name] => Token::Str(name),
                _ => return Err(Error::new("a variant does not have exactly one name")),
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
        read: impl FnOnce(&mut Items<'_, 'de, IS_WIRE>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.nested(|decoder| {
            let mut items = Items { decoder, left: length };
            let value = read(&mut items)?;
            if items.left == 0 { Ok(value) } else { Err(left_over(length, items.left)) }
        })
    }

    #[inline]
    fn fields<T>(
        &mut self,
        names: &'de [&'de str],
        read: impl FnOnce(&mut Fields<'_, 'de, IS_WIRE>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.nested(|decoder| {
            let mut fields = Fields { decoder, names: names.iter() };
            // Left where it is, since to move a record that has just been written stalls the CPU.
            let mut outcome = read(&mut fields);
            if fields.names.len() > 0 && outcome.is_ok() {
                outcome = Err(left_over(names.len(), fields.names.len()));
            }
            outcome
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
            Token::Shaped(names) if IS_WIRE => self.fields(names, |it| visitor.visit_map(it)),
            Token::Shaped(_) => Err(Error::new("only the wire has shapes")),
        }
    }
}

macro_rules! integers {
    ($($method:ident)*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            match self.unsigned() {
                Some(value) => visitor.visit_u64(value),
                None => self.detour(visitor),
            }
        }
    )*};
}

macro_rules! self_described {
    ($($method:ident($($hint:ty),*))*) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $hint,)* visitor: V) -> Result<V::Value, Error> {
            self.any(visitor)
        }
    )*};
}

impl<'de, const IS_WIRE: bool> Deserializer<'de> for &mut Decoder<'de, IS_WIRE> {
    type Error = Error;

    serde::forward_to_deserialize_any! { ignored_any }

    self_described! {
        deserialize_bool() deserialize_u128() deserialize_i128()
        deserialize_char() deserialize_str() deserialize_string() deserialize_bytes()
        deserialize_byte_buf() deserialize_unit() deserialize_unit_struct(&str) deserialize_seq()
        deserialize_tuple(usize) deserialize_tuple_struct(&str, usize) deserialize_map()
        deserialize_identifier()
    }

    integers! {
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64
    }

    fn is_human_readable(&self) -> bool {
        IS_HUMAN_READABLE
    }

    #[inline]
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.is_lenient = true;
        self.any(visitor)
    }

    #[inline]
    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.float(Number::rounded_to_f32, visitor)
    }

    #[inline]
    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.float(Number::rounded_to_f64, visitor)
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
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        match self.rest {
            [SHAPED8, rest @ ..] if IS_WIRE => {
                self.rest = rest;
                let names = self.shape(SHAPED8)?;
                self.fields(names, |fields| visitor.visit_map(fields))
            }
            _ if IS_WIRE => self.detour(visitor),
            _ => self.any(visitor),
        }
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
            Token::Shaped(name @ [_]) if IS_WIRE => {
                self.fields(name, |fields| visitor.visit_enum(MapAccessDeserializer::new(fields)))
            }
            other => self.visit(other, visitor),
        }
    }
}

/// An array or a map that is being read.
struct Items<'d, 'de, const IS_WIRE: bool> {
    decoder: &'d mut Decoder<'de, IS_WIRE>,
    left: usize,
}

impl<'de, const IS_WIRE: bool> SeqAccess<'de> for Items<'_, 'de, IS_WIRE> {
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

impl<'de, const IS_WIRE: bool> MapAccess<'de> for Items<'_, 'de, IS_WIRE> {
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

/// A map whose keys come from its shape. They are matched by name, just as in a checkpoint.
struct Fields<'d, 'de, const IS_WIRE: bool> {
    decoder: &'d mut Decoder<'de, IS_WIRE>,
    names: std::slice::Iter<'de, &'de str>,
}

impl<'de, const IS_WIRE: bool> MapAccess<'de> for Fields<'_, 'de, IS_WIRE> {
    type Error = Error;

    #[inline]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let read = |name: &&'de str| seed.deserialize(BorrowedStrDeserializer::new(name));
        self.names.next().map(read).transpose()
    }

    #[inline]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(&mut *self.decoder)
    }

    #[inline]
    fn size_hint(&self) -> Option<usize> {
        Some(self.names.len())
    }
}
