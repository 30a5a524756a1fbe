//! What becomes of the records that are left out.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use highwater::sinks::JsonLines;
use highwater::{Original, Stream, Unreadable};
use same_file::Handle;
use serde::Serialize;

use crate::terminal::{in_terms_of_flags, say};

/// Enough for a wrong field name to explain itself.
const SHOWN: usize = 3;

#[derive(Serialize)]
struct Reject {
    reason: &'static str,
    file: String,
    position: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    record: Raw,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Raw {
    Text(String),
    Bytes(Vec<u8>),
}

impl Reject {
    fn new(file: String, position: String, raw: Vec<u8>, cause: Option<String>) -> Self {
        let record =
            String::from_utf8(raw).map_or_else(|bad| Raw::Bytes(bad.into_bytes()), Raw::Text);
        Self {
            reason: if cause.is_some() { "unreadable" } else { "late" },
            file,
            position,
            cause,
            record,
        }
    }
}

pub(crate) fn handle(
    unreadable: Stream<Unreadable>,
    late: Option<Stream<Original>>,
    save_to: Option<&Path>,
    inputs: &[PathBuf],
) {
    let seen = AtomicUsize::new(0);
    let unreadable = unreadable.map(move |record| {
        if seen.fetch_add(1, Ordering::Relaxed) < SHOWN {
            say(format_args!("unreadable: {}", in_terms_of_flags(&record)));
        }
        Reject::new(record.partition, record.position, record.raw, Some(record.cause))
    });
    let late = late
        .map(|late| late.map(|late| Reject::new(late.partition, late.position, late.raw, None)));
    let rejects = late.into_iter().fold(unreadable, Stream::union);
    match save_to {
        Some(path) => {
            refuse_if_input("--rejects", path, inputs);
            rejects.sink(JsonLines::create(path)).id("rejects");
        }
        None => rejects.discard(),
    }
}

/// Ends the process rather than overwrite an input, or read its own output.
pub(crate) fn refuse_if_input(flag: &str, path: &Path, inputs: &[PathBuf]) {
    let resolve = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        path.canonicalize()
            .ok()
            .or_else(|| Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?)))
    };
    let Some(output) = resolve(path) else { return };
    let covers = |input: &PathBuf| {
        let input = resolve(input).or_else(|| std::path::absolute(input).ok()).unwrap_or_default();
        let matches =
            glob::Pattern::new(&input.to_string_lossy()).is_ok_and(|p| p.matches_path(&output));
        matches || output == input || output.parent() == Some(&input)
    };
    // This also sees through hard links, and a redirected standard input.
    let is_same = |input: &PathBuf| {
        let handle = |path: &Path| path.is_file().then(|| Handle::from_path(path).ok()).flatten();
        let input = if input == "-" { Handle::stdin().ok() } else { handle(input) };
        input.is_some() && input == handle(path)
    };
    if inputs.iter().any(|input| covers(input) || is_same(input)) {
        say(format_args!(
            "error: {flag} {path:?} would be among the input files; choose another place"
        ));
        std::process::exit(2);
    }
}
