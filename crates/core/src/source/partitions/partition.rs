//! One partition's reader and time.

use std::task::Waker;

use highwater_state::plumbing::prefetch_whole;
use highwater_time::{BoxError, Progress, Timestamp};

use super::assignment::SharedFeed;
use crate::connector::{Origin, ReadBatch, ReadStatus, SourceOutput};
use crate::source::feed::{FeedReader, PartitionId};
use crate::source::saved::SavedReader;
use crate::source::time::moment::Moment;
use crate::source::time::partition_watermark::PartitionWatermark;

/// A slot is emptied when its partition ends, and then used again.
pub(crate) type Partitions<T> = Vec<Option<Box<Partition<T>>>>;

/// Where a partition's reader stands.
#[derive(Clone)]
pub(crate) struct Place {
    pub number: usize,
    pub reader: Option<SavedReader>,
    /// Whether a reader of this run gave the position, and the source has yet to hear of it.
    pub is_news: bool,
}

pub(crate) struct Partition<T> {
    pub id: PartitionId,
    pub time: PartitionWatermark<T>,
    /// A tick came while records might be waiting. It runs after they have been read.
    pub owes_tick: bool,
    pub last_read_size: usize,
    pub is_paused: bool,
    reader: Option<Box<dyn FeedReader<T>>>,
    /// Where to open it, until then.
    resume: Option<Box<SavedReader>>,
    waker: Waker,
    is_draining: bool,
    /// Whether the last read left nothing at hand.
    is_dry: bool,
    /// Whether the reader also said that more may never come.
    is_caught_up: bool,
    records: usize,
}

impl<T: 'static> Partition<T> {
    pub fn new(
        id: PartitionId,
        time: PartitionWatermark<T>,
        resume: Option<SavedReader>,
        waker: Waker,
    ) -> Self {
        let has_spoken = time.verdict().floor > Timestamp::MIN;
        Self {
            id,
            time,
            owes_tick: false,
            last_read_size: 0,
            is_paused: false,
            reader: None,
            waker,
            is_draining: false,
            is_dry: false,
            is_caught_up: false,
            records: usize::from(has_spoken),
            resume: resume.map(Box::new),
        }
    }

    pub fn read(
        &mut self,
        feed: &SharedFeed<T>,
        (draining, asks_first): (bool, bool),
        out: &mut SourceOutput<'_, T>,
    ) -> Result<ReadStatus, BoxError> {
        let asks_first = asks_first && self.reader.is_none();
        let reader = match &mut self.reader {
            Some(reader) => reader,
            unopened => unopened.insert(feed.lock().open(
                &self.id,
                self.resume.take().as_deref_mut(),
                &self.waker,
            )?),
        };
        if draining && !std::mem::replace(&mut self.is_draining, true) && !reader.base().drain() {
            return Ok(ReadStatus::End);
        }
        if asks_first && !reader.base().stop() {
            return Ok(ReadStatus::More);
        }
        self.is_paused = false;
        let status = reader.read(out)?;
        self.is_dry = status != ReadStatus::More;
        self.is_caught_up = std::mem::take(&mut out.read_batch.is_caught_up) && self.is_dry;
        self.records = self
            .records
            .saturating_add(out.read_batch.records.len() + out.read_batch.rejected.len());
        Ok(status)
    }

    /// Starts loading what it points to.
    pub fn prefetch_parts(&self) {
        self.reader.as_deref().into_iter().for_each(prefetch_whole);
        self.time.prefetch_parts();
    }

    /// Whether it must be read before the job stops.
    pub fn stop(&mut self, if_unopened: bool) -> bool {
        self.reader.as_mut().map_or(if_unopened, |reader| reader.base().stop())
    }

    /// Tells snapshots of a read that has been observed.
    pub fn report(&mut self, read_batch: &mut ReadBatch<T>, read: ReadStatus, at: Moment) {
        let (outage, reader) = (read_batch.outage.take(), self.reader.as_ref());
        let place = |index| reader.map(|reader| reader.origin(index).position).unwrap_or_default();
        self.last_read_size = read_batch.records.len();
        self.time.report(&read_batch.records, at, place, |status| {
            (status.is_dry, status.is_paused) = (read != ReadStatus::More, false);
            (status.backlog, status.outage) = (read_batch.backlog.map(|it| it.records), outage);
            status.unreadable += read_batch.rejected.len() as u64;
            if read == ReadStatus::End {
                status.set_progress(Progress::ENDED, at.elapsed);
            }
        });
    }

    pub fn place(&self) -> Result<Place, BoxError> {
        let reader = self.reader.as_ref().map(|reader| reader.save()).transpose()?;
        let is_news = reader.is_some();
        Ok(Place {
            number: self.id.number,
            reader: reader.or_else(|| self.resume.as_deref().cloned()),
            is_news,
        })
    }

    /// Where a record of the latest read came from.
    pub fn origin(&self, index: usize) -> Origin {
        self.reader.as_ref().map_or_else(|| Origin::new("", []), |reader| reader.origin(index))
    }

    /// The most to read under alignment: little, until it is known how far ahead the partition is.
    pub fn aligned_read_size(&self) -> usize {
        if self.time.verdict().floor == Timestamp::MIN { self.records.max(1) } else { usize::MAX }
    }

    /// Where the partition holds its alignment group. One that has never spoken does not, nor
    /// one that has caught up.
    pub fn holds_group_at(&self) -> Option<Timestamp> {
        let verdict = self.time.verdict();
        let is_silent = verdict.floor == Timestamp::MIN && self.is_dry && self.records == 0;
        (!verdict.idle && !is_silent && !self.is_caught_up).then_some(verdict.floor)
    }

    pub fn pause(&mut self, at: Moment) {
        if !std::mem::replace(&mut self.is_paused, true)
            && let Some(reader) = &mut self.reader
        {
            reader.base().pause();
        }
        self.time.set_waiting(false, at);
        self.time.report_pause();
    }

    pub fn blame(&self, cause: BoxError) -> BoxError {
        self.id.blame(cause)
    }
}
