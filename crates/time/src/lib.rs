//! Event time for highwater: timestamps, watermarks, the policies that make watermarks and the
//! rule that merges them. Nothing here starts a thread, or reads any file but a time zone's.
//!
//! Programs use these types through the `highwater` crate.

mod assigner;
mod characteristic;
mod clock;
mod generator;
mod merge;
mod metric_group;
mod min_tree;
#[doc(hidden)]
pub mod policies;
mod timestamp;
mod watermark;
mod zone;

pub use assigner::{TimestampAssigner, TimestampContext};
pub use characteristic::TimeCharacteristic;
#[doc(hidden)]
pub use clock::{Clock, Stopwatch};
#[doc(hidden)]
pub use generator::Verdict;
pub use generator::{Backlog, WatermarkContext, WatermarkGenerator};
#[doc(hidden)]
pub use merge::{Inputs, Merge, Progress};
pub use metric_group::MetricGroup;
#[doc(hidden)]
pub use min_tree::MinTree;
#[doc(inline)]
pub use policies::OnDescending;
pub use timestamp::{TimeError, Timestamp};
pub use watermark::Watermark;
#[doc(hidden)]
pub use zone::find_zone;

/// The error of a user's closure, source or sink. `?` turns any error or string into one.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
