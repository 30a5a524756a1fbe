//! One file as a partition: it opens the file, puts it away, and reopens it by position.

use std::path::PathBuf;
use std::sync::Arc;

use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::bookmark::Bookmark;
use super::encoding::Charset;
use super::follow::{Follower, POLL};
use super::frames::FilePosition;
use super::input::Bytes;
use super::reader::FileReader;
use super::seats::{Seat, Seats};
use super::stored::{Medium, SharedStored, Stored};

/// Decoding this much again costs no more than opening a file.
const CHEAP_BYTES: u64 = 64 * 1024;
/// Enough to get through a file's start and on to its position.
const READS_TO_OPEN: usize = 4;

pub(super) type Opener<T> =
    dyn Fn(Bytes, Option<FilePosition>) -> Result<FileReader<T>, BoxError> + Send + Sync;

/// Reads one file of a [`FileSource`](super::FileSource).
pub struct FilePartition<T> {
    file: Arc<Mutex<OpenFile<T>>>,
    seats: Arc<Seats<Mutex<OpenFile<T>>>>,
    seat: Option<Seat>,
    live_name: PathBuf,
    /// The encoding that the user named.
    charset: Option<Charset>,
    follower: Option<Follower>,
    is_draining: bool,
}

/// The part of a partition that can be put away.
pub(super) struct OpenFile<T> {
    stored: SharedStored,
    opener: Box<Opener<T>>,
    reader: Option<Box<FileReader<T>>>,
    /// Where `reader` started, or will.
    start: FilePosition,
    /// `reader` has ended on contents that were truncated.
    is_spent: bool,
}

impl<T: 'static> OpenFile<T> {
    pub fn new(stored: Stored, opener: Box<Opener<T>>, start: FilePosition) -> Self {
        Self { stored: Arc::new(Mutex::new(stored)), opener, reader: None, start, is_spent: false }
    }

    fn place(&self) -> FilePosition {
        self.reader
            .as_ref()
            .filter(|_| !self.is_spent)
            .map_or(self.start, |reader| reader.position())
    }

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        if std::mem::take(&mut self.is_spent) {
            self.reader = None;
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
    fn put_away(&mut self) {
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

impl<T: 'static> FilePartition<T> {
    pub(super) fn new(
        file: OpenFile<T>,
        seats: Arc<Seats<Mutex<OpenFile<T>>>>,
        live_name: PathBuf,
        charset: Option<Charset>,
        follower: Option<Follower>,
    ) -> Self {
        let file = Arc::new(Mutex::new(file));
        Self { file, seats, seat: None, live_name, charset, follower, is_draining: false }
    }

    fn read_open(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        let (mut file, name) = (self.file.lock(), self.live_name.display());
        let shared = file.stored.clone();
        let has_news = match &mut self.follower {
            Some(follower) => follower.has_news(&mut shared.lock(), out.now())? || self.is_draining,
            None => true,
        };
        let status = if has_news { file.read(out) } else { Ok(ReadStatus::Pending) };
        let mut stored = shared.lock();
        // The decoders may well fail at the sudden end of such a file.
        let has_stopped = matches!(status, Ok(ReadStatus::End) | Err(_));
        if has_stopped && stored.is_gone {
            tracing::warn!("{name} was removed; whatever had not been read of it is lost");
            return Ok(ReadStatus::End);
        }
        if has_stopped && stored.was_truncated {
            tracing::warn!("{name} was truncated; reading on from its start");
            stored.start_over();
            stored.charset = self.charset.clone();
            // The reader stays until the next read, to tell where its last records came from.
            (file.start, file.is_spent) = (FilePosition::default(), true);
            return Ok(ReadStatus::More);
        }
        if matches!(status, Ok(ReadStatus::Pending))
            && let Some(reader) = &mut file.reader
        {
            if self.is_draining && reader.frames.stop_waiting_for_start() {
                return Ok(ReadStatus::More);
            }
            if has_news && reader.frames.lines_without_start().is_some() {
                tracing::warn!("{name} has no header with the wanted columns yet; waiting for one");
            }
        }
        match (status?, &mut self.follower) {
            (ReadStatus::Pending, _) if self.is_draining => {
                if stored.ends_mid_line {
                    tracing::warn!("{name} ends in a half-written line, which is left unread");
                }
                Ok(ReadStatus::End)
            }
            (ReadStatus::Pending, Some(follower)) => {
                follower.ran_dry(&stored, out.now());
                Ok(ReadStatus::RetryIn(POLL))
            }
            (status, _) => Ok(status),
        }
    }
}

impl<T: 'static> Reader for FilePartition<T> {
    type Item = T;
    type Position = Bookmark;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        self.seat = self.seat.take().or_else(|| self.seats.take());
        if self.seat.is_none()
            && let Some(other) = self.seats.stand(&self.file)
        {
            other.lock().put_away();
        }
        let status = self.read_open(out);
        if self.seat.is_none() {
            self.file.lock().stored.lock().close();
        }
        status
    }

    fn position(&self) -> Bookmark {
        let file = self.file.lock();
        let place = file.place();
        Bookmark::new(&self.live_name, place, &file.stored.lock())
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        self.file.lock().reader.as_ref()?.origin(index)
    }

    fn pause(&mut self) {
        let mut file = self.file.lock();
        file.put_away();
        // A followed file may be deleted before its turn comes, and then only a descriptor saves it.
        if self.follower.is_none() {
            file.stored.lock().close();
            self.seat = None;
        }
    }

    fn drain(&mut self) -> bool {
        let file = self.file.lock();
        let mut stored = file.stored.lock();
        if let Medium::Pipe(pipe) = &mut stored.medium {
            pipe.drain();
        } else if self.follower.is_some() {
            // The next read reports the error.
            stored.limit = stored.size().unwrap_or(0);
        }
        self.is_draining = stored.is_pipe() || self.follower.is_some();
        self.is_draining
    }
}
