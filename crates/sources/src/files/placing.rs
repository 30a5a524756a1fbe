//! Decides what a file is that holds no log yet: a known log's new place, a copy, or a new log.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;
use std::path::Path;
use std::time::Duration;

use super::identity::directory_of;
use super::log::{Likeness, Log, has_records, is_ample};
use super::names::is_named_after;
use super::probe::Probe;
use super::survey::{Kind, Seen};

/// How long a longer copy of a log has to replace it, or the log to differ from it.
const TIME_TO_REPLACE: Duration = Duration::from_secs(2);
/// Likewise where the file's name says that it is meant to become the log.
const TIME_TO_REWRITE: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    /// It is now the holder of the log with this serial number.
    Holds(u64),
    /// It has only what a log has too. If it is `is_fresh`, it may be a new file that begins alike.
    Copy {
        is_fresh: bool,
        /// The log, if the file is under a name of its own and so might be expected to be read.
        twin: Option<u64>,
    },
    /// It may be about to replace a log, or be filled with one.
    Unsettled,
    New,
}

/// When a file is placed.
pub(super) struct Moment {
    /// At a job's start, files with unrelated names are separate, as when they are not followed.
    pub is_start: bool,
    /// How long the file has been unsettled, or the greatest duration in a drain.
    pub waited: Duration,
    /// Whether it was last written before the job began, and has only now come into view.
    pub predates_job: bool,
}

/// `live_name` is the name that the file was written under.
pub(super) fn place(
    logs: &mut BTreeMap<u64, Log>,
    (file, live_name): (&Seen, &Path),
    probe: &mut Probe,
    Moment { is_start, waited, predates_job }: Moment,
) -> io::Result<Verdict> {
    if probe.is_blank() {
        return Ok(Verdict::Copy { is_fresh: true, twin: None });
    }
    let is_related = |log: &Log| {
        is_named_after(&file.path, &log.status.live_name)
            || is_named_after(&log.status.live_name, &file.path)
    };
    let mut alike = Vec::new();
    for (&serial, log) in logs.iter().filter(|(_, log)| !log.is_empty()) {
        // Unpacking all of it at each look would take long. It is checked once the original is gone.
        if log.is_held_whole()
            && log.is_begun_in_archive(probe)
            && file.path.with_extension("") == log.last_path
        {
            return Ok(Verdict::Copy { is_fresh: false, twin: None });
        }
        if !(log.status.notes.is_old && file.kind == Kind::Matched)
            && let Some((likeness, view)) = log.compare(probe)?
            && (!is_start || is_related(log))
        {
            let (sample, length) = (probe.sample(view)?, log.status.contents.length);
            let is_longer = likeness == Likeness::Whole && sample.length > length;
            if is_longer && predates_job || is_chance(log, file, sample.length.min(length)) {
                continue;
            }
            // A file that is a copy of one log does not carry on a shorter one.
            let rank = (is_longer, likeness, Reverse(length), log.last_path != file.path);
            alike.push((rank, serial, view, sample));
        }
    }
    alike.sort_by_key(|&(rank, ..)| rank);

    let (mut verdict, has_live_name) = (Verdict::New, file.path == live_name);
    for ((is_longer, likeness, Reverse(length), _), serial, view, sample) in alike {
        let Some(log) = logs.get_mut(&serial) else { continue };
        let common = sample.length.min(length);
        let is_telling = has_records(probe.head(view), common);
        // Proof enough for a file with any name.
        let is_proof = is_ample(common) && (is_telling || sample.length == length);
        let is_in_its_place = file.path == log.status.live_name;
        let takes_over = match likeness {
            // It has replaced the log or will, or the log's holder is only an earlier copy of it.
            Likeness::Whole if log.is_held_whole() => {
                is_longer
                    && (is_telling && is_in_its_place
                        || is_proof && waited >= TIME_TO_REPLACE
                        || log.is_rotated() && !has_live_name && is_related(log))
            }
            Likeness::Whole => {
                is_proof
                    || is_related(log)
                    || log.was_in(file.stamp.key)
                    || is_telling && file.path == log.last_path
            }
            Likeness::Start => sample.length > log.held() && (is_proof || is_related(log)),
            Likeness::PerhapsStart => !has_live_name && is_related(log),
        };
        if takes_over && !(is_longer && matches!(verdict, Verdict::Copy { .. })) {
            if has_live_name && !is_related(log) && !log.was_in(file.stamp.key) {
                let (new, old) = (file.path.display(), log.status.live_name.display());
                tracing::warn!("{new} is taken for a copy of {old}, and read from where that was");
            }
            log.move_to((&file.path, file.stamp), probe, view)?;
            return Ok(Verdict::Holds(serial));
        }
        if likeness == Likeness::PerhapsStart || is_longer {
            let may_replace = is_telling || is_related(log) && !is_in_its_place;
            let is_beside = directory_of(&file.path) == directory_of(&log.status.live_name);
            let name = file.path.as_os_str().as_encoded_bytes();
            // As `app.log` itself and `app.log.tmp` are.
            let is_meant = is_telling
                && has_live_name
                && is_beside
                && name.starts_with(log.status.live_name.as_os_str().as_encoded_bytes());
            let patience = if is_meant { TIME_TO_REWRITE } else { TIME_TO_REPLACE };
            if verdict == Verdict::New && may_replace && !is_start {
                if waited < patience {
                    verdict = Verdict::Unsettled;
                } else if waited == Duration::MAX && is_in_its_place && !is_longer {
                    // A drain cannot wait to see whether these are the lines that it has read.
                    let name = file.path.display();
                    let doubt =
                        format!("{name} was being rewritten, and may have had further lines");
                    log.status.notes.doubt = Some(doubt);
                    verdict = Verdict::Unsettled;
                }
            }
        } else {
            if is_telling || is_related(log) {
                log.note_copy(sample);
            }
            let (was_fresh, twin) = match verdict {
                Verdict::Copy { is_fresh, twin } => (is_fresh, twin),
                _ => (false, None),
            };
            let is_twin = has_live_name && (is_telling || likeness == Likeness::Whole);
            let twin = twin.or(is_twin.then_some(serial));
            verdict = Verdict::Copy { is_fresh: was_fresh || is_in_its_place || !is_telling, twin };
        }
    }
    Ok(verdict)
}

/// Whether a file is another log although it has `common` bytes of this one, such as a banner.
fn is_chance(log: &Log, file: &Seen, common: u64) -> bool {
    let status = &log.status;
    let is_successor = file.path.file_name() == status.live_name.file_name();
    if log.is_rotated() && is_successor {
        return !is_ample(common);
    }
    let has_left = status.notes.is_dormant || is_successor && log.missing_since.is_some();
    has_left && !is_ample(status.contents.length) && !log.was_in(file.stamp.key)
}
