//! Joins of two keyed streams.

mod as_of;
mod interval;
mod matcher;
mod offset;
mod rows;
mod until;
mod window;

pub use as_of::AsOfJoin;
pub use interval::IntervalJoin;
pub use offset::Offset;
pub use until::JoinUntil;
pub use window::WindowJoin;

use crate::keyed::{Beside, Unfinished};

type BothSides<K, T> = Unfinished<T, Beside<K, T>>;

/// What reaches no sink if a join is left unfinished.
const UNFINISHED: &str = "sides have no `inner`, `left_outer` or `full_outer`, so their records";
