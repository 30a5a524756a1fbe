//! What a checkpoint keeps of a file, and how the file is checked against it after a restart.

use std::ffi::OsString;
use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::path::Path;

use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::encoding::Charset;
use super::frames::FilePosition;
use super::identity::{Fingerprint, Identity};
use super::log::{Notes, Status};
use super::sample::{Sample, Tail};
use super::stored::Stored;

/// A place in a file, with what it takes to find the file again and to know it for the same.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bookmark {
    live_name: OsString,
    /// Of the file that holds a followed log.
    identity: Option<Identity>,
    place: FilePosition,
    fingerprint: Fingerprint,
    tail: Tail,
    stored_bytes: u64,
    charset: Option<Charset>,
    /// Of a followed log, with how much of it has become records.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    log: Option<(Notes, u64)>,
}

/// The refusal for lines that came too late.
pub(super) fn has_grown(name: impl Display) -> String {
    format!(
        "{name} has grown since the job read it to its end, and the job cannot take the new lines; \
         use a new checkpoint directory to read it all again"
    )
}

impl Bookmark {
    pub(super) fn new(live_name: &Path, place: FilePosition, stored: &Stored) -> Self {
        Self {
            live_name: live_name.into(),
            identity: None,
            place,
            fingerprint: stored.fingerprint,
            tail: stored.tail,
            stored_bytes: stored.furthest,
            charset: stored.charset.clone(),
            log: None,
        }
    }

    /// The same place, in a followed log.
    pub(super) fn in_log(self, status: &Status, done: u64) -> Self {
        Self {
            identity: Some(Identity { born: status.born, inode: status.inode }),
            fingerprint: status.contents.head,
            tail: status.contents.tail,
            stored_bytes: status.contents.length,
            log: Some((status.notes.clone(), done)),
            ..self
        }
    }

    /// What was known of the followed log.
    pub(super) fn status(&self) -> Status {
        let length = self.stored_bytes.max(self.fingerprint.length());
        Status {
            live_name: self.live_name.clone().into(),
            contents: Sample { length, head: self.fingerprint, tail: self.tail },
            inode: self.identity.map_or(0, |identity| identity.inode),
            born: self.identity.and_then(|identity| identity.born),
            notes: self.log.as_ref().map(|log| log.0.clone()).unwrap_or_default(),
            ..Status::default()
        }
    }

    /// How far the file has been read, in unpacked bytes.
    pub(super) fn offset(&self) -> u64 {
        self.place.offset
    }

    pub(super) fn lists_old_rotations(&self) -> bool {
        self.log.is_some()
    }

    /// How much of the followed log is known to have become records.
    pub(super) fn done(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.1)
    }

    /// Fails unless `stored` is the file that this was taken in. The watcher sees to a followed one.
    pub(super) fn restore(self, stored: &mut Stored) -> Result<FilePosition, BoxError> {
        if stored.is_pipe() {
            return match self.stored_bytes {
                0 => Ok(self.place),
                _ => Err("a pipe cannot be read again from a position; save it to a file".into()),
            };
        }
        stored.charset = stored.charset.take().or(self.charset.clone());
        if stored.may_grow {
            stored.reach(self.done());
        } else {
            self.check(stored)?;
        }
        Ok(self.place)
    }

    /// For a file that had ended: whether it has grown. Fails if another has taken its place.
    pub(super) fn has_grown(&self, stored: &mut Stored) -> io::Result<bool> {
        match self.check(stored) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            checked => checked.and_then(|()| Ok(stored.size()? > self.stored_bytes)),
        }
    }

    /// Whether what is added to a file that had ended starts a line, rather than completing one.
    pub(super) fn ended_with_a_line(&self, stored: &mut Stored) -> io::Result<bool> {
        let mut last = [b'\n'];
        if let Some(offset) = self.stored_bytes.checked_sub(1) {
            stored.offset = offset;
            stored.read(&mut last)?;
        }
        Ok(last == [b'\n'])
    }

    fn check(&self, stored: &mut Stored) -> io::Result<()> {
        stored.size()?;
        (stored.fingerprint, stored.tail) = (self.fingerprint, self.tail);
        stored.reach(self.stored_bytes);
        stored.verify()?;
        stored.verify_tail()
    }
}
