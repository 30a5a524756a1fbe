//! Recognises files that were read to their end, and renamed or compressed while the job was down.

use std::path::{Path, PathBuf};

use highwater_time::BoxError;

use super::bookmark::{Bookmark, has_grown};
use super::identity::naming;
use super::log::{has_records, is_ample};
use super::names::{has_archive_name, is_named_after};
use super::probe::Probe;
use super::sample::Sample;
use super::survey::{Kind, see};

/// A file that is not followed, had ended, and is no longer at its path.
pub(super) struct Finished {
    path: PathBuf,
    stored: Sample,
    unpacked_length: u64,
}

impl Finished {
    pub fn new(path: PathBuf, bookmark: &Bookmark) -> Self {
        Self { path, stored: bookmark.status().contents, unpacked_length: bookmark.offset() }
    }
}

/// Whether the file at `path` is one of `finished`. Fails if it is, and has grown.
pub(super) fn is_among(finished: &[Finished], path: &Path) -> Result<bool, BoxError> {
    let Some(file) = see(path.into(), Kind::Matched).filter(|_| !finished.is_empty()) else {
        return Ok(false);
    };
    let named = |error| naming(path, &error);
    let mut probe = Probe::open(path, &file.stamp).map_err(named)?;
    let mut grown = None;
    for old in finished.iter().filter(|it| it.stored.length > 0) {
        // The checksums of an archive say nothing of its contents.
        let mut is_same = has_archive_name(&old.path)
            && old.path.with_extension("") == path
            && old.unpacked_length == probe.stored.length;
        let (length, is_related) = (old.stored.length, is_named_after(path, &old.path));
        for &view in probe.views() {
            if probe.holds(view, &old.stored).map_err(named)? {
                is_same |= probe.sample(view).map_err(named)?.length == length;
                let head = probe.head(view);
                if has_records(head, length) && (is_related || is_ample(length)) {
                    grown = Some(&old.path);
                }
            }
        }
        if is_same {
            let (new, old) = (path.display(), old.path.display());
            tracing::warn!("{new} is skipped, as its contents were read from {old}");
            return Ok(true);
        }
    }
    let renamed = |old: &PathBuf| format!("{}, which was {},", path.display(), old.display());
    grown.map_or(Ok(false), |old| Err(has_grown(renamed(old)).into()))
}
