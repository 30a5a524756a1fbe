//! Spreads a serde value over named cells.
//!
//! Only what has the same shape in every record is spread. The rest is JSON in one cell.

use std::fmt::{self, Display, Write};

use serde::ser::{self, Impossible, Serialize, Serializer};

/// The cells of one record. The buffers serve record after record.
#[derive(Default)]
pub(super) struct Cells {
    /// Each cell's name and then its text.
    text: String,
    /// Where each name starts, where it ends, and where the cell's text ends.
    bounds: Vec<[usize; 3]>,
    path: String,
    depth: usize,
}

impl Cells {
    pub fn fill(&mut self, record: &impl Serialize) -> Result<(), String> {
        self.text.clear();
        self.bounds.clear();
        self.path.clear();
        self.depth = 0;
        self.add(record).map_err(|stop| match self.path.as_str() {
            "" => stop.to_string(),
            column => format!("column {column:?}: {stop}"),
        })
    }

    /// Each cell's name and text.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bounds.iter().map(|&[name, text, end]| (&self.text[name..text], &self.text[text..end]))
    }

    fn add(&mut self, value: &(impl Serialize + ?Sized)) -> Result<(), Stop> {
        match value.serialize(Flatten { cells: self, may_spread: true }) {
            Err(Stop::NotFlat) => self.push(json(value)?),
            done => done,
        }
    }

    fn add_part(
        &mut self,
        name: impl Display,
        value: &(impl Serialize + ?Sized),
    ) -> Result<(), Stop> {
        let parent = self.path.len();
        let dot = if self.depth == 0 { "" } else { "." };
        write!(self.path, "{dot}{name}").map_err(failed)?;
        self.depth += 1;
        self.add(value)?;
        self.depth -= 1;
        self.path.truncate(parent);
        Ok(())
    }

    fn push(&mut self, value: impl Display) -> Result<(), Stop> {
        let name = self.text.len();
        self.text.push_str(if self.depth == 0 { "value" } else { &self.path });
        let text = self.text.len();
        write!(self.text, "{value}").map_err(failed)?;
        self.bounds.push([name, text, self.text.len()]);
        Ok(())
    }
}

fn json(value: &(impl Serialize + ?Sized)) -> Result<String, Stop> {
    serde_json::to_string(value).map_err(failed)
}

#[derive(Debug)]
enum Stop {
    /// The value belongs in one cell, as JSON. Nothing of it has been added.
    NotFlat,
    Failed(String),
}

fn failed(cause: impl Display) -> Stop {
    Stop::Failed(cause.to_string())
}

impl Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotFlat => "the value does not fit in a cell",
            Self::Failed(cause) => cause,
        })
    }
}

impl std::error::Error for Stop {}

impl ser::Error for Stop {
    fn custom<T: Display>(cause: T) -> Self {
        failed(cause)
    }
}

struct Flatten<'a> {
    cells: &'a mut Cells,
    may_spread: bool,
}

impl<'a> Flatten<'a> {
    fn spread_if(self, has_fixed_shape: bool) -> Result<Parts<'a>, Stop> {
        if !(self.may_spread && has_fixed_shape) {
            return Err(Stop::NotFlat);
        }
        Ok(Parts { cells: self.cells, items: 0, key: String::new() })
    }

    fn spread_if_whole_record(self) -> Result<Parts<'a>, Stop> {
        let is_whole_record = self.cells.depth == 0;
        self.spread_if(is_whole_record)
    }
}

macro_rules! scalars {
    ($format:literal: $($method:ident($type:ty)),*) => {$(
        fn $method(self, value: $type) -> Result<(), Stop> {
            self.cells.push(format_args!($format, value))
        }
    )*};
}

type Name = &'static str;
type Never = Impossible<(), Stop>;

impl<'a> Serializer for Flatten<'a> {
    type Ok = ();
    type Error = Stop;
    type SerializeSeq = Parts<'a>;
    type SerializeTuple = Parts<'a>;
    type SerializeTupleStruct = Parts<'a>;
    type SerializeMap = Parts<'a>;
    type SerializeStruct = Parts<'a>;
    type SerializeTupleVariant = Never;
    type SerializeStructVariant = Never;

    scalars!("{}": serialize_bool(bool), serialize_char(char), serialize_str(&str));
    scalars!("{}": serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));
    scalars!("{}": serialize_u8(u8), serialize_u16(u16), serialize_u32(u32), serialize_u64(u64));
    scalars!("{}": serialize_i128(i128), serialize_u128(u128));
    // `Debug` writes 1e300 where `Display` writes 300 zeros.
    scalars!("{:?}": serialize_f32(f32), serialize_f64(f64));

    fn collect_str<T: Display + ?Sized>(self, value: &T) -> Result<(), Stop> {
        self.cells.push(value)
    }

    fn serialize_bytes(self, _: &[u8]) -> Result<(), Stop> {
        Err(Stop::NotFlat)
    }

    fn serialize_none(self) -> Result<(), Stop> {
        self.cells.push("")
    }

    /// One cell, because a `None` cannot tell how many it would have had.
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Stop> {
        value.serialize(Self { may_spread: false, ..self })
    }

    fn serialize_unit(self) -> Result<(), Stop> {
        self.cells.push("")
    }

    fn serialize_unit_struct(self, _: Name) -> Result<(), Stop> {
        self.cells.push("")
    }

    fn serialize_unit_variant(self, _: Name, _: u32, variant: Name) -> Result<(), Stop> {
        self.cells.push(variant)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: Name,
        value: &T,
    ) -> Result<(), Stop> {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: Name,
        _: u32,
        _: Name,
        _: &T,
    ) -> Result<(), Stop> {
        Err(Stop::NotFlat)
    }

    fn serialize_tuple_variant(self, _: Name, _: u32, _: Name, _: usize) -> Result<Never, Stop> {
        Err(Stop::NotFlat)
    }

    fn serialize_struct_variant(self, _: Name, _: u32, _: Name, _: usize) -> Result<Never, Stop> {
        Err(Stop::NotFlat)
    }

    fn serialize_seq(self, _: Option<usize>) -> Result<Parts<'a>, Stop> {
        self.spread_if_whole_record()
    }

    fn serialize_map(self, _: Option<usize>) -> Result<Parts<'a>, Stop> {
        self.spread_if_whole_record()
    }

    fn serialize_tuple(self, _: usize) -> Result<Parts<'a>, Stop> {
        self.spread_if(true)
    }

    fn serialize_tuple_struct(self, _: Name, _: usize) -> Result<Parts<'a>, Stop> {
        self.spread_if(true)
    }

    fn serialize_struct(self, name: Name, _: usize) -> Result<Parts<'a>, Stop> {
        // serde_json passes raw values and long numbers as structs that only it understands.
        self.spread_if(!name.starts_with("$serde_json::"))
    }
}

/// The fields, items or entries of a value that is being spread.
struct Parts<'a> {
    cells: &'a mut Cells,
    items: usize,
    key: String,
}

macro_rules! numbered_parts {
    ($($trait:ident::$method:ident),*) => {$(
        impl ser::$trait for Parts<'_> {
            type Ok = ();
            type Error = Stop;

            fn $method<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Stop> {
                self.items += 1;
                self.cells.add_part(self.items - 1, value)
            }

            fn end(self) -> Result<(), Stop> {
                Ok(())
            }
        }
    )*};
}

numbered_parts!(
    SerializeSeq::serialize_element,
    SerializeTuple::serialize_element,
    SerializeTupleStruct::serialize_field
);

impl ser::SerializeStruct for Parts<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_field<T: Serialize + ?Sized>(
        &mut self,
        name: Name,
        value: &T,
    ) -> Result<(), Stop> {
        self.cells.add_part(name, value)
    }

    fn skip_field(&mut self, name: Name) -> Result<(), Stop> {
        self.cells.add_part(name, &())
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}

impl ser::SerializeMap for Parts<'_> {
    type Ok = ();
    type Error = Stop;

    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Stop> {
        self.key = match serde_json::to_value(key).map_err(failed)? {
            serde_json::Value::String(text) => text,
            other => other.to_string(),
        };
        Ok(())
    }

    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Stop> {
        self.cells.add_part(&self.key, value)
    }

    fn end(self) -> Result<(), Stop> {
        Ok(())
    }
}
