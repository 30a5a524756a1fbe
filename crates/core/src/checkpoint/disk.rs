//! The few file operations that checkpoints need, and the real file system behind them.

use std::fmt::Debug;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use highwater_state::plumbing::Files;

use super::owner_only::{LOCK, create_directory, owner_only, tighten};
use super::segment_files::SegmentFiles;

/// A file system. The test kit has one that fails.
pub trait Disk: Debug + Send + Sync {
    /// Creates the directory if need be, durably, and holds its lock until the result is dropped.
    /// Fails with `WouldBlock` if another holds it.
    fn lock(&self, directory: &Path) -> io::Result<Box<dyn Directory>>;

    /// Opens a directory without its lock.
    fn share(&self, _directory: &Path) -> io::Result<Box<dyn Directory>> {
        Err(ErrorKind::Unsupported.into())
    }

    /// The segments in a directory that exists. Their names are durable once it is synced.
    fn segments(&self, directory: &Path) -> io::Result<Arc<dyn Files>> {
        Ok(Arc::new(SegmentFiles::Checkpointed(directory.canonicalize()?)))
    }
}

/// A locked directory. Changes to its names are durable only after `sync`.
pub trait Directory: Send {
    /// The names in it, in any order.
    fn list(&mut self) -> io::Result<Vec<String>>;
    /// A file's contents and length.
    fn read(&mut self, name: &str) -> io::Result<(Box<dyn Read>, u64)>;
    /// Creates a file from these pieces, and syncs its contents.
    fn write(&mut self, name: &str, pieces: &[&[u8]]) -> io::Result<()>;
    /// Renames a file atomically.
    fn rename(&mut self, from: &str, to: &str) -> io::Result<()>;
    /// Removes a file.
    fn remove(&mut self, name: &str) -> io::Result<()>;
    /// Makes all changes to names durable.
    fn sync(&mut self) -> io::Result<()>;
}

#[derive(Debug)]
pub(super) struct RealDisk;

impl Disk for RealDisk {
    fn lock(&self, directory: &Path) -> io::Result<Box<dyn Directory>> {
        create_directory(directory)?;
        // The host may change its working directory while the job runs.
        let path = directory.canonicalize()?;
        tighten(&path)?;
        // Never removed: a second process could then lock a new file of the same name.
        let lock = owner_only().create(true).append(true).read(true).open(path.join(LOCK))?;
        lock.try_lock()?;
        let directory = RealDirectory { path, lock: Some(lock) };
        // At every start, since the run that created these may have died before it synced them.
        for parent in directory.path.ancestors().skip(1) {
            match sync_directory(parent) {
                Err(error) if !is_not_ours_to_sync(&error) => return Err(error),
                _ => {}
            }
        }
        Ok(Box::new(directory))
    }

    fn share(&self, directory: &Path) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(RealDirectory { path: directory.canonicalize()?, lock: None }))
    }
}

fn is_not_ours_to_sync(error: &io::Error) -> bool {
    use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
    matches!(error.kind(), PermissionDenied | ReadOnlyFilesystem | InvalidInput | Unsupported)
}

fn sync_directory(path: &Path) -> io::Result<()> {
    // Elsewhere a directory cannot be opened as a file.
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

struct RealDirectory {
    path: PathBuf,
    lock: Option<File>,
}

impl Directory for RealDirectory {
    fn list(&mut self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn read(&mut self, name: &str) -> io::Result<(Box<dyn Read>, u64)> {
        let file = File::open(self.path.join(name))?;
        // It may just have been copied here from a backup.
        if cfg!(unix) {
            file.sync_all()?;
        }
        let length = file.metadata()?.len();
        Ok((Box::new(BufReader::new(file)), length))
    }

    fn write(&mut self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        let file =
            owner_only().write(true).create(true).truncate(true).open(self.path.join(name))?;
        // Pieces larger than the buffer go straight to the file.
        let mut file = BufWriter::new(file);
        pieces.iter().try_for_each(|piece| file.write_all(piece))?;
        file.into_inner()?.sync_all()
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&mut self) -> io::Result<()> {
        sync_directory(&self.path)
    }
}

impl Drop for RealDirectory {
    fn drop(&mut self) {
        // Closing is not enough while a child that the host is starting shares the handle.
        let _ = self.lock.as_ref().map(File::unlock);
    }
}
