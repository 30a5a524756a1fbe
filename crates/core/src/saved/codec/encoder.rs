//! Turns a value into bytes.

use std::any::type_name;
use std::ops::Range;

use highwater_time::Timestamp;
use serde::ser::{self, Serialize, Serializer};

use super::marker::*;
use super::{Error, IS_HUMAN_READABLE, MAX_DEPTH};

type Done = Result<(), Error>;

pub(super) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    depth: usize,
    is_in_timestamp: bool,
}

#[derive(Clone, Copy)]
enum Kind {
    Array,
    Map,
    Str,
    Bin,
}

/// Writes the marker and length that begin a value of this kind.
#[inline]
fn header(out: &mut Vec<u8>, kind: Kind, length: usize) -> Done {
    match (kind, length) {
        (Kind::Array, ..16) => out.push(SHORT_ARRAY | length as u8),
        (Kind::Map, ..16) => out.push(SHORT_MAP | length as u8),
        (Kind::Str, ..32) => out.push(SHORT_STR | length as u8),
        _ => return long_header(out, kind, length),
    }
    Ok(())
}

fn long_header(out: &mut Vec<u8>, kind: Kind, length: usize) -> Done {
    let (one_byte, two_bytes, four_bytes) = match kind {
        Kind::Array => (None, ARRAY16, ARRAY32),
        Kind::Map => (None, MAP16, MAP32),
        Kind::Str => (Some(STR8), STR16, STR32),
        Kind::Bin => (Some(BIN8), BIN16, BIN32),
    };
    if let (Some(marker), Ok(length)) = (one_byte, u8::try_from(length)) {
        marked(out, marker, [length]);
    } else if let Ok(length) = u16::try_from(length) {
        marked(out, two_bytes, length.to_be_bytes());
    } else if let Ok(length) = u32::try_from(length) {
        marked(out, four_bytes, length.to_be_bytes());
    } else {
        return Err(Error::new(format_args!("a length of {length} does not fit in 32 bits")));
    }
    Ok(())
}

#[inline]
fn marked<const N: usize>(out: &mut Vec<u8>, marker: u8, bytes: [u8; N]) {
    let mut all = [marker; 9];
    all[1..=N].copy_from_slice(&bytes);
    out.extend_from_slice(&all[..=N]);
}

/// State is full of timestamps, and their text is long and slow. They read either form anywhere, so
/// one that this misses costs only time. `TypeId` would need `T: 'static`.
#[inline]
fn is_timestamp<T: ?Sized>() -> bool {
    let name = type_name::<T>();
    name == type_name::<Timestamp>()
        || name == type_name::<&Timestamp>()
        || name == type_name::<&&Timestamp>()
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, depth: 0, is_in_timestamp: false }
    }

    #[inline]
    pub fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        if !is_timestamp::<T>() {
            return value.serialize(self);
        }
        self.is_in_timestamp = true;
        let done = value.serialize(&mut *self);
        self.is_in_timestamp = false;
        done
    }

    #[inline]
    fn descend(&mut self) -> Done {
        self.depth += 1;
        if self.depth > MAX_DEPTH { Err(Error::too_deep()) } else { Ok(()) }
    }

    fn wide_integer(&mut self, extension: u8, bytes: [u8; 16]) -> Done {
        self.out.extend_from_slice(&[EXT_16_BYTES, extension]);
        self.out.extend_from_slice(&bytes);
        Ok(())
    }

    /// Begins a map whose one key is the variant's name.
    #[inline]
    fn variant(&mut self, name: &str) -> Done {
        self.descend()?;
        header(self.out, Kind::Map, 1)?;
        self.serialize_str(name)
    }

    #[inline]
    fn begin(
        &mut self,
        variant: Option<&str>,
        kind: Kind,
        promised: usize,
    ) -> Result<Items<'_, 'a>, Error> {
        let outer_depth = self.depth;
        if let Some(name) = variant {
            self.variant(name)?;
        }
        self.descend()?;
        let start = self.out.len();
        header(self.out, kind, promised)?;
        let header = start..self.out.len();
        Ok(Items { encoder: self, kind, header, promised, count: 0, outer_depth })
    }
}

/// An array or a map that is being written.
pub(super) struct Items<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    kind: Kind,
    header: Range<usize>,
    promised: usize,
    count: usize,
    outer_depth: usize,
}

impl Items<'_, '_> {
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.count += 1;
        self.encoder.value(value)
    }

    #[inline]
    fn finish(self) -> Done {
        self.encoder.depth = self.outer_depth;
        if self.count == self.promised {
            return Ok(());
        }
        correct_header(self.encoder.out, self.header, self.kind, self.count)
    }
}

/// For a length that was not known at the start, as with `flatten`, or was wrong.
fn correct_header(out: &mut Vec<u8>, old: Range<usize>, kind: Kind, length: usize) -> Done {
    let end = out.len();
    header(out, kind, length)?;
    let (mut new, size) = ([0; 5], out.len() - end);
    new[..size].copy_from_slice(&out[end..]);
    out.truncate(end);
    out.splice(old, new[..size].iter().copied());
    Ok(())
}

macro_rules! widen {
    ($($method:ident($type:ty) => $wide:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Done {
            self.$wide(value.into())
        }
    )*};
}

impl<'e, 'a> Serializer for &'e mut Encoder<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'e, 'a>;
    type SerializeTuple = Items<'e, 'a>;
    type SerializeTupleStruct = Items<'e, 'a>;
    type SerializeTupleVariant = Items<'e, 'a>;
    type SerializeMap = Items<'e, 'a>;
    type SerializeStruct = Items<'e, 'a>;
    type SerializeStructVariant = Items<'e, 'a>;

    widen! {
        serialize_u8(u8) => serialize_u64,
        serialize_u16(u16) => serialize_u64,
        serialize_u32(u32) => serialize_u64,
        serialize_i8(i8) => serialize_i64,
        serialize_i16(i16) => serialize_i64,
        serialize_i32(i32) => serialize_i64,
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        IS_HUMAN_READABLE && !self.is_in_timestamp
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.out.push(if value { TRUE } else { FALSE });
        Ok(())
    }

    #[inline]
    fn serialize_u64(self, value: u64) -> Done {
        match value {
            ..0x80 => self.out.push(value as u8),
            0x80..0x100 => marked(self.out, U8, [value as u8]),
            0x100..0x1_0000 => marked(self.out, U16, (value as u16).to_be_bytes()),
            0x1_0000..0x1_0000_0000 => marked(self.out, U32, (value as u32).to_be_bytes()),
            _ => marked(self.out, U64, value.to_be_bytes()),
        }
        Ok(())
    }

    #[inline]
    fn serialize_i64(self, value: i64) -> Done {
        match value {
            0.. => return self.serialize_u64(value as u64),
            -0x20..0 => self.out.push(value as u8),
            -0x80..-0x20 => marked(self.out, I8, [value as u8]),
            -0x8000..-0x80 => marked(self.out, I16, (value as i16).to_be_bytes()),
            -0x8000_0000..-0x8000 => marked(self.out, I32, (value as i32).to_be_bytes()),
            _ => marked(self.out, I64, value.to_be_bytes()),
        }
        Ok(())
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Done {
        match u64::try_from(value) {
            Ok(value) => self.serialize_u64(value),
            Err(_) => self.wide_integer(TYPE_U128, value.to_be_bytes()),
        }
    }

    #[inline]
    fn serialize_i128(self, value: i128) -> Done {
        match i64::try_from(value) {
            Ok(value) => self.serialize_i64(value),
            Err(_) if value > 0 => self.serialize_u128(value as u128),
            Err(_) => self.wide_integer(TYPE_I128, value.to_be_bytes()),
        }
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Done {
        marked(self.out, F32, value.to_be_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Done {
        marked(self.out, F64, value.to_be_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Done {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        header(self.out, Kind::Str, value.len())?;
        self.out.extend_from_slice(value.as_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        header(self.out, Kind::Bin, value.len())?;
        self.out.extend_from_slice(value);
        Ok(())
    }

    #[inline]
    fn serialize_none(self) -> Done {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        let start = self.out.len();
        self.descend()?;
        self.value(value)?;
        self.depth -= 1;
        // Only where it is needed, so that a field can become an `Option` later.
        if matches!(self.out.get(start), Some(&(NIL | SOME))) {
            self.out.insert(start, SOME);
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        self.out.push(NIL);
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Done {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        self.value(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Done {
        self.variant(name)?;
        self.value(value)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Items<'e, 'a>, Error> {
        self.begin(None, Kind::Array, length.unwrap_or(0))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Items<'e, 'a>, Error> {
        self.begin(None, Kind::Array, length)
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, length: usize) -> Result<Items<'e, 'a>, Error> {
        self.begin(None, Kind::Array, length)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        length: usize,
    ) -> Result<Items<'e, 'a>, Error> {
        self.begin(Some(name), Kind::Array, length)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Items<'e, 'a>, Error> {
        self.begin(None, Kind::Map, length.unwrap_or(0))
    }

    #[inline]
    fn serialize_struct(self, _: &str, length: usize) -> Result<Items<'e, 'a>, Error> {
        self.begin(None, Kind::Map, length)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        length: usize,
    ) -> Result<Items<'e, 'a>, Error> {
        self.begin(Some(name), Kind::Map, length)
    }
}

macro_rules! items {
    ($($trait:ident::$method:ident($($name:ident)?),)*) => {$(
        impl ser::$trait for Items<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Done {
                $(self.encoder.serialize_str($name)?;)?
                self.item(value)
            }

            #[inline]
            fn end(self) -> Done {
                self.finish()
            }
        }
    )*};
}

items! {
    SerializeSeq::serialize_element(),
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name),
}

impl ser::SerializeMap for Items<'_, '_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.encoder.value(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.item(value)
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}
