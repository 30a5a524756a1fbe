//! A file's bytes as they are stored. Its descriptor can be closed between any two reads.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use super::encoding::Charset;
use super::identity::Fingerprint;
use super::pipe::Pipe;
use super::progress::FileProgress;
use super::sample::{Sample, TAIL_BYTES, Tail};

const REPLACED: &str = "the file has changed since it was first read: it was replaced or cut \
                        short; restore it, or start anew";

pub(super) enum Medium {
    Disk { path: PathBuf, file: Option<File> },
    Memory(Arc<[u8]>),
    Pipe(Pipe),
}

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
    /// Where the bytes end for now.
    pub limit: u64,
    /// The latest read found nothing yet.
    pub is_starved: bool,
    /// What a followed file must start with.
    expected: Option<Sample>,
    /// The path does not lead to what is expected. Reads then find nothing yet.
    pub is_gone: bool,
    // What the decoders have found out, kept here to outlive them.
    pub charset: Option<Charset>,
    pub is_compressed: bool,
    pub ends_mid_line: bool,
    is_verified: bool,
    progress: FileProgress,
}

impl Stored {
    pub fn new(medium: Medium, progress: FileProgress) -> Self {
        Self {
            medium,
            offset: 0,
            furthest: 0,
            fingerprint: Fingerprint::default(),
            tail: Tail::default(),
            may_grow: false,
            limit: u64::MAX,
            is_starved: false,
            expected: None,
            is_gone: false,
            charset: None,
            is_compressed: false,
            ends_mid_line: false,
            is_verified: false,
            progress,
        }
    }

    /// Bytes of a followed file. There are none until some are [expected](Self::expect).
    pub fn followed(path: PathBuf, progress: FileProgress) -> Self {
        let stored = Self::new(Medium::Disk { path, file: None }, progress);
        Self { may_grow: true, limit: 0, expected: Some(Sample::default()), ..stored }
    }

    /// Reads as far as `sample` goes, and only from a file that has it.
    pub fn expect(&mut self, sample: Sample) {
        (self.expected, self.limit, self.is_gone) = (Some(sample), sample.length, false);
    }

    /// Expects all that the open file holds, if it still has what was expected, and says how much.
    pub fn expect_all_of_open_file(&mut self) -> io::Result<Option<u64>> {
        let all = match (&self.medium, self.expected) {
            (Medium::Disk { file: Some(file), .. }, Some(expected)) => match Sample::of(file) {
                Err(error) if error.kind() == ErrorKind::Interrupted => None,
                all => Some(all?.0).filter(|_| expected.is_in(file).unwrap_or(false)),
            },
            _ => None,
        };
        match all {
            Some(all) => self.expect(all),
            None => self.lose(),
        }
        Ok(all.map(|all| all.length))
    }

    fn lose(&mut self) {
        self.close();
        self.is_gone = true;
    }

    /// Reads what is at hand. Zero is the end, and `WouldBlock` is nothing yet.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let room = self.limit.saturating_sub(self.offset).min(buffer.len() as u64) as usize;
        let mut read = self.read_at(self.offset, &mut buffer[..room]);
        // After the read, so that bytes from new contents are never taken for the old ones' sequel.
        if !self.is_pipe() && (self.expected.is_some() || !self.is_verified) {
            self.verify()?;
        }
        if self.is_gone || self.may_grow && matches!(read, Ok(0)) {
            read = Err(ErrorKind::WouldBlock.into());
        }
        self.is_starved = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let read = read?;
        self.note_read(self.offset, &buffer[..read]);
        self.offset += read as u64;
        Ok(read)
    }

    /// Counts these bytes, which stand at `offset`, as read.
    pub fn note_read(&mut self, offset: u64, bytes: &[u8]) {
        let end = offset + bytes.len() as u64;
        if !bytes.is_empty() && end > self.furthest {
            let last = &bytes[bytes.len().saturating_sub(TAIL_BYTES)..];
            self.tail =
                Tail { offset: end - last.len() as u64, fingerprint: Fingerprint::of(last) };
        }
        self.reach(end);
    }

    /// Another descriptor of the file, and its size.
    pub fn duplicate(&mut self) -> Option<(File, u64)> {
        Some((self.file().ok()??.try_clone().ok()?, self.size().ok()?))
    }

    /// Passes over up to `count` bytes, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        let count = count.min(self.size()?.min(self.limit).saturating_sub(self.offset));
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

    pub fn size(&mut self) -> io::Result<u64> {
        if let Medium::Memory(contents) = &self.medium {
            return Ok(contents.len() as u64);
        }
        self.file()?.map_or(Ok(0), |file| Ok(file.metadata()?.len()))
    }

    /// Checks that the file still holds what has been read from it.
    pub fn verify(&mut self) -> io::Result<()> {
        if let Some(expected) = self.expected {
            if !self.file()?.map_or(Ok(false), |file| expected.is_in(file))? {
                self.lose();
            }
            return Ok(());
        }
        let mut head = [0; Fingerprint::BYTES];
        let head = self.fill_at(0, &mut head)?;
        if !self.fingerprint.matches(head) || self.size()? < self.furthest {
            return Err(io::Error::other(REPLACED));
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
            Err(io::Error::other(REPLACED))
        }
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
        let Medium::Disk { path, file } = &mut self.medium else { return Ok(None) };
        if file.is_none() && !self.is_gone {
            match File::open(path) {
                Err(error) if error.kind() == ErrorKind::NotFound && self.expected.is_some() => {
                    self.is_gone = true;
                }
                opened => *file = Some(opened?),
            }
        }
        Ok(file.as_mut())
    }
}
