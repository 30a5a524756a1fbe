//! The highwater runtime.

mod connector;
mod data;
mod error;

pub use connector::{
    Discovery, OpenContext, Origin, ReadStatus, Reader, Sink, SinkContext, Source, SourceOutput,
    Unreadable,
};
pub use data::{Data, Key};
pub use error::Error;
