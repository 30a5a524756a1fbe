//! What the example apps share: their common flags, and what they say on standard error.

mod duration;
mod flags;
mod overlap;
mod reading;
mod rejects;
mod terminal;

pub use duration::{duration, positive_duration};
pub use flags::Common;
pub use terminal::{conclude, stdout};
