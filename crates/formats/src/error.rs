//! Why a record or a field could not be read.

use std::fmt;

/// Why a record or one of its fields could not be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(Box<str>);

impl DecodeError {
    #[cold]
    pub(crate) fn new(message: impl Into<Box<str>>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for DecodeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for DecodeError {}

/// The start of a user's text, quoted and escaped for a message.
#[cold]
pub(crate) fn excerpt(text: &[u8]) -> String {
    const LONGEST: usize = 64;
    let shown = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    format!("{shown:?}{}", if text.len() > LONGEST { "..." } else { "" })
}

#[inline]
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str, DecodeError> {
    simdutf8::basic::from_utf8(bytes).or_else(|_| str::from_utf8(bytes)).map_err(|error| {
        let byte = bytes[error.valid_up_to()];
        DecodeError::new(format!("byte 0x{byte:02X} is not UTF-8; convert the file to UTF-8"))
    })
}
