//! Asks a user's type, through serde, what kind of value it is read from.

use serde::de::{self, DeserializeOwned, Visitor, value::Error};

/// What one record is read from.
#[derive(Clone, Copy, Debug)]
pub(super) enum RecordKind {
    /// Fields with these names, aliases included.
    Struct(&'static [&'static str]),
    /// Values by place, at least so many.
    Sequence(usize),
    /// A number, text or a boolean.
    Single,
    /// A map, an enum, or whatever is there.
    Other,
}

impl RecordKind {
    pub fn of<T: DeserializeOwned>() -> Self {
        let mut record_kind = Self::Other;
        // The probe never gives a value; only what it was asked for matters.
        let _ = T::deserialize(Probe(&mut record_kind));
        record_kind
    }
}

struct Probe<'a>(&'a mut RecordKind);

macro_rules! answer {
    ($($method:ident($($name:tt: $type:ty),*) => $record_kind:expr;)*) => {$(
        fn $method<V: Visitor<'de>>(self, $($name: $type,)* _: V) -> Result<V::Value, Error> {
            *self.0 = $record_kind;
            Err(de::Error::custom(""))
        }
    )*};
    ($($method:ident)*) => { answer! { $($method() => RecordKind::Single;)* } };
}

impl<'de> de::Deserializer<'de> for Probe<'_> {
    type Error = Error;

    answer! {
        deserialize_any() => RecordKind::Other;
        deserialize_seq() => RecordKind::Sequence(0);
        deserialize_tuple(length: usize) => RecordKind::Sequence(length);
        deserialize_tuple_struct(_: &'static str, length: usize) => RecordKind::Sequence(length);
        deserialize_struct(_: &'static str, names: &'static [&'static str]) => RecordKind::Struct(names);
    }

    answer! {
        deserialize_bool deserialize_char deserialize_str deserialize_string
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
        deserialize_f32 deserialize_f64
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_none()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    serde::forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct map enum identifier ignored_any
    }
}
