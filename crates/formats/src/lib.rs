//! Fields, codecs and time parsing for highwater. Nothing here does I/O.
//!
//! Programs use these types through the `highwater` crate.

#[doc(hidden)]
pub mod codec;
mod error;
mod field;
mod format;
mod number;
mod output_time;
mod time;
mod words;

#[doc(inline)]
pub use codec::{FieldDecoder, LogFormat};
pub use error::DecodeError;
pub use field::Field;
pub use format::Format;
pub use output_time::{EventRow, OutputTimestamp};
pub use time::{EpochUnit, RepeatedTime, TimeOptions};
