//! Recognises a file by its contents.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use serde::{Deserialize, Serialize};

use super::identity::Fingerprint;

/// The furthest bytes that have been read. They tell apart files that merely start alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Tail {
    pub offset: u64,
    pub fingerprint: Fingerprint,
}

pub(super) const TAIL_BYTES: usize = 1024;

/// Checksums of both ends of a file's first `length` bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Sample {
    pub length: u64,
    pub head: Fingerprint,
    pub tail: Tail,
}

impl Sample {
    /// `tail` is the last bytes of `length`.
    pub fn new(head: &[u8], tail: &[u8], length: u64) -> Self {
        let tail = Tail { offset: length - tail.len() as u64, fingerprint: Fingerprint::of(tail) };
        Self { length, head: Fingerprint::of(head), tail }
    }

    /// Of all that the file holds, with its head. A file that shrinks meanwhile is `Interrupted`.
    pub fn of(file: &File) -> io::Result<(Self, Vec<u8>)> {
        let length = file.metadata()?.len();
        let (head, tail) = (length.min(Fingerprint::BYTES as u64), length.min(TAIL_BYTES as u64));
        let (first, last) = (read_at(file, 0, head)?, read_at(file, length - tail, tail)?);
        if (first.len() as u64, last.len() as u64) != (head, tail) {
            return Err(ErrorKind::Interrupted.into());
        }
        Ok((Self::new(&first, &last, length), first))
    }

    /// Whether the file starts with these bytes.
    pub fn is_in(&self, file: &File) -> io::Result<bool> {
        let Tail { offset, fingerprint } = self.tail;
        Ok(self.head.matches(&read_at(file, 0, self.head.length())?)
            && fingerprint.matches(&read_at(file, offset, fingerprint.length())?))
    }
}

fn read_at(mut file: &File, offset: u64, count: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count as usize);
    file.seek(SeekFrom::Start(offset))?;
    file.take(count).read_to_end(&mut bytes)?;
    Ok(bytes)
}
