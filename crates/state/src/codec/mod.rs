//! The encoding of values: MessagePack with named fields, so that structs can be edited.
//!
//! It is written here because the usual crates turn `Some(None)` into `None`, and write values that
//! are nested too deeply to be read. `docs/checkpoint-format.md` describes the bytes.

mod decoder;
mod dropped;
mod encoder;
mod headers;
mod layouts;
mod marker;
mod name_table;
mod rounding;
#[cfg(test)]
mod tests;
pub mod wire;

use std::fmt::{self, Display};

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use decoder::Decoder;
pub(crate) use dropped::dropped_field;
use encoder::Encoder;
pub(crate) use layouts::{Layouts, outline};
use name_table::{Naming, Spelled};

/// How many sequences, maps, variants and `Some`s a value may have around one another. It is twice
/// what `serde_json` parses, and fits a thread's stack.
const MAX_DEPTH: usize = 256;

/// Serde claims this for whatever it buffers (`flatten`, tagged and untagged enums). With `false`,
/// a type such as `IpAddr` would be written there in one form and read in the other.
const IS_HUMAN_READABLE: bool = true;

/// Appends one value, or nothing if it fails.
#[inline]
pub(crate) fn encode<T: Serialize + ?Sized>(value: &T, out: &mut Vec<u8>) -> Result<(), BoxError> {
    encode_with(Spelled, value, out)
}

#[inline]
fn encode_with<T: Serialize + ?Sized>(
    naming: impl Naming,
    value: &T,
    out: &mut Vec<u8>,
) -> Result<(), BoxError> {
    let start = out.len();
    let outcome = Encoder::new(out, naming).value(value);
    Ok(outcome.inspect_err(|_| out.truncate(start))?)
}

/// Takes one value from the front.
#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &mut &[u8]) -> Result<T, BoxError> {
    decode_noting_leniency(bytes).map(|(value, _)| value)
}

/// Also returns whether the type took some part without saying what it expected there. Only then
/// can it have passed over a field, or picked another variant than was written.
#[inline]
pub(crate) fn decode_noting_leniency<T: DeserializeOwned>(
    bytes: &mut &[u8],
) -> Result<(T, bool), BoxError> {
    let mut decoder = Decoder::<false>::new(bytes, &[]);
    let value = T::deserialize(&mut decoder)?;
    *bytes = decoder.rest();
    Ok((value, decoder.is_lenient))
}

pub(crate) fn starts_with_list(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|first| first & 0xf0 == marker::SHORT_ARRAY)
}

/// One word wide, so that the result of each small step stays in a register.
#[derive(Debug)]
struct Error(Box<Box<str>>);

impl Error {
    #[cold]
    fn new(message: impl Display) -> Self {
        Self(Box::new(message.to_string().into()))
    }

    #[cold]
    fn too_deep() -> Self {
        Self::new(format_args!("a value is nested more than {MAX_DEPTH} levels deep"))
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}
