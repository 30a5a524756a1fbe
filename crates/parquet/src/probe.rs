//! Asks a serde type what it has at one place.
//!
//! It leads the type's `Deserialize` along a path, and stops it there. So no value has to be made up,
//! and types that parse their text, such as timestamps and addresses, need no special case.

use std::any::type_name;
use std::fmt;

use arrow_schema::{DataType, TimeUnit};
use highwater_time::Timestamp;
use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned, DeserializeSeed, Visitor};

type Names = &'static [&'static str];

#[derive(Debug)]
pub(crate) enum Kind {
    Plain(DataType),
    Optional,
    List,
    Map,
    Struct(Names),
    /// A variant is written as its name.
    Enum,
    Unknown(String),
}

/// Each step is the number of a field, or 0 for what is in an option, a list or a map.
pub(crate) fn kind_at<T: DeserializeOwned>(path: &[usize]) -> Kind {
    T::deserialize(Probe(path)).err().unwrap_or_else(|| Kind::Unknown("it reads nothing".into()))
}

pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Nanosecond, Some("UTC".into()))
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

impl std::error::Error for Kind {}

impl de::Error for Kind {
    fn custom<T: fmt::Display>(why: T) -> Self {
        Self::Unknown(why.to_string())
    }
}

struct Probe<'a>(&'a [usize]);

macro_rules! plain {
    ($($method:ident $kind:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Kind> {
            Err(Kind::Plain(DataType::$kind))
        }
    )*};
}

macro_rules! unknown {
    ($($method:ident($($type:ty),*) $why:expr,)*) => {$(
        fn $method<V: Visitor<'de>>(self, $(_: $type,)* _: V) -> Result<V::Value, Kind> {
            Err(Kind::Unknown($why.into()))
        }
    )*};
}

const UNTYPED: &str = "its type does not say what it holds";
const EMPTY: &str = "it holds nothing";
const UNNAMED: &str = "it is a tuple, whose items have no names";

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Kind;

    plain! {
        deserialize_bool Boolean, deserialize_f32 Float32, deserialize_f64 Float64,
        deserialize_i8 Int8, deserialize_i16 Int16, deserialize_i32 Int32, deserialize_i64 Int64,
        deserialize_u8 UInt8, deserialize_u16 UInt16, deserialize_u32 UInt32, deserialize_u64 UInt64,
        deserialize_char Utf8, deserialize_string Utf8,
        deserialize_bytes Binary, deserialize_byte_buf Binary,
    }

    unknown! {
        deserialize_any() UNTYPED, deserialize_identifier() UNTYPED, deserialize_ignored_any() UNTYPED,
        deserialize_unit() EMPTY, deserialize_unit_struct(&'static str) EMPTY,
        deserialize_tuple(usize) UNNAMED, deserialize_tuple_struct(&'static str, usize) UNNAMED,
    }

    fn deserialize_str<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Kind> {
        let is_time = type_name::<V::Value>() == type_name::<Timestamp>();
        Err(Kind::Plain(if is_time { timestamp() } else { DataType::Utf8 }))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Kind> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Kind> {
        visitor.visit_some(Probe(self.0.get(1..).ok_or(Kind::Optional)?))
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Kind> {
        visitor.visit_seq(Probe(self.0.get(1..).ok_or(Kind::List)?))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Kind> {
        visitor.visit_map(Entry { name: "0", rest: self.0.get(1..).ok_or(Kind::Map)? })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: Names,
        visitor: V,
    ) -> Result<V::Value, Kind> {
        let (&field, rest) = self.0.split_first().ok_or(Kind::Struct(names))?;
        visitor.visit_map(Entry { name: names[field], rest })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, _: Names, _: V) -> Result<V::Value, Kind> {
        Err(Kind::Enum)
    }
}

impl<'de> de::SeqAccess<'de> for Probe<'_> {
    type Error = Kind;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Kind> {
        seed.deserialize(Probe(self.0)).map(Some)
    }
}

struct Entry<'a> {
    name: &'static str,
    rest: &'a [usize],
}

impl<'de> de::MapAccess<'de> for Entry<'_> {
    type Error = Kind;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Kind> {
        seed.deserialize(StrDeserializer::new(self.name)).map(Some)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Kind> {
        seed.deserialize(Probe(self.rest))
    }
}
