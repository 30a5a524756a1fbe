//! A file's reader and buffers, which can be put away and made again by position.

use std::sync::Arc;

use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::encoding::Charset;
use super::frames::FilePosition;
use super::input::Bytes;
use super::reader::FileReader;
use super::stored::{SharedStored, Stored};

/// Decoding this much again costs no more than opening a file.
const CHEAP_BYTES: u64 = 64 * 1024;
/// Enough to get through a file's start and on to its position.
const READS_TO_OPEN: usize = 4;

pub(super) type Opener<T> =
    dyn Fn(Bytes, Option<FilePosition>) -> Result<FileReader<T>, BoxError> + Send + Sync;

/// The part of a partition that can be put away.
pub(super) struct OpenFile<T> {
    pub stored: SharedStored,
    opener: Box<Opener<T>>,
    reader: Option<Box<FileReader<T>>>,
    /// Where `reader` started, or will.
    start: FilePosition,
    /// `reader` has ended, and stays only to tell where its last records came from.
    pub is_spent: bool,
}

impl<T: Send + 'static> OpenFile<T> {
    pub fn new(stored: Stored, opener: Box<Opener<T>>, start: FilePosition) -> Self {
        Self { stored: Arc::new(Mutex::new(stored)), opener, reader: None, start, is_spent: false }
    }

    pub fn place(&self) -> FilePosition {
        self.reader.as_ref().map_or(self.start, |reader| reader.position())
    }

    /// Lets go of the buffers and the descriptor.
    pub fn close(&mut self) {
        (self.start, self.reader, self.is_spent) = (self.place(), None, false);
        self.stored.lock().close();
    }

    pub fn has_remainder(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.frames.has_remainder())
    }

    /// Whether the records of the first `length` bytes are known to have been read.
    pub fn has_passed(&self, length: u64) -> bool {
        self.place().offset >= length
    }

    /// Whether lines are held back because no header has been found among them.
    pub fn lacks_header(&self) -> bool {
        self.reader.as_ref().is_some_and(|reader| reader.frames.lines_without_start().is_some())
    }

    pub fn origin(&self, index: usize) -> Option<Origin> {
        self.reader.as_ref()?.origin(index)
    }

    pub fn stop_waiting_for_start(&mut self) -> bool {
        self.reader.as_mut().is_some_and(|reader| reader.frames.stop_waiting_for_start())
    }

    pub fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        if std::mem::take(&mut self.is_spent) {
            (self.start, self.reader) = (self.place(), None);
        }
        let reader = match &mut self.reader {
            Some(reader) => reader,
            closed => {
                let bytes = Bytes::new(self.stored.clone());
                closed.insert(Box::new((self.opener)(bytes, Some(self.start))?))
            }
        };
        let room = out.room();
        for _ in 0..READS_TO_OPEN {
            self.stored.lock().is_starved = false;
            let status = reader.read(out)?;
            if status == ReadStatus::End || out.room() < room {
                return Ok(status);
            }
            if self.stored.lock().is_starved {
                return Ok(ReadStatus::Pending);
            }
        }
        Ok(ReadStatus::More)
    }

    /// Frees the buffers, unless that would make reading go round in circles or take quadratic time.
    pub fn put_away(&mut self) {
        let (place, stored) = (self.place(), self.stored.lock());
        let can_seek =
            !stored.is_compressed && stored.charset.as_ref().is_none_or(Charset::is_utf8);
        // What cannot seek is decoded again from its start. Doing so only once the position has
        // doubled costs at most twice the file.
        let is_cheap =
            can_seek || place.offset <= CHEAP_BYTES || place.offset / 2 >= self.start.offset;
        let has_moved = place.offset > self.start.offset || stored.is_starved;
        if is_cheap && has_moved && !stored.is_pipe() {
            (self.start, self.reader) = (place, None);
        }
    }
}
