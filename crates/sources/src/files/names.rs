//! What a file's name says: whether it is data, and which log it came from.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use highwater_core::plumbing::is_checkpoint_file;

/// What sets a rotation's number or date off.
const MARKS: [char; 3] = ['.', '-', '_'];

/// Whether a directory's reader passes over this name. Spark and Hive give such names to all that
/// is not data, and a job may keep its checkpoints under its input.
pub(super) fn is_left_out(name: &OsStr) -> bool {
    matches!(name.as_encoded_bytes(), [b'.' | b'_', ..])
        || name.to_str().is_some_and(is_checkpoint_file)
}

/// The names of which `path` may be a rotation: `app.log` for `app.log.1`, `app.log-20240309` and
/// `app.log.gz`. With `loosely` also for `app-1.log`, which may be a log of its own.
pub(super) fn live_names(path: &Path, loosely: bool) -> Vec<PathBuf> {
    let unpacked = has_archive_name(path).then(|| path.with_extension(""));
    let name = unpacked.as_deref().unwrap_or(path).file_name();
    let name = name.and_then(|name| name.to_str()).unwrap_or_default();
    let is_numbered =
        |&(at, _): &(usize, &str)| name[at + 1..].starts_with(|c: char| c.is_ascii_digit());
    let names = name.match_indices(MARKS).filter(is_numbered).flat_map(|(at, mark)| {
        let (stem, rest) = (&name[..at], &name[at + 1..]);
        let extension = after_stamp(rest);
        let suffixed = (extension.is_empty() && (loosely || mark == "." || stem.contains('.')))
            .then(|| stem.to_owned());
        let stems = [stem, stem.trim_end_matches(MARKS)];
        let infixed = stems
            .into_iter()
            .filter(move |_| loosely)
            .map(move |stem| format!("{stem}.{extension}"));
        suffixed.into_iter().chain(infixed).map(|name| path.with_file_name(name))
    });
    names.chain(unpacked.clone()).collect()
}

/// What follows a number or a date, such as `1`, `09Mar2024` or `2024-03-09T17:30:00Z`.
fn after_stamp(mut text: &str) -> &str {
    const WORDS: &str = "T Z UTC Jan Feb Mar Apr May Jun Jul Aug Sep Oct Nov Dec";
    loop {
        text = text.trim_start_matches(|c: char| !c.is_alphabetic());
        let (word, rest) =
            text.split_at(text.find(|c: char| !c.is_alphabetic()).unwrap_or(text.len()));
        if !WORDS.split(' ').any(|known| known == word) {
            return text;
        }
        text = rest;
    }
}

pub(super) fn has_archive_name(path: &Path) -> bool {
    path.extension().is_some_and(|end| ["gz", "zst", "xz", "bz2", "zip"].iter().any(|e| end == *e))
}

/// Whether `path` is named like `live_name`, or like a rotation or a copy of it, in any directory.
pub(super) fn is_named_after(path: &Path, live_name: &Path) -> bool {
    let (Some(name), Some(live)) = (path.file_name(), live_name.file_name()) else { return false };
    let rest = name.as_encoded_bytes().strip_prefix(live.as_encoded_bytes());
    rest.is_some_and(|rest| !rest.first().is_some_and(u8::is_ascii_alphanumeric))
        || live_names(path, true).iter().any(|it| it.file_name() == Some(live))
}
