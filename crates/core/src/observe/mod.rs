//! What running tasks leave for snapshots. No lock here is held while the user's code runs, so a
//! snapshot never waits for that.

mod advice;
mod counter;
mod disorder;
mod leaps;
mod losses;
mod meter;
#[doc(hidden)]
mod node;
mod operator_metrics;
mod policy;
mod questions;
mod report;
#[doc(hidden)]
mod state_stats;
mod status;
mod suspects;
mod totals;

pub(crate) use advice::Distances;
pub(crate) use counter::Counter;
pub(crate) use disorder::Disorder;
pub(crate) use losses::Losses;
pub(crate) use meter::{Laps, Meter};
pub(crate) use node::Instance;
pub use node::Node;
pub(crate) use operator_metrics::OperatorMetrics;
pub(crate) use policy::Policy;
pub use questions::{Answer, AnswerTypes};
pub(crate) use questions::{Desk, Mailbox, Reply};
pub use report::Report;
pub use state_stats::StateStats;
pub(crate) use status::{SharedStatus, Status};
pub(crate) use suspects::{MOST_LOST, Suspect};
pub(crate) use totals::Totals;
