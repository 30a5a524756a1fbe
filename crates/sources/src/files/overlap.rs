//! Tells whether a file that is written would also be read.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use glob::{MatchOptions, Pattern};
use highwater_core::Overlap;
use highwater_core::plumbing::{FileKey, is_regular_or_missing, real_path};

use super::Files;
use super::listing::{Listed, STANDARD_INPUT, key_of, list, walk};
use super::names::is_left_out;
use super::pattern::{as_pattern, expand, is_hidden_from};

impl Files {
    /// Whether a file at `path` is among these files, or would be once it is written: by any link or
    /// spelling, in a directory, or through a pattern. It is false for a pipe, a device or a
    /// directory. A pipeline with a file sink on such a path is refused.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// assert!(Files::new("logs/*.jsonl").would_read("./logs/totals.jsonl"));
    /// assert!(!Files::new("logs/*.jsonl").would_read("logs/totals.csv"));
    /// ```
    pub fn would_read(&self, path: impl AsRef<Path>) -> bool {
        let path = path.as_ref();
        if self.contents.is_some() || !is_regular_or_missing(path) {
            return false;
        }
        let (key, real) = (FileKey::of(path), real_path(path));
        let is_listed = |given| {
            list(given, true).is_ok_and(|all| all.iter().any(|it| key_of(it.path()) == key))
        };
        // Each directory above the file, with the way down from there.
        let ways: Vec<_> = (real.ancestors().skip(1))
            .filter_map(|above| Some((FileKey::of(above), real.strip_prefix(above).ok()?)))
            .collect();
        self.paths
            .iter()
            .any(|given| key_of(given) == key || is_listed(given) || would_list(given, &ways))
    }

    /// Leaves out a sink's file, if these files would have it only through a subdirectory.
    pub(super) fn overlap_with(&self, output: &Path) -> Overlap {
        if !self.would_read(output) {
            return Overlap::None;
        }
        let real = real_path(output);
        let is_above = |given: &Path| given.is_dir() && real.parent() != Some(&real_path(given));
        if self.paths.iter().any(|it| !is_above(it) && Self::new(it).would_read(output)) {
            return Overlap::Read;
        }
        self.left_out.lock().push(real);
        Overlap::LeftOut
    }

    /// What `given` stands for, apart from the job's own output.
    pub(super) fn list(&self, given: &Path, may_come_later: bool) -> io::Result<Vec<Listed>> {
        let mut found = list(given, may_come_later)?;
        for output in self.left_out.lock().iter().map(|path| FileKey::of(path)) {
            found.retain(|it| key_of(it.path()) != output);
        }
        Ok(found)
    }
}

fn would_list(given: &Path, ways: &[(FileKey, &Path)]) -> bool {
    if given.as_os_str() == STANDARD_INPUT || given.is_file() {
        return false;
    }
    if given.is_dir() || as_pattern(given).is_none() {
        let directories = walk(given, &mut Vec::new()).unwrap_or_default();
        return (ways.iter())
            .any(|(above, way)| directories.contains(above) && !way.iter().any(is_left_out));
    }
    // The start of the pattern leads to a directory above the file, and its rest matches the way.
    let by_name = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    given.ancestors().skip(1).any(|start| {
        let rest = given.strip_prefix(start).ok().and_then(|it| Pattern::new(it.to_str()?).ok());
        let matches = |way| rest.as_ref().is_some_and(|it| it.matches_path_with(way, by_name));
        let mut ways =
            ways.iter().filter(|(_, way)| matches(way) && !is_hidden_from(given, way)).peekable();
        ways.peek().is_some() && {
            let directories = directories(start);
            ways.any(|(above, _)| directories.contains(above))
        }
    })
}

fn directories(start: &Path) -> HashSet<FileKey> {
    let paths = start.to_str().and_then(|pattern| expand(pattern).ok()).unwrap_or_default();
    paths.iter().map(|path| FileKey::of(&Path::new(".").join(path))).collect()
}
