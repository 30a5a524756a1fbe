//! Where checkpoints are kept.

mod config;
mod store;

pub use config::Checkpoints;
pub(crate) use store::Store;
