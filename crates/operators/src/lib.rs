//! What users write pipelines with: [`Pipeline`], [`Stream`], windows and aggregates.
//!
//! Programs use these types through the `highwater` crate.

mod aggregate;
mod join;
mod key;
mod keyed;
mod pipeline;
mod process;
mod sort;
mod state;
mod stateless;
mod stream;
mod window;

pub use aggregate::{Aggregate, Aggregates, Number};
pub use join::{IntervalJoin, Offset, WindowJoin};
pub use key::KeySelector;
pub use keyed::KeyedStream;
pub use pipeline::Pipeline;
pub use process::{Deduplicated, Process, ProcessContext, TimeToLive, Timer};
pub use stateless::Emitter;
pub use stream::{Either, SinkNode, Stream};
pub use window::{Calendar, Firing, Sliding};
pub use window::{
    CountResult, CountWindowedStream, Session, Tumbling, WindowResult, WindowedStream, Windows,
};
