//! What the example apps share: their common flags, and what they say on standard error.

mod conclusion;
mod duration;
mod flags;
mod guarded_output;
mod hosts;
mod input;
mod interrupts;
#[cfg_attr(not(feature = "kafka"), path = "kafka/absent.rs")]
mod kafka;
mod lateness;
#[cfg(doctest)]
mod manual;
mod output;
mod page;
mod parquet;
mod reading;
mod rejects;
mod running;
mod terminal;
mod topic;
mod warnings;
mod watching;

pub use duration::{duration, positive_duration};
pub use flags::Common;
pub use hosts::Setting;
pub use input::{Sample, TimeFields};
pub use terminal::stdout;
