//! A log: lines that were written to one file, whichever file holds them now. It is one partition.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::identity::{Fingerprint, Key, Stamp};
use super::probe::{Probe, View};
use super::sample::Sample;

/// What the watcher has found out about a log, and tells its reader.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Status {
    /// The name that it was written under.
    pub live_name: PathBuf,
    /// All that it is known to hold. It is empty while its file could still turn out to be a copy.
    pub contents: Sample,
    pub holder: Option<Holder>,
    /// Of its latest holder. It settles which of two equal files is the log.
    pub inode: u64,
    pub born: Option<Duration>,
    pub notes: Notes,
    /// Whether it is under a name that a writer would use.
    pub is_live: bool,
    /// The watcher has forgotten it.
    pub is_over: bool,
}

/// What a checkpoint keeps of a log, beside its contents and its reader's place.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Notes {
    /// It was rotated before the job began. It is not read, only kept from passing for a new one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_old: bool,
    /// The stored bytes of its archive, which then need not be unpacked to be recognised.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub archive: Option<Sample>,
    /// The latest copies that lack its end. They could not be recognised once it is gone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub copies: Vec<Sample>,
    /// Whether it had another name than its own at the last look. A live one that went has neither.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub is_rotated: Option<bool>,
    /// It has been missing for so long that it is no longer sought, only known if it comes back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dormant: bool,
    /// It is, or has gone into, an archive that cannot be read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_sealed: bool,
    /// Why it may have had lines that were never seen, until its reader has reported that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
    /// A checksum of its first bytes up to each line's end. After a restart, they tell a file that is
    /// being rewritten from a new one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub first_lines: Vec<u32>,
    /// When the job first started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_began: Option<Duration>,
}

/// Identifies a log by how it was found, which is enough to find it again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct LogId {
    pub serial: u64,
    pub live_name: OsString,
    pub inode: u64,
    pub contents: Sample,
    pub is_old: bool,
}

/// The file that holds a log.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Holder {
    pub path: PathBuf,
    pub stamp: Stamp,
    pub view: View,
    /// The stored bytes that belong to the log.
    pub stored: Sample,
    /// How much of the log those are.
    pub length: u64,
}

/// Where the watcher leaves a log's status, and its reader a waker.
#[derive(Default)]
pub(super) struct Mailbox {
    pub status: Arc<Status>,
    pub waker: Option<Waker>,
}

/// How a file's contents compare with a log's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Likeness {
    /// The file has all of the log, and perhaps more.
    Whole,
    /// The file is the start of the log.
    Start,
    /// The file is shorter and begins alike, and nothing is left to compare its end with.
    PerhapsStart,
}

const MOST_COPIES: usize = 16;

#[derive(Default)]
pub(super) struct Log {
    pub status: Status,
    /// Its first bytes, once this run has seen them.
    pub head: Vec<u8>,
    /// The time at which it lost its holder, by the watcher's clock.
    pub missing_since: Option<Duration>,
    /// Where it was last seen.
    pub last_path: PathBuf,
    /// That of its first holder, by which another process may know it.
    pub first_inode: Option<u64>,
    /// Whether a partition stands for it: one from a checkpoint, or one that was opened here.
    pub is_claimed: bool,
    /// Whether it had lines and its own name then, until a look shows what has become of it.
    pub was_live_at_checkpoint: bool,
    /// Its length when its partition ended in an earlier run.
    pub ended_at: Option<u64>,
    /// Its checkpoint does not list the rotations from before the job. With this comes the time at
    /// which its file was made, if that is known.
    pub lacks_old_rotations: Option<Option<SystemTime>>,
    pub mailbox: Arc<Mutex<Mailbox>>,
}

impl Log {
    pub fn new(status: Status) -> Self {
        Self { last_path: status.live_name.clone(), status, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.status.contents.length == 0
    }

    pub fn key(&self) -> Option<Key> {
        self.status.holder.as_ref().map(|holder| holder.stamp.key)
    }

    /// Whether this is the very file that last held it.
    pub fn was_in(&self, Key { inode, born, .. }: Key) -> bool {
        inode == self.status.inode && born.zip(self.status.born).is_none_or(|(a, b)| a == b)
    }

    pub fn is_newly_missing(&self) -> bool {
        self.key().is_none() && self.missing_since.is_none() && !self.status.notes.is_dormant
    }

    pub fn is_rotated(&self) -> bool {
        match &self.status.holder {
            Some(holder) => holder.path.file_name() != self.status.live_name.file_name(),
            None => self.status.notes.is_rotated == Some(true),
        }
    }

    /// Whether it may be no more than a header, by which a copy of it cannot be traced.
    pub fn is_bare(&self) -> bool {
        let length = self.status.contents.length;
        !has_records(&self.head, length) && (!self.head.is_empty() || !is_ample(length))
    }

    /// How much of it some file holds.
    pub fn held(&self) -> u64 {
        self.status.holder.as_ref().map_or(0, |holder| holder.length)
    }

    pub fn is_held_whole(&self) -> bool {
        self.status.holder.is_some() && self.held() >= self.status.contents.length
    }

    /// Takes the file for its holder. All that the file holds is then the log's.
    pub fn move_to(
        &mut self,
        (path, stamp): (&Path, Stamp),
        probe: &mut Probe,
        view: View,
    ) -> io::Result<()> {
        let is_known = view == View::Unpacked && self.status.notes.archive == Some(probe.stored);
        let sample = if is_known { self.status.contents } else { probe.sample(view)? };
        if sample.length >= self.status.contents.length {
            self.status.contents = sample;
            self.status.notes.archive = (view == View::Unpacked).then_some(probe.stored);
        } else {
            self.note_copy(sample);
        }
        let mut head = probe.head(view);
        if (head.len() as u64) < self.status.contents.head.length() {
            // A half-written line may not have been compared.
            head = &head[..head.iter().rposition(|&byte| byte == b'\n').map_or(0, |at| at + 1)];
        } else if head.len() > self.head.len() {
            self.status.notes.first_lines = line_checksums(head).collect();
        }
        if head.len() > self.head.len() {
            self.head = head.into();
        }
        let (stored, length) = (probe.stored, sample.length);
        self.hold(Holder { path: path.into(), stamp, view, stored, length });
        Ok(())
    }

    /// Takes the file for its holder, and none of the file's bytes yet.
    pub fn reserve(&mut self, path: &Path, stamp: Stamp) {
        let (view, stored) = (View::Stored, Sample::default());
        self.hold(Holder { path: path.into(), stamp, view, stored, length: 0 });
    }

    fn hold(&mut self, holder: Holder) {
        (self.status.inode, self.last_path) = (holder.stamp.key.inode, holder.path.clone());
        self.first_inode.get_or_insert(self.status.inode);
        (self.status.born, self.status.notes.is_dormant) = (holder.stamp.key.born, false);
        self.status.holder = Some(holder);
    }

    pub fn note_copy(&mut self, copy: Sample) {
        let copies = &mut self.status.notes.copies;
        if !copies.contains(&copy) {
            copies.push(copy);
            copies.drain(..copies.len().saturating_sub(MOST_COPIES));
        }
    }

    /// In which view the file has all of the log.
    pub fn whole_in(&self, probe: &Probe) -> io::Result<Option<View>> {
        if self.status.notes.archive == Some(probe.stored) {
            return Ok(Some(View::Unpacked));
        }
        for &view in probe.views() {
            if self.may_be_in(probe.head(view)) && probe.holds(view, &self.status.contents)? {
                return Ok(Some(view));
            }
        }
        Ok(None)
    }

    /// A quick test that rules out nearly every other file.
    fn may_be_in(&self, head: &[u8]) -> bool {
        self.head.iter().zip(head).all(|(ours, theirs)| ours == theirs)
    }

    /// Whether the file is an archive with the log's first bytes, more of them than a header has.
    pub fn is_begun_in_archive(&self, probe: &Probe) -> bool {
        probe.views().contains(&View::Unpacked)
            && self.head.len() == Fingerprint::BYTES
            && self.head == probe.head(View::Unpacked)
    }

    /// Whether this is its own file, with only lines that it began with in an earlier run.
    fn is_being_rewritten_in(&self, probe: &Probe) -> bool {
        let (Status { contents, notes, .. }, head) = (&self.status, probe.head(View::Stored));
        self.was_in(probe.key)
            && (self.head.len().max(head.len()) as u64) < contents.head.length()
            && !notes.first_lines.is_empty()
            && notes.first_lines.starts_with(&Vec::from_iter(line_checksums(head)))
    }

    pub fn compare(&self, probe: &mut Probe) -> io::Result<Option<(Likeness, View)>> {
        if let Some(view) = self.whole_in(probe)? {
            return Ok(Some((Likeness::Whole, view)));
        }
        for &view in probe.views() {
            let head = probe.head(view);
            let (is_alike, length) = (self.may_be_in(head), head.len());
            let is_known = length <= self.head.len() || self.is_being_rewritten_in(probe);
            if is_alike && length < Fingerprint::BYTES && is_known {
                return Ok(Some((Likeness::Start, view)));
            }
            let Status { contents, notes, holder, .. } = &self.status;
            let is_copy = |copy: &Sample| copy.head.matches(head);
            if !is_alike || !(contents.head.matches(head) || notes.copies.iter().any(is_copy)) {
                continue;
            }
            let sample = probe.sample(view)?;
            if notes.copies.contains(&sample) {
                return Ok(Some((Likeness::Start, view)));
            }
            if sample.length >= contents.length || !contents.head.matches(probe.head(view)) {
                continue;
            }
            let Some(holder) = holder else { return Ok(Some((Likeness::PerhapsStart, view))) };
            let own = Probe::open(&holder.path, &holder.stamp)?;
            if !own.holds(View::Stored, &holder.stored)? {
                return Err(io::ErrorKind::Interrupted.into());
            } else if own.holds(holder.view, &sample)? {
                return Ok(Some((Likeness::Start, view)));
            }
        }
        Ok(None)
    }

    /// Tells the reader, if anything has changed.
    pub fn publish(&self) {
        let mut mailbox = self.mailbox.lock();
        if *mailbox.status != self.status {
            mailbox.status = Arc::new(self.status.clone());
            mailbox.waker.iter().for_each(Waker::wake_by_ref);
        }
    }
}

fn line_checksums(head: &[u8]) -> impl Iterator<Item = u32> {
    let mut so_far = crc32fast::Hasher::new();
    head.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n")).map(
        move |line| {
            so_far.update(line);
            so_far.clone().finalize()
        },
    )
}

/// Whether two files with this many bytes in common are unlikely to have them by chance.
pub(super) fn is_ample(length: u64) -> bool {
    length >= 1024
}

/// Whether a file's first `length` bytes are more than one line, which could be just a header.
pub(super) fn has_records(head: &[u8], length: u64) -> bool {
    head[..length.min(head.len() as u64) as usize].trim_ascii_end().contains(&b'\n')
}
