//! Iterator and file sources for highwater.

mod files;

pub use files::{FileSource, Files};
