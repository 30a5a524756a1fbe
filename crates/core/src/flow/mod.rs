//! How batches and watermarks move along the chain of operators inside one task.

mod build;
mod inlet;
mod lineage;
mod ration;
mod sink_stage;
mod stage;
mod task;
mod tee;

pub use build::{Build, Placement};
pub use inlet::{Batch, Inlet, take_out};
pub(crate) use inlet::{Flow, Signal};
pub(crate) use lineage::{Lineage, Path};
pub(crate) use ration::Ration;
pub use sink_stage::SinkStage;
pub use stage::{Operator, Output, Stage};
pub(crate) use task::{Requests, Step, Task};
pub(crate) use tee::{CopyBatch, Tee};
