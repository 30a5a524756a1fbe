//! The files in which the processes other than the first keep their part of a checkpoint.
//!
//! A share counts only once process 0 has written the checkpoint's own file, which names it.

use std::path::PathBuf;

use highwater_time::BoxError;

use super::files::{self, failure};
use super::format::{self, Unusable};
use super::{Checkpoint, Checkpoints, Directory, names};

/// One process's access to a directory that process 0 has locked.
pub(crate) struct Shares {
    directory: Box<dyn Directory>,
    path: PathBuf,
    process: usize,
    /// Keeps a process that has outlived its job from overwriting the files of the next.
    run: u64,
}

impl Shares {
    /// Also reads the checkpoint that process 0 starts from.
    pub fn open(
        config: &Checkpoints,
        process: usize,
        run: u64,
        restored: Option<u64>,
    ) -> Result<(Self, Option<Checkpoint>), BoxError> {
        let path = config.directory.clone();
        let unshared = |problem: &dyn std::fmt::Display| {
            format!(
                "cannot use the checkpoint directory {path:?} as process 0 does: {problem}; give \
                 all processes one directory that they share"
            )
        };
        let mut directory = config.disk.share(&path).map_err(|cause| unshared(&cause))?;
        let checkpoint = restored.map(|number| files::read(&mut *directory, number)).transpose();
        let checkpoint = checkpoint.map_err(|problem| match problem {
            Unusable::Io(cause) => unshared(&cause),
            Unusable::Damaged(damage) => unshared(&damage),
            Unusable::Newer { .. } => unshared(&"its format is newer"),
        })?;
        Ok((Self { directory, path, process, run }, checkpoint))
    }

    /// Returns the file's name once it is durable.
    pub fn write(&mut self, share: &Checkpoint) -> Result<String, BoxError> {
        let (number, pieces) = (share.number, format::pieces(share));
        let name = names::share_name(number, self.process, self.run);
        let pieces: Vec<&[u8]> = pieces.iter().map(AsRef::as_ref).collect();
        let written = self.directory.write(&name, &pieces).and_then(|()| self.directory.sync());
        let place = || format!("cannot write checkpoint {number} in {:?}", self.path);
        written.map(|()| name).map_err(|cause| failure(place(), cause))
    }
}
