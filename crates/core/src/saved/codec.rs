//! The encoding of values: MessagePack with named fields, so that structs can be edited.

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Appends one value.
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
    Ok(rmp_serde::encode::write_named(out, value)?)
}

/// Takes one value from the front.
pub(crate) fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, BoxError> {
    Ok(rmp_serde::from_read(bytes)?)
}
