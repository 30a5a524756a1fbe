//! The running side of a source: it finds partitions, reads them in turn and keeps their time.

mod barriers;
mod feed;
mod instance_merge;
mod layers;
mod outlets;
mod partitions;
mod plan;
mod saved;
mod task;
mod time;

pub use plan::SourcePlan;
pub use time::retimer::Retimer;
