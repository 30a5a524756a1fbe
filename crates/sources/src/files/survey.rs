//! Lists the files that could hold a followed log: those that were asked for, and their rotations.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::{fs, io};

use glob::{MatchOptions, Pattern};

use super::Files;
use super::identity::{Key, Stamp, directory_of, entries};
use super::listing::Listed;
use super::log::Log;
use super::names::{is_left_out, is_named_after, live_names};
use super::pattern::as_pattern;

/// Why a file is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Kind {
    /// One of the paths leads to it.
    Matched,
    /// It is named like `app.log.1`, beside a name that is followed.
    Rotation,
    /// It is named like `app-1.log`, which may also be a log of its own.
    PerhapsRotation,
    /// A log is there, or may have gone there.
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Seen {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub kind: Kind,
}

/// The files that the paths lead to now, pipes apart.
pub(super) fn matched(files: &Files) -> io::Result<Vec<Seen>> {
    let mut seen = Vec::new();
    for given in &files.paths {
        for found in files.list(given, true)? {
            if let Listed::File(path, file) = found {
                seen.push(Seen { stamp: Stamp::of(&path, &file), path, kind: Kind::Matched });
            }
        }
    }
    Ok(seen)
}

/// The names that logs are written under.
pub(super) struct LiveNames {
    /// Without their directories, as a log may be rotated into another.
    known: HashSet<OsString>,
    /// With their directories.
    paths: HashSet<PathBuf>,
    patterns: Vec<Pattern>,
    /// Those that are not listed whole anyway.
    directories: BTreeSet<PathBuf>,
}

impl LiveNames {
    pub fn new<'a>(files: &'a Files, names: impl Iterator<Item = &'a Path>) -> Self {
        let (whole, partial): (Vec<_>, Vec<_>) =
            files.paths.iter().map(PathBuf::as_path).partition(|given| given.is_dir());
        let patterns = partial.iter().filter_map(|given| Pattern::new(as_pattern(given)?).ok());
        let patterns = patterns.collect();
        let (mut known, mut paths, mut directories) =
            (HashSet::new(), HashSet::new(), HashSet::new());
        for name in names.chain(partial) {
            known.extend(name.file_name().map(OsString::from));
            paths.insert(name.to_owned());
            directories.insert(directory_of(name).as_os_str());
        }
        let directories = directories.into_iter().map(PathBuf::from);
        let directories = directories.filter(|it| !whole.iter().any(|root| it.starts_with(root)));
        Self { known, paths, patterns, directories: directories.collect() }
    }

    /// The name of which `path` is a rotation.
    pub fn of(&self, path: &Path, loosely: bool) -> Option<PathBuf> {
        let is_known = |name: &PathBuf| name.file_name().is_some_and(|it| self.known.contains(it));
        live_names(path, loosely).into_iter().find(is_known)
    }

    /// Likewise for a file that was not asked for. Its log may have come and gone unseen.
    pub fn of_unmatched(&self, path: &Path, loosely: bool) -> Option<PathBuf> {
        let by_name = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
        let is_followed = |name: &PathBuf| {
            self.paths.contains(name)
                || self.patterns.iter().any(|it| it.matches_path_with(name, by_name))
        };
        let beside = live_names(path, loosely).into_iter().find(is_followed);
        let is_elsewhere = || !self.directories.contains(directory_of(path));
        // Its log keeps the name in the directory above, or this one would count as followed.
        let at_home = |name: PathBuf| {
            let above = directory_of(directory_of(&name)).join(name.file_name()?);
            Some(if self.paths.contains(&above) { above } else { name })
        };
        beside.or_else(|| self.of(path, loosely).filter(|_| is_elsewhere()).and_then(at_home))
    }

    /// Adds the rotations that the paths do not lead to, also in a directory that a log has gone to.
    pub fn add_rotations(&self, seen: &mut Vec<Seen>, others: &BTreeSet<PathBuf>) {
        if self.directories.is_empty() {
            return;
        }
        let listed: HashSet<_> = seen.iter().map(|it| it.path.as_os_str()).collect();
        let paths = self.directories.union(others).flat_map(|it| entries(it).unwrap_or_default());
        let rotation = |path: PathBuf| {
            let is_strict = self.of_unmatched(&path, false).is_some();
            let kind = if is_strict { Kind::Rotation } else { Kind::PerhapsRotation };
            (is_strict || self.of_unmatched(&path, true).is_some()).then(|| see(path, kind))?
        };
        let found: Vec<_> =
            paths.filter(|path| !listed.contains(path.as_os_str())).filter_map(rotation).collect();
        seen.extend(found);
    }
}

/// Adds the files that logs have gone to, or may have, whatever they are called.
pub(super) fn add_strays<'a>(seen: &mut Vec<Seen>, logs: impl Iterator<Item = &'a Log>) {
    let mut keys: HashSet<Key> = seen.iter().map(|it| it.stamp.key).collect();
    let mut missing = Vec::new();
    let sought = logs.filter(|log| !log.status.notes.is_dormant);
    for log in sought.filter(|log| !log.key().is_some_and(|key| keys.contains(&key))) {
        match see(log.last_path.clone(), Kind::Other) {
            Some(file) if Some(file.stamp.key) == log.key() => seen.push(file),
            _ => missing.push(log),
        }
    }
    keys.extend(seen.iter().map(|it| it.stamp.key));
    let homes: BTreeSet<_> = missing.iter().map(|it| directory_of(&it.status.live_name)).collect();
    let inodes: HashSet<_> = missing.iter().map(|log| log.status.inode).collect();
    let listed: HashSet<_> = seen.iter().map(|it| it.path.clone()).collect();
    for path in homes.into_iter().flat_map(nearby).filter(|path| !listed.contains(path)) {
        if let Some(file) = see(path, Kind::Other)
            && (inodes.contains(&file.stamp.key.inode)
                || missing.iter().any(|log| is_named_after(&file.path, &log.status.live_name)))
            && keys.insert(file.stamp.key)
        {
            seen.push(file);
        }
    }
}

/// The directories directly under these logs' that have rotations of them, and no namesake.
pub(super) fn rotation_directories(live: &HashSet<PathBuf>) -> Vec<PathBuf> {
    let homes: BTreeSet<_> = live.iter().map(|name| directory_of(name)).collect();
    let is_rotation = |path: &PathBuf| {
        let home = directory_of(directory_of(path));
        live_names(path, true).iter().any(|name| {
            name.file_name().is_some_and(|it| live.contains(&home.join(it))) && !name.exists()
        })
    };
    let rotations = homes.into_iter().flat_map(nearby).filter(is_rotation);
    rotations.map(|path| directory_of(&path).into()).collect()
}

/// What is in a directory and in those directly under it.
pub(super) fn nearby(directory: &Path) -> Vec<PathBuf> {
    let paths = entries(directory).unwrap_or_default();
    let below = paths.iter().filter(|it| !it.file_name().is_some_and(is_left_out) && it.is_dir());
    let below: Vec<_> = below.flat_map(|it| entries(it).unwrap_or_default()).collect();
    [paths, below].concat()
}

/// A file that nobody asked for is no reason to fail.
pub(super) fn see(path: PathBuf, kind: Kind) -> Option<Seen> {
    let file = fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
    Some(Seen { stamp: Stamp::of(&path, &file), path, kind })
}
