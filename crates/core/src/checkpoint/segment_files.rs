//! Segments on the real file system: beside the checkpoints, or in a private directory.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use highwater_state::plumbing::{Files, ReadAt};

use super::owner_only::{LOCK, create_directory, owner_only};

const PRIVATE: &str = "highwater-state-";

#[derive(Debug)]
pub(crate) enum SegmentFiles {
    Checkpointed(PathBuf),
    /// The directory is made at the first write, and is locked while it is in use.
    Private {
        path: PathBuf,
        lock: OnceLock<io::Result<File>>,
    },
}

impl SegmentFiles {
    /// Also removes the directories in `parent` of jobs that have crashed.
    pub fn private(parent: Option<&Path>) -> Self {
        // The system's temporary directory is often in memory, and this one is not.
        let usual = || if cfg!(unix) { "/var/tmp".into() } else { std::env::temp_dir() };
        let parent = parent.map_or_else(usual, Path::to_owned);
        // The host may change its working directory while the job runs.
        let parent = std::path::absolute(&parent).unwrap_or(parent);
        for entry in fs::read_dir(&parent).into_iter().flatten().flatten() {
            let is_ours =
                entry.file_name().to_str().and_then(|it| it.strip_prefix(PRIVATE)).is_some_and(
                    |random| random.len() == 16 && random.bytes().all(|it| it.is_ascii_hexdigit()),
                );
            // Anyone can put a pipe or a link there, and opening a pipe would wait for ever.
            let lock = entry.path().join(LOCK);
            if is_ours
                && entry.file_type().is_ok_and(|it| it.is_dir())
                && fs::symlink_metadata(&lock).is_ok_and(|it| it.is_file())
                && File::open(lock).is_ok_and(|lock| lock.try_lock().is_ok())
            {
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let name = format!("{PRIVATE}{:016x}", RandomState::new().hash_one(()));
        Self::Private { path: parent.join(name), lock: OnceLock::new() }
    }
}

/// The lock gets its name only once it is held, so that no other job takes the directory for dead.
fn create_locked(path: &Path) -> io::Result<File> {
    create_directory(path)?;
    let lock = owner_only().write(true).create_new(true).open(path.join("new"))?;
    lock.try_lock()?;
    fs::rename(path.join("new"), path.join(LOCK)).map(|()| lock)
}

impl Files for SegmentFiles {
    fn create(&self, name: &str) -> io::Result<Box<dyn Write>> {
        if let Self::Private { path, lock } = self
            && let Err(error) = lock.get_or_init(|| create_locked(path))
        {
            let advice = "choose another place with `Pipeline::spill_directory`";
            return Err(io::Error::new(error.kind(), format!("{error}; {advice}")));
        }
        let file = owner_only().write(true).create_new(true).open(self.path(name))?;
        Ok(Box::new(file))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        // Windows syncs only what is open for writing.
        Ok(Box::new(Reading(
            File::options().read(true).write(cfg!(windows)).open(self.path(name))?,
        )))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path(name))
    }

    fn path(&self, name: &str) -> PathBuf {
        let (Self::Checkpointed(path) | Self::Private { path, .. }) = self;
        path.join(name)
    }
}

impl Drop for SegmentFiles {
    fn drop(&mut self) {
        if let Self::Private { path, lock } = self
            && lock.get().is_some()
        {
            let _ = fs::remove_dir_all(path);
        }
    }
}

struct Reading(File);

impl ReadAt for Reading {
    fn sync(&self) -> io::Result<()> {
        self.0.sync_all()
    }

    #[cfg(unix)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        std::os::unix::fs::FileExt::read_exact_at(&self.0, buffer, offset)
    }

    #[cfg(windows)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let read = std::os::windows::fs::FileExt::seek_read(&self.0, buffer, offset)?;
        if read == buffer.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }
}
