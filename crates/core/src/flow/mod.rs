//! How batches and watermarks move along the chain of operators inside one task.

mod batch_limit;
mod build;
mod dropping;
mod file_uses;
mod inlet;
mod lineage;
mod missed_input;
mod operator;
mod requests;
mod stage;
mod state_handle;
mod task;
mod tee;

pub(crate) use batch_limit::BatchLimit;
pub use build::{Build, Placement};
pub(crate) use file_uses::FileUses;
pub(crate) use inlet::hand_back;
pub use inlet::{Batch, Flow, Inlet, Partials, Signal, set_bits, take_out};
pub(crate) use lineage::{Lineage, Path, Wakes};
use missed_input::MissedInput;
pub use operator::{Operator, Output};
pub(crate) use requests::{Event, Notice, Requests};
pub use stage::Stage;
pub(crate) use state_handle::StateHandle;
pub use task::Step;
pub(crate) use task::Task;
pub(crate) use tee::{CopyBatch, Tee};
