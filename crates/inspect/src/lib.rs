//! A running job as plain data, and the words, pictures and metrics that are made from it. Nothing
//! here knows the runtime.
//!
//! Programs use these types through `highwater::inspect`.

mod advice;
mod explanation;
mod metrics;
mod picture;
mod snapshot;
mod words;

#[doc(hidden)]
pub use self::metrics::publish_metrics;
pub use advice::{LagAdvice, Leap, OutlierAdvice};
pub use explanation::{Cause, Explanation, Finding};
pub use snapshot::{
    CheckpointSnapshot, OperatorSnapshot, PartitionSnapshot, PartitionState, Snapshot,
};
#[doc(hidden)]
pub use snapshot::{Sample, Slowness, Timekeeping};
