//! The user's own function over keyed state and timers, deduplication, and alerts for silent keys.

mod context;
mod deduplicate;
mod function;
mod key_state;
mod methods;
mod near_timers;
mod operator;
mod setup;
mod silence;
mod timer;

pub use context::ProcessContext;
pub use deduplicate::Deduplicated;
pub use function::Process;
use highwater_state::TimeToLive;
pub use setup::StateSetup;
pub(crate) use setup::{ValuesOnly, value_of};
pub use timer::Timer;
