//! Turns a value into bytes.

use std::any::type_name;
use std::ops::Range;

use highwater_time::Timestamp;
use serde::ser::{self, Serialize, Serializer};

use super::headers::{Done, Kind, correct_header, header, long_unsigned, marked, number_shape};
use super::marker::*;
use super::name_table::{Feature, Naming, Prefix};
use super::{Error, IS_HUMAN_READABLE, MAX_DEPTH};

pub(super) struct Encoder<'a, N> {
    out: &'a mut Vec<u8>,
    naming: N,
    depth: usize,
    is_in_timestamp: bool,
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

/// Serde writes tags and the names of flattened fields so. Users' text is a `String` or a reference.
#[inline]
fn is_literal<T: ?Sized>() -> bool {
    type_name::<T>() == type_name::<str>()
}

impl<'a, N: Naming> Encoder<'a, N> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, naming: N) -> Self {
        Self { out, naming, depth: 0, is_in_timestamp: false }
    }

    #[inline]
    pub fn value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        if is_literal::<T>() {
            let address = std::ptr::from_ref(value).addr();
            self.naming.note(Feature::Literal(address ^ size_of_val(value).rotate_right(8)));
        }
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

    #[inline]
    fn note(&mut self, name: &'static str) -> &mut Self {
        self.naming.note(Feature::Name(name));
        self
    }

    #[inline]
    fn text(&mut self, value: &str) -> Done {
        header(self.out, Kind::Str, value.len())?;
        self.out.extend_from_slice(value.as_bytes());
        Ok(())
    }

    #[inline]
    fn unsigned(&mut self, value: u64) -> Done {
        self.naming.note(Feature::Width(value.checked_ilog2().unwrap_or(0) as usize / 8));
        match value {
            ..0x80 => self.out.push(value as u8),
            _ => long_unsigned(self.out, value),
        }
        Ok(())
    }

    #[inline]
    fn signed(&mut self, value: i64) -> Done {
        let start = self.out.len();
        match value {
            0.. => return self.unsigned(value as u64),
            -0x20..0 => self.out.push(value as u8),
            -0x80..-0x20 => marked(self.out, I8, [value as u8]),
            -0x8000..-0x80 => marked(self.out, I16, (value as i16).to_be_bytes()),
            -0x8000_0000..-0x8000 => marked(self.out, I32, (value as i32).to_be_bytes()),
            _ => marked(self.out, I64, value.to_be_bytes()),
        }
        self.naming.note(Feature::Width(start.wrapping_sub(self.out.len())));
        Ok(())
    }

    fn wide_integer(&mut self, extension: u8, bytes: [u8; 16]) -> Done {
        self.naming.note(Feature::Marker(EXT_16_BYTES));
        self.out.extend_from_slice(&[EXT_16_BYTES, extension]);
        self.out.extend_from_slice(&bytes);
        Ok(())
    }

    /// Begins a map whose one key is the variant's name.
    #[inline]
    fn variant(&mut self, name: &'static str) -> Done {
        self.descend()?;
        if self.naming.name_table().is_none() {
            header(self.out, Kind::Map, 1)?;
        }
        self.name(SHAPED8, name)
    }

    /// Writes a variant's name, or else `marker` and the shape that has only this name.
    #[inline]
    fn name(&mut self, marker: u8, name: &'static str) -> Done {
        self.note(name).naming.note(Feature::Choice(name));
        let Some(name_table) = self.naming.name_table() else { return self.text(name) };
        let (start, prefix) = (self.out.len(), name_table.extend(Prefix::EMPTY, name));
        marked(self.out, marker, [0]);
        number_shape(self.out, start, name_table.number(prefix))
    }

    #[inline]
    fn begin(
        &mut self,
        variant: Option<&'static str>,
        kind: Kind,
        promised: usize,
    ) -> Result<Items<'_, 'a, N>, Error> {
        let outer_depth = self.depth;
        if let Some(name) = variant {
            self.variant(name)?;
        }
        self.descend()?;
        let start = self.out.len();
        match (kind, self.naming.name_table()) {
            (Kind::Struct, Some(_)) => marked(self.out, SHAPED8, [0]),
            _ => header(self.out, kind, promised)?,
        }
        let (header, fields) = (start..self.out.len(), Prefix::EMPTY);
        Ok(Items {
            encoder: self,
            kind,
            header,
            promised,
            count: 0,
            fields,
            outer_depth,
            item: None,
        })
    }
}

/// An array or a map that is being written.
pub(super) struct Items<'e, 'a, N> {
    encoder: &'e mut Encoder<'a, N>,
    kind: Kind,
    header: Range<usize>,
    promised: usize,
    count: usize,
    fields: Prefix,
    outer_depth: usize,
    /// From `begin_item`, between a map's key and its value.
    item: Option<u64>,
}

impl<N: Naming> Items<'_, '_, N> {
    #[inline]
    fn item<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.count += 1;
        self.encoder.value(value)
    }

    #[inline]
    fn field(&mut self, name: &'static str) -> Done {
        let Some(name_table) = self.encoder.note(name).naming.name_table() else {
            return self.encoder.text(name);
        };
        self.fields = name_table.extend(self.fields, name);
        Ok(())
    }

    #[inline]
    fn finish(self) -> Done {
        self.encoder.depth = self.outer_depth;
        // A tuple always has one length, and a collection's items have layouts of their own.
        let count = if let Kind::Struct = self.kind { self.count } else { self.count.min(1) };
        self.encoder.naming.note(Feature::Length(count));
        if let (Kind::Struct, Some(name_table)) = (self.kind, self.encoder.naming.name_table()) {
            return number_shape(
                self.encoder.out,
                self.header.start,
                name_table.number(self.fields),
            );
        }
        if self.count == self.promised {
            return Ok(());
        }
        correct_header(self.encoder.out, self.header, self.kind, self.count)
    }
}

macro_rules! widen {
    ($($method:ident($type:ty) => $wide:ident,)*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Done {
            self.note(stringify!($type)).$wide(value.into())
        }
    )*};
}

impl<'e, 'a, N: Naming> Serializer for &'e mut Encoder<'a, N> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Items<'e, 'a, N>;
    type SerializeTuple = Items<'e, 'a, N>;
    type SerializeTupleStruct = Items<'e, 'a, N>;
    type SerializeTupleVariant = Items<'e, 'a, N>;
    type SerializeMap = Items<'e, 'a, N>;
    type SerializeStruct = Items<'e, 'a, N>;
    type SerializeStructVariant = Items<'e, 'a, N>;

    widen! {
        serialize_u8(u8) => unsigned,
        serialize_u16(u16) => unsigned,
        serialize_u32(u32) => unsigned,
        serialize_u64(u64) => unsigned,
        serialize_i8(i8) => signed,
        serialize_i16(i16) => signed,
        serialize_i32(i32) => signed,
        serialize_i64(i64) => signed,
    }

    #[inline]
    fn is_human_readable(&self) -> bool {
        IS_HUMAN_READABLE && !self.is_in_timestamp
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Done {
        self.note("bool").out.push(if value { TRUE } else { FALSE });
        Ok(())
    }

    #[inline]
    fn serialize_u128(self, value: u128) -> Done {
        self.note("u128");
        match u64::try_from(value) {
            Ok(value) => self.unsigned(value),
            Err(_) => self.wide_integer(TYPE_U128, value.to_be_bytes()),
        }
    }

    #[inline]
    fn serialize_i128(self, value: i128) -> Done {
        self.note("i128");
        match i64::try_from(value) {
            Ok(value) => self.signed(value),
            Err(_) if value > 0 => self.serialize_u128(value as u128),
            Err(_) => self.wide_integer(TYPE_I128, value.to_be_bytes()),
        }
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Done {
        marked(self.note("f32").out, F32, value.to_be_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Done {
        marked(self.note("f64").out, F64, value.to_be_bytes());
        Ok(())
    }

    #[inline]
    fn serialize_char(self, value: char) -> Done {
        self.note("char").text(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Done {
        self.naming.note(Feature::Width(usize::from(value.len() == 1)));
        self.note("str").text(value)
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Done {
        // A timestamp may be written as either.
        self.note("str");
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
        self.naming.note(Feature::Marker(SOME));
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
        self.naming.note(Feature::Marker(NIL));
        self.out.push(NIL);
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, name: &'static str) -> Done {
        self.note(name).serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &'static str) -> Done {
        self.name(NAME8, name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Done {
        self.note(name).value(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        value: &T,
    ) -> Done {
        self.variant(name)?;
        self.value(value)?;
        self.depth -= 1;
        Ok(())
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Items<'e, 'a, N>, Error> {
        self.begin(None, Kind::Array, length.unwrap_or(0))
    }

    #[inline]
    fn serialize_tuple(self, length: usize) -> Result<Items<'e, 'a, N>, Error> {
        self.begin(None, Kind::Array, length)
    }

    #[inline]
    fn serialize_tuple_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Items<'e, 'a, N>, Error> {
        self.note(name).begin(None, Kind::Array, length)
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        length: usize,
    ) -> Result<Items<'e, 'a, N>, Error> {
        self.begin(Some(name), Kind::Array, length)
    }

    #[inline]
    fn serialize_map(self, length: Option<usize>) -> Result<Items<'e, 'a, N>, Error> {
        self.begin(None, Kind::Map, length.unwrap_or(0))
    }

    #[inline]
    fn serialize_struct(
        self,
        name: &'static str,
        length: usize,
    ) -> Result<Items<'e, 'a, N>, Error> {
        self.note(name).begin(None, Kind::Struct, length)
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &'static str,
        length: usize,
    ) -> Result<Items<'e, 'a, N>, Error> {
        self.begin(Some(name), Kind::Struct, length)
    }
}

macro_rules! items {
    ($($trait:ident::$method:ident($($name:ident)?),)*) => {$(
        impl<N: Naming> ser::$trait for Items<'_, '_, N> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Done {
                $(self.field($name)?;)?
                self.item(value)
            }

            $(#[inline]
            fn skip_field(&mut self, $name: &'static str) -> Done {
                self.encoder.naming.note(Feature::Choice($name));
                Ok(())
            })?

            #[inline]
            fn end(self) -> Done {
                self.finish()
            }
        }
    )*};
}

items! {
    SerializeTuple::serialize_element(),
    SerializeTupleStruct::serialize_field(),
    SerializeTupleVariant::serialize_field(),
    SerializeStruct::serialize_field(name),
    SerializeStructVariant::serialize_field(name),
}

impl<N: Naming> ser::SerializeSeq for Items<'_, '_, N> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        let outer = self.encoder.naming.begin_item();
        self.item(value)?;
        self.encoder.naming.end_item(outer);
        Ok(())
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}

impl<N: Naming> ser::SerializeMap for Items<'_, '_, N> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        self.item = (!is_literal::<T>()).then(|| self.encoder.naming.begin_item());
        self.encoder.value(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.item(value)?;
        self.item.into_iter().for_each(|outer| self.encoder.naming.end_item(outer));
        Ok(())
    }

    #[inline]
    fn end(self) -> Done {
        self.finish()
    }
}
