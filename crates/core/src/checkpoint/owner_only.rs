//! Keeps files that hold users' records from other users. Only Unix has such modes.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::Path;

use super::is_checkpoint_file;

pub(super) const LOCK: &str = "lock";

/// Options with which a new file is for its owner alone.
pub fn owner_only() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    options.mode(0o600);
    options
}

/// Creates a directory for its owner alone. Its parents get the usual mode, since they may come to
/// hold other things.
pub fn create_directory(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder.recursive(true).create(path)
}

/// Tightens what an earlier job has left. A directory with anything else in it keeps its mode.
pub(super) fn tighten(directory: &Path) -> io::Result<()> {
    let (mut has_own, mut has_other) = (false, false);
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let is_own =
            entry.file_name().to_str().is_some_and(|it| it == LOCK || is_checkpoint_file(it));
        if is_own && entry.file_type()?.is_file() {
            has_own = true;
            restrict(&entry.path());
        } else {
            has_other = true;
        }
    }
    if has_own && !has_other {
        restrict(directory);
    }
    Ok(())
}

/// The job goes on if this fails: a volume may belong to another user, or have no modes.
#[cfg(unix)]
fn restrict(path: &Path) {
    let restricted = fs::metadata(path).and_then(|found| match found.permissions().mode() {
        mode if mode & 0o077 == 0 => Ok(()),
        mode => fs::set_permissions(path, fs::Permissions::from_mode(mode & !0o077)),
    });
    if let Err(error) = restricted {
        tracing::warn!(?path, %error, "cannot keep other users from reading checkpoints");
    }
}

#[cfg(not(unix))]
fn restrict(_: &Path) {}
