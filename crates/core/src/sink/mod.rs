//! The running side of a sink: the end of a chain, and its part in checkpoints.

mod delivery;
mod exactly_once;
mod stage;

use delivery::Transactions;
pub use delivery::{AtLeastOnce, Delivery};
pub use exactly_once::ExactlyOnce;
pub use stage::SinkStage;
