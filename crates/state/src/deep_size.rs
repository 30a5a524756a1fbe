//! Estimates the memory that a value holds, by walking it with serde.

use std::fmt::{self, Display};

use serde::ser::{self, Serialize, Serializer};

/// The name of a newtype whose number is bytes on the heap.
const ON_HEAP: &str = "$highwater::OnHeap";
/// A `String` or a `Vec` without its contents.
const HEADER: usize = 24;
const MOST_WALKED: usize = 256;

/// What a value holds beyond its own size.
pub fn heap_size<T: Serialize>(value: &T) -> usize {
    let mut size = Size::default();
    // A value that cannot be walked fails where it is saved.
    let _ = value.serialize(&mut size);
    // What serde takes for a part of the value may be boxed, and the reverse.
    (size.inline + size.heap).saturating_sub(size_of::<T>())
}

/// Whether a value is being measured. Checkpoints and the network use serde's readable form.
#[inline]
pub fn is_measuring<S: Serializer>(to: &S) -> bool {
    !to.is_human_readable()
}

/// Adds this many bytes to a value that is being measured.
pub struct OnHeap(pub usize);

impl Serialize for OnHeap {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_newtype_struct(ON_HEAP, &(self.0 as u64))
    }
}

#[derive(Default)]
struct Size {
    inline: usize,
    heap: usize,
    last_number: u64,
}

impl Size {
    /// With an allocator's header and rounding.
    fn allocate(&mut self, bytes: usize) {
        self.inline += HEADER;
        self.heap += if bytes == 0 { 0 } else { (bytes + 8).next_multiple_of(16).max(32) };
    }
}

#[derive(Debug)]
struct Failed;

impl Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value cannot be measured")
    }
}

impl std::error::Error for Failed {}

impl ser::Error for Failed {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

type Done = Result<(), Failed>;

macro_rules! numbers {
    ($($method:ident: $type:ty),*) => {$(
        fn $method(self, _: $type) -> Done {
            self.inline += size_of::<$type>();
            Ok(())
        }
    )*};
}

macro_rules! in_place {
    ($($method:ident($($type:ty),*) $tag:literal;)*) => {$(
        fn $method(self, $(_: $type),*) -> Result<Self, Failed> {
            self.inline += $tag;
            Ok(self)
        }
    )*};
}

impl<'a> Serializer for &'a mut Size {
    type Ok = ();
    type Error = Failed;
    type SerializeSeq = Collection<'a>;
    type SerializeMap = Collection<'a>;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers!(
        serialize_bool: bool, serialize_char: char, serialize_f32: f32, serialize_f64: f64,
        serialize_i8: i8, serialize_i16: i16, serialize_i32: i32, serialize_i64: i64,
        serialize_i128: i128, serialize_u8: u8, serialize_u16: u16, serialize_u32: u32,
        serialize_u128: u128
    );

    in_place! {
        serialize_tuple(usize) 0;
        serialize_tuple_struct(&'static str, usize) 0;
        serialize_tuple_variant(&'static str, u32, &'static str, usize) 8;
        serialize_struct(&'static str, usize) 0;
        serialize_struct_variant(&'static str, u32, &'static str, usize) 8;
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn serialize_u64(self, number: u64) -> Done {
        self.last_number = number;
        self.serialize_i64(0)
    }

    fn serialize_str(self, text: &str) -> Done {
        self.allocate(text.len());
        Ok(())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        // Timestamps and ids come as a few bytes, and lie in the value itself.
        if bytes.len() <= 16 {
            self.inline += bytes.len()
        } else {
            self.allocate(bytes.len())
        }
        Ok(())
    }

    fn serialize_none(self) -> Done {
        self.serialize_i64(0)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_unit(self) -> Done {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &'static str) -> Done {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &'static str, _: u32, _: &'static str) -> Done {
        self.serialize_i64(0)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        name: &'static str,
        value: &T,
    ) -> Done {
        value.serialize(&mut *self)?;
        self.heap += if name == ON_HEAP { self.last_number as usize } else { 0 };
        Ok(())
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &'static str,
        _: u32,
        _: &'static str,
        value: &T,
    ) -> Done {
        self.inline += 8;
        value.serialize(self)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Collection<'a>, Failed> {
        Ok(Collection { before: self.inline, items: 0, size: self })
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Collection<'a>, Failed> {
        self.serialize_seq(length)
    }

    fn collect_seq<I: IntoIterator<Item: Serialize>>(self, items: I) -> Done {
        self.serialize_seq(None)?.sample(items.into_iter()).and_then(ser::SerializeSeq::end)
    }

    fn collect_map<K: Serialize, V: Serialize, I: IntoIterator<Item = (K, V)>>(
        self,
        entries: I,
    ) -> Done {
        self.serialize_seq(None)?.sample(entries.into_iter()).and_then(ser::SerializeMap::end)
    }
}

struct Collection<'a> {
    size: &'a mut Size,
    before: usize,
    items: usize,
}

impl Collection<'_> {
    /// Walks the first items and a sample of the rest. A value that keeps growing is measured again
    /// and again, so walking all of it would take quadratic time.
    fn sample(mut self, mut items: impl Iterator<Item: Serialize>) -> Result<Self, Failed> {
        let (mut inline, mut heap, mut first) = (self.before, self.size.heap, 0);
        while items.size_hint().0 == 0 || self.items < MOST_WALKED {
            let Some(item) = items.next() else { break };
            ser::SerializeSeq::serialize_element(&mut self, &item)?;
        }
        let all = self.items + items.size_hint().0;
        // Items that own memory may be larger further on.
        if self.size.heap > heap && all > self.items {
            (inline, heap, first) = (self.size.inline, self.size.heap, self.items);
            for item in items.step_by((all - first).div_ceil(MOST_WALKED)) {
                ser::SerializeSeq::serialize_element(&mut self, &item)?;
            }
        }
        let (walked, rest) = ((self.items - first).max(1), all.saturating_sub(self.items));
        self.size.inline += (self.size.inline - inline) / walked * rest;
        self.size.heap += (self.size.heap - heap) / walked * rest;
        self.items += rest;
        Ok(self)
    }

    /// A collection that has grown has room for `least` items, and `tenths` of those that it has.
    fn close(self, least: usize, tenths: usize) -> Done {
        let bytes = std::mem::replace(&mut self.size.inline, self.before) - self.before;
        let item = bytes.checked_div(self.items).unwrap_or(0);
        self.size.allocate((bytes * tenths / 10).max(item * least));
        Ok(())
    }
}

impl ser::SerializeSeq for Collection<'_> {
    type Ok = ();
    type Error = Failed;

    fn serialize_element<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        self.items += 1;
        value.serialize(&mut *self.size)
    }

    fn end(self) -> Done {
        self.close(4, 14)
    }
}

impl ser::SerializeMap for Collection<'_> {
    type Ok = ();
    type Error = Failed;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Done {
        ser::SerializeSeq::serialize_element(self, key)
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Done {
        value.serialize(&mut *self.size)
    }

    fn end(self) -> Done {
        self.close(8, 18)
    }
}

macro_rules! fields {
    ($($trait:ident: $method:ident($($name:ty)?);)*) => {$(
        impl ser::$trait for &mut Size {
            type Ok = ();
            type Error = Failed;

            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $name,)? value: &T) -> Done {
                value.serialize(&mut **self)
            }

            fn end(self) -> Done {
                Ok(())
            }
        }
    )*};
}

fields! {
    SerializeTuple: serialize_element();
    SerializeTupleStruct: serialize_field();
    SerializeTupleVariant: serialize_field();
    SerializeStruct: serialize_field(&'static str);
    SerializeStructVariant: serialize_field(&'static str);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_what_is_on_the_heap() {
        assert_eq!(heap_size(&(1u64, [2u8; 32], Some(3i32))), 0);
        assert_eq!(heap_size(&"x".repeat(100)), 112);
        assert_eq!(heap_size(&vec![String::from("a"); 1_000]), 33_616 + 32_000);
        assert_eq!(heap_size(&OnHeap(500)), 500);
        let growing =
            Vec::from_iter((0..2_000).map(|n| "x".repeat(if n < 1_000 { 1 } else { 1_000 })));
        assert!((1_000_000..1_300_000).contains(&heap_size(&growing)));
    }
}
