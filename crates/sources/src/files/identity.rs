//! Tells files apart, whatever they are called.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// What a file keeps when it is renamed. The device is left out, as a reboot can renumber it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    /// Tells a file from a deleted one whose inode it was given.
    pub born: Option<Duration>,
    inode: u64,
}

impl Identity {
    pub fn of(file: &Metadata) -> Self {
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(file);
        #[cfg(not(unix))]
        let inode = 0;
        Self { born: file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok()), inode }
    }

    pub fn is_at(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|file| Self::of(&file) == self)
    }

    /// Opens the file at `path`, or under the name that it has since been given in that directory.
    pub fn open(self, path: &mut PathBuf) -> io::Result<Option<File>> {
        // A search can miss a file that is renamed meanwhile.
        for _ in 0..8 {
            if self.is_at(path) {
                match File::open(&path) {
                    Ok(file) if Self::of(&file.metadata()?) == self => return Ok(Some(file)),
                    Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
                    _ => {}
                }
            }
            if let Some(renamed) = entries(directory_of(path))?.into_iter().find(|p| self.is_at(p))
            {
                *path = renamed;
            }
        }
        Ok(None)
    }
}

/// It is empty for the current directory.
pub(super) fn directory_of(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

/// What a directory holds, by name. One that does not exist holds nothing.
pub(super) fn entries(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let listing = match fs::read_dir(Path::new(".").join(directory)) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        listing => listing?,
    };
    let paths = listing.map(|entry| Ok(directory.join(entry?.file_name())));
    let mut paths = paths.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// A checksum of a file's first stored bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    length: u32,
    checksum: u32,
}

impl Fingerprint {
    pub const BYTES: usize = 4096;

    pub fn of(head: &[u8]) -> Self {
        Self { length: head.len() as u32, checksum: crc32fast::hash(head) }
    }

    /// Whether `head` is what was seen before, or that and more.
    pub fn matches(self, head: &[u8]) -> bool {
        head.get(..self.length as usize).is_some_and(|seen| Self::of(seen) == self)
    }
}
