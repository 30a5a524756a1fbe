//! Iterator and file sources for highwater.

mod files;
mod iter;
mod iter_thread;

pub use files::{FileSource, Files};
pub use iter::{IterSource, iter, partitions};
