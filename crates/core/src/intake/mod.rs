//! The running side of a source: it finds partitions, reads them in turn and keeps their time.

mod assignment;
mod barriers;
mod convoy;
mod decode;
mod feed;
mod layer;
mod metadata;
mod moment;
mod outlets;
mod partition;
mod plan;
mod ready;
mod retimer;
mod saved;
mod segments;
mod stamp;
mod task;
mod ticker;
mod timekeeper;
mod turns;

pub use plan::SourcePlan;
pub use retimer::Retimer;
