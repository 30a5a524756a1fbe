//! A file's bytes as they are stored. Its descriptor can be closed between any two reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::encoding::Charset;
use super::identity::{Fingerprint, Identity};
use super::pipe::Pipe;
use super::progress::FileProgress;

const REPLACED: &str = "the file has changed since it was first read: it was replaced or cut \
                        short; restore it, or start anew";

pub(super) enum Medium {
    /// With an identity, the file is found again after a rename.
    Disk {
        path: PathBuf,
        identity: Option<Identity>,
        file: Option<File>,
    },
    Memory(Arc<[u8]>),
    Pipe(Pipe),
}

/// The furthest bytes that have been read. They tell apart files that merely start alike.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Tail {
    offset: u64,
    fingerprint: Fingerprint,
}

const TAIL_BYTES: usize = 1024;

/// Shared by a file's reader, which steers it, and the decoders, which read from it.
pub(super) type SharedStored = Arc<Mutex<Stored>>;

pub(super) struct Stored {
    pub medium: Medium,
    pub offset: u64,
    /// The most that `offset` has been.
    pub furthest: u64,
    pub fingerprint: Fingerprint,
    pub tail: Tail,
    /// Whether the end of the bytes means waiting for more.
    pub may_grow: bool,
    /// Where a drain stops.
    pub limit: u64,
    /// The latest read found nothing yet.
    pub is_starved: bool,
    /// The file was followed, and its contents have been replaced.
    pub was_truncated: bool,
    /// The file was followed, and can no longer be found.
    pub is_gone: bool,
    // What the decoders have found out, kept here to outlive them.
    pub charset: Option<Charset>,
    pub is_compressed: bool,
    pub ends_mid_line: bool,
    is_verified: bool,
    progress: FileProgress,
}

impl Stored {
    pub fn new(medium: Medium, may_grow: bool, progress: FileProgress) -> Self {
        Self {
            medium,
            offset: 0,
            furthest: 0,
            fingerprint: Fingerprint::default(),
            tail: Tail::default(),
            may_grow,
            limit: u64::MAX,
            is_starved: false,
            was_truncated: false,
            is_gone: false,
            charset: None,
            is_compressed: false,
            ends_mid_line: false,
            is_verified: false,
            progress,
        }
    }

    /// Reads what is at hand. Zero is the end, and `WouldBlock` is nothing yet.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.limit.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        let mut read = self.read_at(self.offset, &mut buffer[..room]);
        // After the read, so that bytes from new contents are never taken for the old ones' sequel.
        if !self.is_pipe() && (self.may_grow || !self.is_verified) {
            self.verify()?;
        }
        if self.was_truncated || self.is_gone {
            read = Ok(0);
        } else if self.may_grow && matches!(read, Ok(0)) {
            read = Err(ErrorKind::WouldBlock.into());
        }
        self.is_starved = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let read = read?;
        if read > 0 && self.offset + read as u64 > self.furthest {
            let start = read.saturating_sub(TAIL_BYTES);
            let fingerprint = Fingerprint::of(&buffer[start..read]);
            self.tail = Tail { offset: self.offset + start as u64, fingerprint };
        }
        self.advance(read as u64);
        Ok(read)
    }

    /// Passes over up to `count` bytes, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        let count = count.min(self.size()?.saturating_sub(self.offset));
        self.advance(count);
        Ok(count)
    }

    /// Counts the first `bytes` as read.
    pub fn reach(&mut self, bytes: u64) {
        self.progress.advance(bytes.saturating_sub(self.furthest));
        self.furthest = self.furthest.max(bytes);
    }

    fn advance(&mut self, count: u64) {
        self.offset += count;
        self.reach(self.offset);
    }

    pub fn is_pipe(&self) -> bool {
        matches!(self.medium, Medium::Pipe(_))
    }

    pub fn close(&mut self) {
        if let Medium::Disk { file, .. } = &mut self.medium {
            (*file, self.is_verified) = (None, false);
        }
    }

    /// Forgets the contents that were truncated.
    pub fn start_over(&mut self) {
        let medium = std::mem::replace(&mut self.medium, Medium::Memory(Arc::default()));
        *self = Self { limit: self.limit, ..Self::new(medium, true, self.progress.clone()) };
    }

    pub fn size(&mut self) -> io::Result<u64> {
        if let Medium::Memory(contents) = &self.medium {
            return Ok(contents.len() as u64);
        }
        self.file()?.map_or(Ok(0), |file| Ok(file.metadata()?.len()))
    }

    /// Checks that the file still holds what has been read from it.
    pub fn verify(&mut self) -> io::Result<()> {
        let mut head = [0; Fingerprint::BYTES];
        let head = self.fill_at(0, &mut head)?;
        if !self.fingerprint.matches(head) || self.size()? < self.furthest {
            return self.has_changed();
        }
        (self.fingerprint, self.is_verified) = (Fingerprint::of(head), true);
        Ok(())
    }

    /// Checks the other end of what has been read.
    pub fn verify_tail(&mut self) -> io::Result<()> {
        let (Tail { offset, fingerprint }, mut bytes) = (self.tail, [0; TAIL_BYTES]);
        if fingerprint.matches(self.fill_at(offset, &mut bytes)?) {
            Ok(())
        } else {
            self.has_changed()
        }
    }

    fn has_changed(&mut self) -> io::Result<()> {
        if self.may_grow {
            self.was_truncated = !self.is_gone;
        } else if !self.is_gone {
            return Err(io::Error::other(REPLACED));
        }
        Ok(())
    }

    fn fill_at<'a>(&mut self, offset: u64, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        let mut length = 0;
        while length < buffer.len()
            && let read @ 1.. = self.read_at(offset + length as u64, &mut buffer[length..])?
        {
            length += read;
        }
        Ok(&buffer[..length])
    }

    fn read_at(&mut self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.medium {
            Medium::Pipe(pipe) => pipe.read(buffer),
            Medium::Memory(contents) => {
                contents.get(offset as usize..).unwrap_or_default().read(buffer)
            }
            Medium::Disk { .. } => {
                let Some(file) = self.file()? else { return Ok(0) };
                file.seek(SeekFrom::Start(offset))?;
                loop {
                    match file.read(buffer) {
                        Err(error) if error.kind() == ErrorKind::Interrupted => {}
                        read => return read,
                    }
                }
            }
        }
    }

    fn file(&mut self) -> io::Result<Option<&mut File>> {
        let Medium::Disk { path, identity, file } = &mut self.medium else { return Ok(None) };
        if file.is_none() && !self.is_gone {
            *file = match identity {
                Some(identity) => identity.open(path)?,
                None => Some(File::open(path)?),
            };
            self.is_gone = file.is_none();
        }
        Ok(file.as_mut())
    }
}
