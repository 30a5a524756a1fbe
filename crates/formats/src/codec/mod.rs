//! What sources and sinks use to turn bytes into records and back. Not part of the public API.
//!
//! [`start`] learns from the top of a file how it is written. A [`Framer`] then finds where each
//! record ends, and a [`Decoder`] reads one record.

mod access_log;
mod cells;
mod fields;
mod framing;
#[cfg(test)]
mod fuzz;
mod head;
mod header;
mod json_framing;
mod json_names;
mod json_scan;
mod json_wrapper;
mod options;
mod record_kind;
mod row;
mod single;
mod typed;

use highwater_time::BoxError;

pub use crate::field::Value;
pub use access_log::LogFormat;
pub use fields::fields;
pub use framing::{Flaw, Frame, FrameKind, Framer, FramerState};
pub use head::{Head, Start, Stop, start};
pub use header::find_column;
pub use options::ReadOptions;
pub use single::FieldDecoder;
pub use typed::{csv, json_lines, lines, write_json_line};

/// Reads the records of one file.
pub trait Decoder<T>: Send {
    /// Finds where the records start, and how they are cut. It may be asked again with more bytes.
    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop>;

    /// Reads one record, given without its line ending.
    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault>;

    /// Another for the same file, which has started already.
    fn fork(&self) -> Box<dyn Decoder<T>>;
}

/// How far the trouble with a record reaches.
#[derive(Debug)]
pub enum Fault {
    /// This record is unreadable.
    Record(BoxError),
    /// No record of this file can be read.
    File(BoxError),
    /// Nothing is lost: this is the header again, where two files were joined.
    NoRecord,
}

impl<E: Into<BoxError>> From<E> for Fault {
    fn from(cause: E) -> Self {
        Self::Record(cause.into())
    }
}
