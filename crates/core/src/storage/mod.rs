//! Where checkpoints are kept.

mod config;
mod disk;
mod format;
mod store;
#[cfg(test)]
mod tests;

pub use config::Checkpoints;
pub use disk::{Directory, Disk};
pub(crate) use store::Store;
