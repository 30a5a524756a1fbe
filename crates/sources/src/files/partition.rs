//! One file as a partition: it opens the file, puts it away, and reopens it by position.

use std::path::PathBuf;
use std::sync::Arc;

use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::bookmark::Bookmark;
use super::follow::Follower;
use super::open_file::OpenFile;
use super::seats::{Seat, Seats};
use super::stored::Medium;

/// Reads one file of a [`FileSource`](super::FileSource).
pub struct FilePartition<T> {
    file: Arc<Mutex<OpenFile<T>>>,
    seats: Arc<Seats<Mutex<OpenFile<T>>>>,
    seat: Option<Seat>,
    live_name: PathBuf,
    follower: Option<Box<Follower>>,
    is_draining: bool,
}

impl<T: Send + 'static> FilePartition<T> {
    pub(super) fn new(
        file: OpenFile<T>,
        seats: Arc<Seats<Mutex<OpenFile<T>>>>,
        live_name: PathBuf,
        follower: Option<Follower>,
    ) -> Self {
        let file = Arc::new(Mutex::new(file));
        Self {
            file,
            seats,
            seat: None,
            live_name,
            follower: follower.map(Box::new),
            is_draining: false,
        }
    }

    fn read_open(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        let (mut file, name) = (self.file.lock(), self.live_name.display());
        let before = file.stored.lock().furthest;
        let status = match &mut self.follower {
            Some(follower) => follower.read(&mut file, out)?,
            None => file.read(out)?,
        };
        if status != ReadStatus::Pending {
            return Ok(status);
        }
        if self.is_draining {
            if file.stop_waiting_for_start() {
                return Ok(ReadStatus::More);
            } else if file.stored.lock().ends_mid_line {
                tracing::warn!(
                    "the job was drained before the last line of {name} was whole, so that line is left unread"
                );
            }
            return Ok(ReadStatus::End);
        }
        if file.stored.lock().furthest > before && file.lacks_header() {
            tracing::warn!("{name} has no header with the wanted columns yet; waiting for one");
        }
        Ok(status)
    }
}

impl<T: Send + 'static> Reader for FilePartition<T> {
    type Item = T;
    type Position = Bookmark;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        self.seat = self.seat.take().or_else(|| self.seats.take());
        if self.seat.is_none()
            && let Some(other) = self.seats.stand(&self.file)
        {
            other.lock().put_away();
        }
        let (room, status) = (out.room(), self.read_open(out));
        if self.follower.as_ref().is_some_and(|it| it.is_retired) && out.room() == room {
            self.file.lock().close();
            self.seat = None;
        }
        if self.seat.is_none() {
            self.file.lock().stored.lock().close();
        }
        status
    }

    fn position(&self) -> Bookmark {
        let file = self.file.lock();
        let place = file.place();
        let bookmark = Bookmark::new(&self.live_name, place, &file.stored.lock());
        match &self.follower {
            Some(follower) => bookmark.in_log(&follower.latest(), follower.done),
            None => bookmark,
        }
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        self.file.lock().origin(index)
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
        }
        self.follower.iter_mut().for_each(|follower| follower.drain());
        self.is_draining = stored.is_pipe() || self.follower.is_some();
        self.is_draining
    }
}
