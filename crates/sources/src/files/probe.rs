//! Compares a file with samples, also inside an archive.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::compression::{Unpacked, is_packed};
use super::identity::{Fingerprint, Key, Stamp};
use super::names::has_archive_name;
use super::sample::{Sample, TAIL_BYTES, Tail};
use super::stored::{Medium, Stored};

/// Of the kinds of archive, in bytes.
const LONGEST_SIGNATURE: usize = 10;

/// How a file's bytes are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    Stored,
    Unpacked,
}

/// A file that is open to be compared.
pub(super) struct Probe {
    file: File,
    path: PathBuf,
    pub key: Key,
    pub stored: Sample,
    head: Vec<u8>,
    /// Of an archive that can be unpacked.
    unpacked_head: Option<Vec<u8>>,
    unpacked: Option<Sample>,
}

impl Probe {
    /// Fails with `NotFound` unless `path` still leads to the file that was listed.
    pub fn open(path: &Path, listed: &Stamp) -> io::Result<Self> {
        let file = File::open(path)?;
        if Stamp::of(path, &file.metadata()?).key != listed.key {
            return Err(ErrorKind::NotFound.into());
        }
        let (stored, head) = Sample::of(&file)?;
        let mut probe = Self {
            file,
            path: path.into(),
            key: listed.key,
            stored,
            head,
            unpacked_head: None,
            unpacked: None,
        };
        if is_packed(&probe.head) {
            let mut head = Vec::new();
            let read = probe.unpack()?.take(Fingerprint::BYTES as u64).read_to_end(&mut head);
            // It may still be being written.
            let is_readable = read.err().is_none_or(|it| it.kind() == ErrorKind::UnexpectedEof);
            probe.unpacked_head = is_readable.then_some(head);
        }
        Ok(probe)
    }

    pub fn views(&self) -> &'static [View] {
        if self.unpacked_head.is_some() { &[View::Stored, View::Unpacked] } else { &[View::Stored] }
    }

    pub fn head(&self, view: View) -> &[u8] {
        self.unpacked_head.as_ref().filter(|_| view == View::Unpacked).unwrap_or(&self.head)
    }

    /// Whether it is too short to be told from any other file.
    pub fn is_blank(&self) -> bool {
        let may_be_archive = self.head == [0x1F] || has_archive_name(&self.path);
        may_be_archive && self.head.len() < LONGEST_SIGNATURE && !self.head.contains(&b'\n')
            || self.views().iter().any(|&view| self.head(view).is_empty())
    }

    pub fn sample(&mut self, view: View) -> io::Result<Sample> {
        if view == View::Stored {
            return Ok(self.stored);
        }
        if let Some(sample) = self.unpacked {
            return Ok(sample);
        }
        let (mut bytes, mut chunk) = (self.unpack()?, vec![0; 64 * 1024]);
        let (mut tail, mut length) = (Vec::new(), 0);
        // Damage is for the file's reader to report.
        while let Ok(read @ 1..) = bytes.read(&mut chunk) {
            tail.extend(&chunk[read.saturating_sub(TAIL_BYTES)..read]);
            tail.drain(..tail.len().saturating_sub(TAIL_BYTES));
            length += read as u64;
        }
        Ok(*self.unpacked.insert(Sample::new(self.head(view), &tail, length)))
    }

    /// Whether it starts with the bytes of `sample`.
    pub fn holds(&self, view: View, sample: &Sample) -> io::Result<bool> {
        let Tail { offset, fingerprint } = sample.tail;
        let starts_alike = sample.head.matches(self.head(view));
        if !starts_alike || sample.length <= sample.head.length() {
            return Ok(starts_alike);
        }
        if view == View::Stored {
            return Ok(sample.length <= self.stored.length && sample.is_in(&self.file)?);
        }
        let (mut bytes, mut tail) = (self.unpack()?, Vec::new());
        let read = io::copy(&mut (&mut bytes).take(offset), &mut io::sink())
            .and_then(|_| bytes.take(fingerprint.length()).read_to_end(&mut tail));
        Ok(read.is_ok() && fingerprint.matches(&tail))
    }

    fn unpack(&self) -> io::Result<Unpacked> {
        let medium = Medium::Disk { path: self.path.clone(), file: Some(self.file.try_clone()?) };
        let mut stored = Stored::new(medium, Default::default());
        stored.limit = self.stored.length;
        Ok(Unpacked::new(Arc::new(stored.into())))
    }
}
