//! State on disk: immutable sorted segments, which are both the spill area and the checkpoint.
//!
//! A [`DiskMap`] finds entries by their key's hash. A [`DiskQueue`] gives them back in order of time.
//! Both write and merge their segments in the background, and list them for a checkpoint.

mod background;
mod block;
mod buffer;
mod files;
mod latest;
mod manifest;
mod map;
mod merger;
mod queue;
mod run;
mod scan;
mod segment;
mod storage;

pub(crate) use block::{Entry, put_number, take_number};
pub use files::{Files, ReadAt};
pub(crate) use latest::Latest;
pub(crate) use manifest::{Keys, ListedRun, Space};
pub use manifest::{Listing, Manifest, SavedRuns};
pub(crate) use map::DiskMap;
pub use merger::{AnyItems, Items};
pub use queue::DiskQueue;
pub use storage::{Sharers, Spill, Storage, run_of_segment};
