//! What users write pipelines with: [`Pipeline`], [`Stream`], windows and aggregates.
//!
//! Programs use these types through the `highwater` crate.

// Each group imports only from those before it. Rustdoc lists a type's methods in this order too.
mod stream;

mod aggregate;
mod pipeline;

mod keyed;

mod window;

mod join;
mod over;
mod pattern;
mod process;

mod saved_state;

pub use aggregate::{Aggregate, Aggregates, Number};
pub use highwater_state::{KeyList, KeyMap, ListState, MapState, TimeToLive};
pub use join::{AsOfJoin, IntervalJoin, JoinUntil, Offset, WindowJoin};
pub use keyed::{KeySelector, KeyedStream};
pub use over::{Rolling, Running};
pub use pattern::{AfterMatch, Match, Pattern};
pub use pipeline::Pipeline;
pub use process::{Deduplicated, Process, ProcessContext, StateSetup, Timer};
pub use saved_state::{SavedOperator, SavedState};
pub use stream::{AsyncCall, AsyncMap, Failed};
pub use stream::{Broadcast, Either, Emitter, SinkNode, Stream};
pub use window::{Calendar, Firing, SessionGap, Sliding, Trigger, TriggerContext, WindowAssigner};
pub use window::{
    CountResult, CountWindowedStream, Session, Tumbling, WindowResult, WindowedStream, Windows,
};

/// What a new keyed operator is written with. None of it is public API.
#[doc(hidden)]
pub mod plumbing {
    pub use crate::keyed::{Context, KeyedOperator};
}
