//! The encoding of what one process sends to another of the same build. None of it is stored.
//!
//! It is that of checkpoints, and so carries the same types, except that the names of fields and
//! variants are sent once. A frame has the length of its body, the body, and the table of its shapes.

use highwater_time::{BoxError, Timestamp};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::name_table::NameTable;
use super::{Decoder, Encoder, Error};

pub fn encode_value<V: Serialize>(value: &V, out: &mut Vec<u8>) -> Result<(), BoxError> {
    write_frame(out, |encoder| encoder.value(value))
}

/// Takes one value from the front.
pub fn decode_value<V: DeserializeOwned>(bytes: &mut &[u8]) -> Result<V, BoxError> {
    read_frame(bytes, |decoder| V::deserialize(decoder))
}

/// Writes nothing for an empty batch. Each time is given as the step from the one before.
pub fn encode_batch<T: Serialize>(
    batch: &[(Timestamp, T)],
    out: &mut Vec<u8>,
) -> Result<(), BoxError> {
    if batch.is_empty() {
        return Ok(());
    }
    write_frame(out, |encoder| {
        encoder.value(&batch.len())?;
        let mut previous = 0;
        for (ts, record) in batch {
            encoder.value(&zigzag(ts.as_nanos().wrapping_sub(previous)))?;
            encoder.value(record)?;
            previous = ts.as_nanos();
        }
        Ok(())
    })
}

/// Appends all the records in `bytes`.
pub fn decode_batch<T: DeserializeOwned>(
    mut bytes: &[u8],
    batch: &mut Vec<(Timestamp, T)>,
) -> Result<(), BoxError> {
    if bytes.is_empty() {
        return Ok(());
    }
    read_frame(&mut bytes, |decoder| {
        let mut nanos = 0_i64;
        for _ in 0..usize::deserialize(&mut *decoder)? {
            nanos = nanos.wrapping_add(unzigzag(u64::deserialize(&mut *decoder)?));
            batch.push((Timestamp::from_nanos(nanos), T::deserialize(&mut *decoder)?));
        }
        Ok(())
    })?;
    nothing_left(bytes)
}

/// Makes small numbers of either sign small and unsigned.
#[inline]
fn zigzag(step: i64) -> u64 {
    ((step << 1) ^ (step >> 63)) as u64
}

#[inline]
fn unzigzag(code: u64) -> i64 {
    (code >> 1) as i64 ^ -((code & 1) as i64)
}

fn write_frame(
    out: &mut Vec<u8>,
    write: impl FnOnce(&mut Encoder<'_, &mut NameTable>) -> Result<(), Error>,
) -> Result<(), BoxError> {
    let (start, mut name_table) = (out.len(), NameTable::new());
    out.extend_from_slice(&0_u64.to_le_bytes());
    let body = out.len();
    write(&mut Encoder::new(out, &mut name_table)).inspect_err(|_| out.truncate(start))?;
    let length = (out.len() - body) as u64;
    out[start..body].copy_from_slice(&length.to_le_bytes());
    super::encode(&name_table.table, out)
}

fn read_frame<R>(
    bytes: &mut &[u8],
    read: impl FnOnce(&mut Decoder<'_, true>) -> Result<R, Error>,
) -> Result<R, BoxError> {
    let (body, rest) = split_body(bytes).ok_or("the bytes end in the middle of a frame")?;
    let mut table = Decoder::<false>::new(rest, &[]);
    let name_table = Vec::<Vec<&str>>::deserialize(&mut table)?;
    let mut decoder = Decoder::new(body, &name_table);
    let value = read(&mut decoder)?;
    nothing_left(decoder.rest())?;
    *bytes = table.rest();
    Ok(value)
}

fn split_body(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)
}

fn nothing_left(rest: &[u8]) -> Result<(), BoxError> {
    match rest.len() {
        0 => Ok(()),
        count => Err(format!("{count} bytes were sent but not read").into()),
    }
}
