//! What becomes of a log that no file holds: how long it is kept, and whether lines may be lost.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::log::Log;

/// How long the watermark waits for a rotated log that is quiet, and a missing one is sought.
pub(super) const GRACE: Duration = Duration::from_secs(5);
/// How many logs are kept after that, in case they come back.
const MOST_DORMANT: usize = 100;

/// Stops seeking the logs that have been missing for long, and ends the oldest. True if any changed.
pub(super) fn give_up(logs: &mut BTreeMap<u64, Log>, clock: Duration) -> bool {
    let (mut dormant, mut has_changed) = (Vec::new(), false);
    for log in logs.values_mut() {
        log.missing_since = log.key().is_none().then(|| log.missing_since.unwrap_or(clock));
        if log.missing_since.is_some_and(|since| clock - since >= GRACE) {
            has_changed |= !std::mem::replace(&mut log.status.notes.is_dormant, true);
            log.status.is_over |= log.is_empty();
        }
        if log.status.notes.is_dormant && !log.status.is_over {
            dormant.push(log);
        }
    }
    // Rotations are deleted every day, and must not push out a live log.
    dormant.sort_by_key(|log| (!log.is_rotated(), log.missing_since));
    dormant.into_iter().rev().skip(MOST_DORMANT).for_each(|log| log.status.is_over = true);
    has_changed
}

/// Finds the log that has gone into an archive which cannot be read. Returns a doubt if none has.
pub(super) fn seal(
    logs: &mut BTreeMap<u64, Log>,
    archive: &Path,
    live_name: &Path,
) -> Option<String> {
    let (name, original) = (live_name.display(), archive.with_extension(""));
    let doubt = format!("{name} may have lines in {}, which cannot be unpacked", archive.display());
    let may_be_in_it = |log: &&mut Log| {
        let (status, notes) = (&log.status, &log.status.notes);
        status.live_name.file_name() == live_name.file_name()
            && !(notes.is_sealed || notes.is_dormant)
            && status.holder.as_ref().is_none_or(|holder| holder.path == original)
    };
    let likeliest = |log: &&mut Log| (Reverse(log.key().is_some()), log.is_rotated());
    let Some(log) = logs.values_mut().filter(may_be_in_it).min_by_key(likeliest) else {
        return Some(doubt);
    };
    log.status.notes.is_sealed = true;
    // One that was seen after its rotation was seen whole.
    if log.key().is_none() && !log.is_rotated() {
        log.status.notes.doubt = Some(doubt);
    }
    None
}

/// For a log that was live at the checkpoint, and whose name another file has taken since.
pub(super) fn doubt_after_restart(log: &mut Log) {
    let name = log.status.live_name.display();
    log.status.notes.doubt.get_or_insert_with(|| {
        format!("{name} was replaced while the job was down, and may have had further lines")
    });
}
