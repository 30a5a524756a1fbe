//! The names of a checkpoint's files.

use highwater_state::plumbing::run_of_segment;

/// The endings of a checkpoint's name once it is whole, and while it is being written.
pub(super) const WHOLE: &str = ".hw";
pub(super) const PARTIAL: &str = ".hw.partial";
const SHARE: &str = ".share-";
const MARK: &str = ".unreceived-";

pub(super) fn name_of(number: u64, ending: &str) -> String {
    format!("checkpoint-{number:010}{ending}")
}

/// Only for a name that `name_of` gives. Any other file is someone else's.
pub(super) fn number_in(name: &str, ending: &str) -> Option<u64> {
    let number = name.strip_prefix("checkpoint-")?.strip_suffix(ending)?.parse().ok()?;
    (number < u64::MAX && name == name_of(number, ending)).then_some(number)
}

pub(super) fn share_name(number: u64, process: usize, run: u64) -> String {
    name_of(number, &format!("{SHARE}{process}-{run:016x}{WHOLE}"))
}

/// Only for a name that `share_name` gives.
pub(super) fn number_in_share(name: &str) -> Option<u64> {
    let (front, rest) = name.split_once(SHARE)?;
    let (process, run) = rest.strip_suffix(WHOLE)?.split_once('-')?;
    let (number, run) = (number_in(front, "")?, u64::from_str_radix(run, 16).ok()?);
    (name == share_name(number, process.parse().ok()?, run)).then_some(number)
}

pub(super) fn mark_name(number: u64, random: u64) -> String {
    name_of(number, &format!("{MARK}{random:016x}"))
}

/// Only for a name that `mark_name` gives.
pub(super) fn number_in_mark(name: &str) -> Option<u64> {
    let (front, random) = name.split_once(MARK)?;
    let number = number_in(front, "")?;
    (name == mark_name(number, u64::from_str_radix(random, 16).ok()?)).then_some(number)
}

/// Whether a file of this name is part of a checkpoint, whole or not.
pub fn is_checkpoint_file(name: &str) -> bool {
    let name = name.strip_suffix(".partial").unwrap_or(name);
    number_in(name, WHOLE)
        .or_else(|| number_in_share(name))
        .or_else(|| number_in_mark(name))
        .or_else(|| run_of_segment(name))
        .is_some()
}
