//! What tells one file from another.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A file's inode, as a checkpoint keeps it. The device is left out, as a reboot can renumber it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    /// When it was made, where the system tells.
    pub born: Option<Duration>,
    pub inode: u64,
}

impl Identity {
    pub fn made(self) -> Option<SystemTime> {
        UNIX_EPOCH.checked_add(self.born?)
    }
}

/// What a file keeps when it is renamed. Without `born` it may pass to another when it is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Key {
    device: u64,
    pub inode: u64,
    pub born: Option<Duration>,
}

/// While this stays the same, a file need not be opened to see whether it has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Stamp {
    pub key: Key,
    pub size: u64,
    pub modified: Option<SystemTime>,
}

impl Stamp {
    pub fn of(path: &Path, file: &Metadata) -> Self {
        #[cfg(unix)]
        let (device, inode) = {
            use std::os::unix::fs::MetadataExt;
            (file.dev(), file.ino())
        };
        #[cfg(not(unix))]
        let (device, inode) = (0, 0);
        // Without inodes the path must do, and a renamed file is found by its contents.
        let inode = if inode == 0 { hash_of(path) } else { inode };
        let born = file.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        Self { key: Key { device, inode, born }, size: file.len(), modified: file.modified().ok() }
    }
}

fn hash_of(path: &Path) -> u64 {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    BuildHasherDefault::<DefaultHasher>::new().hash_one(path)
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
    let names = listing.map(|entry| Ok(entry?.file_name()));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort_unstable();
    Ok(names.into_iter().map(|name| directory.join(name)).collect())
}

pub(super) fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}

/// A checksum of a file's first stored bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Fingerprint {
    length: u32,
    checksum: u32,
}

impl Fingerprint {
    pub const BYTES: usize = 4096;

    pub fn of(head: &[u8]) -> Self {
        Self { length: head.len() as u32, checksum: crc32fast::hash(head) }
    }

    pub fn length(self) -> u64 {
        self.length.into()
    }

    /// Whether `head` is what was seen before, or that and more.
    pub fn matches(self, head: &[u8]) -> bool {
        head.get(..self.length as usize).is_some_and(|seen| Self::of(seen) == self)
    }
}
