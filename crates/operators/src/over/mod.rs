//! Aggregates without a window: over all of a key's records, or over its latest.

mod rolling;
mod running;

pub use rolling::Rolling;
pub use running::Running;
pub(crate) use running::{Totals, total_of};

const UNFINISHED: &str = "keys have no `aggregate`, so their records";
