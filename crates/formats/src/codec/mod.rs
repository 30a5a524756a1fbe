//! What sources and sinks use to turn bytes into records and back. Not part of the public API.
//!
//! A [`Framer`] finds where each record ends, and a [`Decoder`] reads one record.

mod access_log;
mod cells;
mod fields;
mod framing;
mod json_scan;
mod options;
mod typed;

use highwater_time::BoxError;

pub use fields::fields;
pub use framing::{Frame, FrameKind, Framer, Framing};
pub use options::ReadOptions;
pub use typed::{csv, json_lines, lines, write_json_line};

/// Reads the records of one file.
pub trait Decoder<T>: Send {
    /// How the file is cut into records.
    fn framing(&self) -> Framing;

    /// Takes the header, if the framing [has one](Framing::has_header).
    fn header(&mut self, _raw: &[u8]) -> Result<(), BoxError> {
        Ok(())
    }

    /// Reads one record, given without its line ending.
    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault>;
}

/// How far the trouble with a record reaches.
#[derive(Debug)]
pub enum Fault {
    /// This record is unreadable.
    Record(BoxError),
    /// No record of this file can be read.
    File(BoxError),
}

impl<E: Into<BoxError>> From<E> for Fault {
    fn from(cause: E) -> Self {
        Self::Record(cause.into())
    }
}
