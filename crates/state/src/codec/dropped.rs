//! Finds the saved fields that a type no longer reads.
//!
//! Serde passes over them in silence, and under `flatten` or a tag the decoder never hears of it. So
//! the value is written again. A field that is then missing may only have another name; it was
//! dropped if the type reads just the same with nonsense in its place.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::decoder::{Decoder, Token};
use super::marker::{NIL, SHORT_ARRAY, SHORT_MAP};
use super::rounding::{Numbers, require_unrounded};
use super::{decode, encode};

/// A map whose key is an array, which fits no struct, enum or JSON value.
const NONSENSE: [u8; 3] = [SHORT_MAP | 1, SHORT_ARRAY, NIL];

/// The names that lead to a field, and its own.
type Path<'a> = Vec<&'a str>;

/// The first field of `saved` that `value`, which was read from it, has lost without consent.
/// It fails if `value` has rounded a number.
pub(crate) fn dropped_field<'a, T: Serialize + DeserializeOwned>(
    saved: &'a [u8],
    value: &T,
    consented: &[String],
) -> Result<Option<Path<'a>>, BoxError> {
    let mut again = Vec::new();
    encode(value, &mut again)?;
    if again == saved {
        return Ok(None);
    }
    first_dropped((saved, &again), consented, |mut bytes, written| match decode::<T>(&mut bytes) {
        Ok(read) => encode(&read, written).map(|()| true),
        Err(_) => Ok(false),
    })
}

/// `rewrite` reads a value and writes it again, and returns whether it could be read.
fn first_dropped<'a>(
    (saved, again): (&'a [u8], &[u8]),
    consented: &[String],
    rewrite: fn(&[u8], &mut Vec<u8>) -> Result<bool, BoxError>,
) -> Result<Option<Path<'a>>, BoxError> {
    let (old, new) = (Fields::of(saved)?, Fields::of(again)?);
    require_unrounded(&old.numbers, &new.numbers).map_err(|cause| {
        format!(
            "the checkpoint's state no longer fits its type: {cause}; change the type back, or \
             allow `Checkpoints::discard_state` for this id"
        )
    })?;
    let (had, has) = (old.counts(), new.counts());
    let is_consented = |name: &&str| consented.iter().any(|field| field == name);
    let mut tried = BTreeSet::new();
    for Field { path, bytes, map } in &old.fields {
        if has.get(path) >= had.get(path)
            || path.iter().any(is_consented)
            || !tried.insert((path, &old.maps[*map]))
        {
            continue;
        }
        let spoilt = [&saved[..bytes.start], &NONSENSE, &saved[bytes.end..]].concat();
        let mut written = Vec::new();
        if rewrite(&spoilt, &mut written)? && Fields::of(&written)?.counts() == has {
            return Ok(Some(path.clone()));
        }
    }
    Ok(None)
}

struct Field<'a> {
    path: Path<'a>,
    /// Where its value is.
    bytes: Range<usize>,
    map: usize,
}

/// All that has a name in an encoded value, the outer before the inner.
#[derive(Default)]
struct Fields<'a> {
    fields: Vec<Field<'a>>,
    /// A sum over the names in each map. One field stands for those in maps like its own.
    maps: Vec<u32>,
    numbers: Numbers,
    length: usize,
}

impl<'a> Fields<'a> {
    fn of(bytes: &'a [u8]) -> Result<Self, BoxError> {
        let mut fields = Self { length: bytes.len(), ..Self::default() };
        fields.walk(&mut Decoder::new(bytes, &[]), &mut Vec::new())?;
        Ok(fields)
    }

    fn counts(&self) -> BTreeMap<&Path<'a>, usize> {
        let mut counts = BTreeMap::new();
        self.fields.iter().for_each(|field| *counts.entry(&field.path).or_default() += 1);
        counts
    }

    /// Passes over one value, and returns it if it is text.
    fn walk(
        &mut self,
        decoder: &mut Decoder<'a, false>,
        path: &mut Path<'a>,
    ) -> Result<Option<&'a str>, BoxError> {
        match decoder.token()? {
            Token::Str(text) => return Ok(Some(text)),
            Token::Some => _ = self.walk(decoder, path)?,
            Token::Array(items) => {
                (0..items).try_for_each(|_| self.walk(decoder, path).map(drop))?
            }
            Token::Map(entries) => {
                let map = self.maps.len();
                self.maps.push(0);
                (0..entries).try_for_each(|_| self.walk_entry(decoder, path, map))?;
            }
            other => {
                other.number().into_iter().for_each(|it| *self.numbers.entry(it).or_default() += 1)
            }
        }
        Ok(None)
    }

    fn walk_entry(
        &mut self,
        decoder: &mut Decoder<'a, false>,
        path: &mut Path<'a>,
        map: usize,
    ) -> Result<(), BoxError> {
        let Some(name) = self.walk(decoder, path)? else {
            return self.walk(decoder, path).map(drop);
        };
        self.maps[map] = self.maps[map].wrapping_add(crc32fast::hash(name.as_bytes()));
        path.push(name);
        let (index, start) = (self.fields.len(), self.length - decoder.rest().len());
        self.fields.push(Field { path: path.clone(), bytes: start..start, map });
        self.walk(decoder, path)?;
        self.fields[index].bytes.end = self.length - decoder.rest().len();
        path.pop();
        Ok(())
    }
}
