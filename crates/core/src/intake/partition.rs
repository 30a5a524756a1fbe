//! One partition's reader and time.

use std::task::Waker;

use highwater_time::BoxError;

use super::assignment::SharedFeed;
use super::feed::{FeedReader, PartitionId};
use super::timekeeper::Timekeeper;
use crate::connector::{ReadStatus, SourceOutput};
use crate::error::Located;

pub(super) struct Partition<T> {
    pub id: PartitionId,
    pub time: Timekeeper<T>,
    /// A tick came while records might be waiting. It runs after they have been read.
    pub owes_tick: bool,
    reader: Option<Box<dyn FeedReader<T>>>,
    waker: Waker,
    is_draining: bool,
}

impl<T> Partition<T> {
    pub fn new(id: PartitionId, time: Timekeeper<T>, waker: Waker) -> Self {
        Self { id, time, owes_tick: false, reader: None, waker, is_draining: false }
    }

    pub fn read(
        &mut self,
        feed: &SharedFeed<T>,
        draining: bool,
        out: &mut SourceOutput<'_, T>,
    ) -> Result<ReadStatus, BoxError> {
        let reader = match &mut self.reader {
            Some(reader) => reader,
            unopened => unopened.insert(feed.lock().open(&self.id, &self.waker)?),
        };
        if draining && !std::mem::replace(&mut self.is_draining, true) && !reader.base().drain() {
            return Ok(ReadStatus::End);
        }
        reader.read(out)
    }

    /// Adds the partition's name to an error, unless it has it already.
    pub fn blame(&self, cause: BoxError) -> BoxError {
        if cause.to_string().starts_with(&*self.id.name) {
            return cause;
        }
        Box::new(Located { place: self.id.name.to_string(), cause, advice: "" })
    }
}
