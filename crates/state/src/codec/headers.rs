//! Writes the markers, lengths and numbers that begin values.

use std::ops::Range;

use super::Error;
use super::marker::*;

pub(super) type Done = Result<(), Error>;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Array,
    Map,
    Struct,
    Str,
    Bin,
}

/// Writes the marker and length that begin a value of this kind.
#[inline]
pub(super) fn header(out: &mut Vec<u8>, kind: Kind, length: usize) -> Done {
    match (kind, length) {
        (Kind::Array, ..16) => out.push(SHORT_ARRAY | length as u8),
        (Kind::Map | Kind::Struct, ..16) => out.push(SHORT_MAP | length as u8),
        (Kind::Str, ..32) => out.push(SHORT_STR | length as u8),
        _ => return long_header(out, kind, length),
    }
    Ok(())
}

fn long_header(out: &mut Vec<u8>, kind: Kind, length: usize) -> Done {
    let (one_byte, two_bytes, four_bytes) = match kind {
        Kind::Array => (None, ARRAY16, ARRAY32),
        Kind::Map | Kind::Struct => (None, MAP16, MAP32),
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
pub(super) fn marked<const N: usize>(out: &mut Vec<u8>, marker: u8, bytes: [u8; N]) {
    let mut all = [marker; 9];
    all[1..=N].copy_from_slice(&bytes);
    out.extend_from_slice(&all[..=N]);
}

/// Picks the width without a branch, which keys and amounts would often take wrongly.
#[inline]
pub(super) fn long_unsigned(out: &mut Vec<u8>, value: u64) {
    let class = u8::from(value > 0xff) + u8::from(value > 0xffff) + u8::from(value > 0xffff_ffff);
    let (start, width) = (out.len(), 1 << class);
    marked(out, U8 + class, (value << (64 - 8 * width)).to_be_bytes());
    out.truncate(start + 1 + width);
}

/// Fills in the number of the shape whose marker is at `start`.
#[inline]
pub(super) fn number_shape(out: &mut Vec<u8>, start: usize, number: usize) -> Done {
    let Ok(number) = u8::try_from(number) else { return number_shape_widely(out, start, number) };
    out[start + 1] = number;
    Ok(())
}

#[cold]
fn number_shape_widely(out: &mut Vec<u8>, start: usize, number: usize) -> Done {
    let number = u32::try_from(number).map_err(Error::new)?;
    out[start] = if out[start] == NAME8 { NAME32 } else { SHAPED32 };
    out.splice(start + 1..start + 2, number.to_be_bytes());
    Ok(())
}

/// For a length that was not known at the start, as with `flatten`, or was wrong.
pub(super) fn correct_header(
    out: &mut Vec<u8>,
    old: Range<usize>,
    kind: Kind,
    length: usize,
) -> Done {
    let end = out.len();
    header(out, kind, length)?;
    let (mut new, size) = ([0; 5], out.len() - end);
    new[..size].copy_from_slice(&out[end..]);
    out.truncate(end);
    out.splice(old, new[..size].iter().copied());
    Ok(())
}
