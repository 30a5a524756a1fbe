//! Syncing files, and errors that name them.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::Path;

/// Makes a file's contents and its name durable.
pub(crate) fn sync(file: &File, path: &Path) -> io::Result<()> {
    // Pipes and devices, such as /dev/stdout, cannot be synced.
    if !file.metadata()?.is_file() {
        return Ok(());
    }
    file.sync_all()?;
    // A new file's name is kept in its directory.
    path.canonicalize().map_or(Ok(()), |path| sync_directory(path.parent().unwrap_or(&path)))
}

/// Not every system lets us open or sync a directory.
pub(crate) fn sync_directory(path: &Path) -> io::Result<()> {
    match File::open(path).map(|directory| directory.sync_all()) {
        Ok(Err(error))
            if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Shows that `path` can be written, and leaves a file that is there as it is.
pub(crate) fn create_or_keep(path: &Path) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).open(path)
}

pub(crate) fn failed(action: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
}
