//! Turns paths, directories and patterns into files.

use std::collections::{HashSet, VecDeque};
use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use highwater_core::plumbing::{FileKey, real_path};

use super::identity::{entries, naming};
use super::names::is_left_out;
use super::pattern::{as_pattern, expand, is_hidden_from};

pub(super) const STANDARD_INPUT: &str = "-";

/// Whether the path leads to something else in each process, as standard input does.
pub(super) fn is_per_process(path: &Path) -> bool {
    path.as_os_str() == STANDARD_INPUT
        || ["/dev/stdin", "/dev/fd", "/proc/self"].iter().any(|own| path.starts_with(own))
}

/// The same for all paths to one input.
pub(super) fn key_of(path: &Path) -> FileKey {
    FileKey::of(if path.as_os_str() == STANDARD_INPUT { "/dev/stdin".as_ref() } else { path })
}

pub(super) enum Listed {
    File(PathBuf, Box<Metadata>),
    /// Standard input, a FIFO or a device.
    Pipe(PathBuf),
}

impl Listed {
    pub fn path(&self) -> &Path {
        let (Self::File(path, _) | Self::Pipe(path)) = self;
        path
    }
}

/// What `given` stands for, in a fixed order. That may be nothing only if `may_come_later`.
pub(super) fn list(given: &Path, may_come_later: bool) -> io::Result<Vec<Listed>> {
    let mut found = Vec::new();
    let listed = match add(given, &mut found) {
        Ok(Some(why)) if found.is_empty() && !may_come_later => {
            Err(io::Error::new(ErrorKind::NotFound, why))
        }
        listed => listed,
    };
    match listed {
        Ok(_) => Ok(found),
        Err(why) => {
            Err(io::Error::new(why.kind(), format!("cannot read {}: {why}", given.display())))
        }
    }
}

/// Whether `given` would stand for the file at `path`, if that were there.
pub(super) fn covers(given: &Path, path: &Path) -> bool {
    let pattern = given.to_str().and_then(|text| glob::Pattern::new(text).ok());
    path.starts_with(given) || pattern.is_some_and(|p| p.matches_path(path))
}

/// Returns what to say if it has found nothing.
fn add(given: &Path, found: &mut Vec<Listed>) -> io::Result<Option<&'static str>> {
    if given.as_os_str() == STANDARD_INPUT {
        found.push(Listed::Pipe(given.into()));
        return Ok(None);
    }
    match (fs::metadata(given), as_pattern(given)) {
        (Ok(file), _) if file.is_file() => found.push(Listed::File(given.into(), file.into())),
        (Ok(file), _) if file.is_dir() => {
            walk(given, found)?;
            return Ok(Some(
                "it is a directory with no files, apart from any whose names start with . or _",
            ));
        }
        (Ok(_), _) => found.push(Listed::Pipe(given.into())),
        (Err(_), Some(pattern)) => {
            for path in expand(pattern)? {
                if !is_hidden_from(given, &path) {
                    add_if_file(path, found)?;
                }
            }
            return Ok(Some("no file matches the pattern; check it"));
        }
        (Err(error), None) if error.kind() == ErrorKind::NotFound => {
            return Ok(Some("there is no such file; check the path"));
        }
        (Err(error), None) => return Err(error),
    }
    Ok(None)
}

/// Adds the files in and under `root`, and returns the directories. Each is visited once, however
/// links lead to it.
pub(super) fn walk(root: &Path, found: &mut Vec<Listed>) -> io::Result<HashSet<FileKey>> {
    let (mut visited, mut waiting) = (HashSet::new(), VecDeque::from([root.to_owned()]));
    while let Some(directory) = waiting.pop_front() {
        if !visited.insert(FileKey::of(&directory)) {
            continue;
        }
        for path in entries(&directory).map_err(|error| naming(&directory, &error))? {
            if !path.file_name().is_some_and(is_left_out) {
                waiting.extend(add_if_file(path, found)?);
            }
        }
    }
    Ok(visited)
}

/// Hands back the path of a directory.
fn add_if_file(path: PathBuf, found: &mut Vec<Listed>) -> io::Result<Option<PathBuf>> {
    match fs::metadata(&path) {
        Ok(file) if file.is_file() => found.push(Listed::File(path, file.into())),
        Ok(file) if file.is_dir() => return Ok(Some(path)),
        Err(error) if error.kind() != ErrorKind::NotFound && !is_link_to_itself(&path) => {
            return Err(naming(&path, &error));
        }
        _ => {}
    }
    Ok(None)
}

/// The error for a circle of links has no stable kind.
fn is_link_to_itself(path: &Path) -> bool {
    real_path(path).is_symlink()
}
