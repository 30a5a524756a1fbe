//! Finds a followed file again after it was compressed while the job was down.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::compression::Unpacked;
use super::identity::{Fingerprint, Identity, directory_of, entries};
use super::rotation::{is_compressed, live_names};
use super::stored::{Medium, Stored};

/// The archive of `live_name` that starts as the file `original` did.
pub(super) fn find(
    live_name: &Path,
    original: Identity,
    head: Fingerprint,
) -> io::Result<Option<(PathBuf, Identity)>> {
    let mut archives = Vec::new();
    for path in entries(directory_of(live_name))? {
        let unpacked = path.with_extension("");
        if is_compressed(&path)
            && (unpacked == live_name || live_names(&unpacked, true).any(|name| name == live_name))
            && let Ok(file) = fs::metadata(&path)
            && file.is_file()
            && Identity::of(&file).born >= original.born
        {
            archives.push((file.modified().ok(), Identity::of(&file), path));
        }
    }
    archives.sort();
    // Every archive starts as an empty file did.
    let mut archives = archives.into_iter().filter(|_| head != Fingerprint::default());
    let found = archives.find(|(_, _, path)| starts_with(path, head));
    for (_, _, later) in archives {
        tracing::warn!(
            "{later:?} was rotated and compressed while the job was down; unless the job had \
             begun on it before, it is not read"
        );
    }
    Ok(found.map(|(_, identity, path)| (path, identity)))
}

fn starts_with(archive: &Path, head: Fingerprint) -> bool {
    let medium = Medium::Disk { path: archive.into(), identity: None, file: None };
    let mut unpacked =
        Unpacked::new(Arc::new(Stored::new(medium, false, Default::default()).into()));
    let (mut bytes, mut length) = ([0; Fingerprint::BYTES], 0);
    while length < bytes.len()
        && let Ok(read @ 1..) = unpacked.read(&mut bytes[length..])
    {
        length += read;
    }
    head.matches(&bytes[..length])
}
