//! Tells whether two paths lead to one file.

use std::fs::Metadata;
use std::path::{Path, PathBuf};

/// As many as Linux follows.
const MOST_LINKS: usize = 40;

/// The same for every path to one file or directory, which need not exist yet. It is not for storing.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[doc(hidden)]
pub enum FileKey {
    Inode { device: u64, number: u64 },
    Path(PathBuf),
}

impl FileKey {
    /// Follows links.
    pub fn of(path: &Path) -> Self {
        let inode = path.metadata().ok().and_then(|file| Self::inode(&file));
        inode.unwrap_or_else(|| Self::Path(real_path(path)))
    }

    #[cfg(unix)]
    fn inode(file: &Metadata) -> Option<Self> {
        use std::os::unix::fs::MetadataExt;
        // Some file systems give every file the number zero.
        (file.ino() != 0).then(|| Self::Inode { device: file.dev(), number: file.ino() })
    }

    #[cfg(not(unix))]
    fn inode(_: &Metadata) -> Option<Self> {
        None
    }
}

/// One spelling for a file that may not be there yet.
pub fn real_path(path: &Path) -> PathBuf {
    let mut path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    // Writing to a link that leads nowhere creates its target.
    for _ in 0..MOST_LINKS {
        let Ok(target) = path.read_link() else { break };
        path.pop();
        path.push(target);
    }
    let resolve = |start: &Path| {
        let mut real = start.canonicalize().ok()?;
        real.extend(path.strip_prefix(start).ok()?);
        Some(real)
    };
    path.ancestors().find_map(resolve).unwrap_or(path)
}

/// Whether writing to `path` would make or change a file, and not feed a pipe or a device.
pub fn is_regular_or_missing(path: &Path) -> bool {
    path.metadata().map_or(true, |found| found.is_file())
}
