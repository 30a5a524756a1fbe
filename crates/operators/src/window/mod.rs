//! Windows: their kinds, and the operators that compute them.

// First, so that rustdoc lists its methods before those of the other modules.
mod windowed;

mod bounds;
mod count;
mod custom;
mod fixed;
mod following;
mod functions;
mod kinds;
mod result;
mod rules;
mod session;
mod setup;

pub use count::CountWindowedStream;
pub use custom::{Trigger, TriggerContext, WindowAssigner};
pub use kinds::{Calendar, Session, SessionGap, Sliding, Tumbling, Windows};
pub use result::{CountResult, Firing, WindowResult};
pub use windowed::WindowedStream;
