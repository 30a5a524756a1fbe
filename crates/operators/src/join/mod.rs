//! Joins of two keyed streams, by interval and by window.

mod interval;
mod matcher;
mod offset;
mod rows;
mod sides;
mod window;

pub use interval::IntervalJoin;
pub use offset::Offset;
pub use window::WindowJoin;

/// What reaches no sink if a join is left unfinished.
const UNFINISHED: &str = "sides have no `inner`, `left_outer` or `full_outer`, so their records";
