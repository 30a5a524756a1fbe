//! The contracts that sources and sinks fulfil.

mod chain;
mod file_key;
mod helpers;
mod metadata;
mod receipt;
mod sink;
mod source;
mod source_output;
mod two_phase;
mod unreadable;

pub use chain::{Chain, chain, chain_with};
pub use file_key::{FileKey, is_regular_or_missing, real_path};
pub use helpers::{Helpers, SharedWork};
pub use metadata::WithMetadata;
pub use receipt::Receipt;
pub(crate) use receipt::{Receipts, Standing};
pub use sink::{Cancellation, Sink, SinkContext};
pub use source::{Discovery, OpenContext, Overlap, PathTest, ReadStatus, Reader, Source};
pub use source_output::SourceOutput;
pub(crate) use source_output::{Mark, ReadBatch};
pub use two_phase::TwoPhaseSink;
pub use unreadable::{Origin, RawRecord, Unreadable};
