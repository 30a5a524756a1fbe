//! The file operations that segments need.

use std::fmt::Debug;
use std::io::{self, Write};
use std::path::PathBuf;

/// A directory of segments. The test kit has one that fails.
pub trait Files: Debug + Send + Sync {
    fn create(&self, name: &str) -> io::Result<Box<dyn Write>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>>;
    fn remove(&self, name: &str) -> io::Result<()>;
    /// For messages.
    fn path(&self, name: &str) -> PathBuf;
}

pub trait ReadAt: Send + Sync {
    /// Fills the whole buffer.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}
