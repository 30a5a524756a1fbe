//! What a checkpoint holds, where it is kept, and how a pipeline finds its state in it.

mod config;
mod contents;
mod disk;
mod files;
mod format;
mod marks;
mod names;
mod owner_only;
mod reading;
mod restore;
mod segment_files;
mod shares;
mod store;
#[cfg(test)]
mod tests;

pub use config::Checkpoints;
pub(crate) use contents::{Checkpoint, OTHER_SINKS, Part, SINK};
pub use disk::{Directory, Disk};
pub(crate) use marks::Marks;
pub use names::is_checkpoint_file;
pub use owner_only::{create_directory, owner_only};
pub use reading::LatestCheckpoint;
pub(crate) use restore::{INPUTS, Restore, setting_parts};
pub(crate) use segment_files::SegmentFiles;
pub(crate) use shares::Shares;
pub(crate) use store::Store;
