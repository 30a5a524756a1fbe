//! Windows: their kinds, and the operators that compute them.

mod count;
mod count_state;
mod counting;
mod grid;
mod kinds;
mod panes;
mod result;
mod session_set;
mod sessions;
mod setup;
mod windowed;

pub use count::{CountResult, CountWindowedStream};
pub use kinds::{Session, Tumbling, Windows};
pub use result::WindowResult;
pub use windowed::WindowedStream;
