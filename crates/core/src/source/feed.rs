//! A source and its readers, with all types but the record's erased.

use std::collections::HashMap;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use hashbrown::hash_table::{Entry, HashTable};
use highwater_state::plumbing::{StateWriter, take};
use highwater_time::BoxError;
use serde_bytes::ByteBuf;

use super::saved::SavedReader;
use crate::Data;
use crate::connector::{
    Discovery, Helpers, OpenContext, Origin, ReadStatus, Reader, Source, SourceOutput,
};
use crate::error::located;

/// A partition, numbered in the order of discovery.
#[derive(Clone)]
pub(crate) struct PartitionId {
    pub number: usize,
    pub name: Arc<str>,
}

impl PartitionId {
    /// Adds the partition's name to an error, unless it has it already.
    pub fn blame(&self, cause: BoxError) -> BoxError {
        located(&self.name, cause)
    }
}

/// The outcome of one discovery.
pub(crate) struct Found<P> {
    pub partitions: Vec<P>,
    pub again_in: Option<Duration>,
    pub is_complete: bool,
}

pub(crate) trait Feed<T>: Send {
    /// Each layer takes its state from the front of `saved.layers`.
    fn open(
        &mut self,
        id: &PartitionId,
        saved: Option<&mut SavedReader>,
        waker: &Waker,
    ) -> Result<Box<dyn FeedReader<T>>, BoxError>;

    /// The source itself, beneath whatever decodes and stamps its records.
    fn base(&mut self) -> &mut dyn BaseFeed;
}

/// The part of a [`Source`] that has nothing to do with its records. Partitions go by number.
pub(crate) trait BaseFeed {
    /// The partitions not seen before, led by those with the `saved` keys. Unless it has the
    /// first of the `turns`, the source looks only to keep its own books, and just those are returned.
    fn discover(
        &mut self,
        saved: Option<&[&[u8]]>,
        turns: (usize, usize),
        is_draining: bool,
    ) -> Result<Found<PartitionId>, BoxError>;
    /// Numbers partitions that another process has found.
    fn adopt(&mut self, keys: &[ByteBuf]) -> Result<Vec<PartitionId>, BoxError>;
    fn key(&self, number: usize) -> Result<ByteBuf, BoxError>;
    /// The fields that saved keys, positions and layers may lose.
    fn discarded_fields(&mut self) -> &mut Vec<String>;
    fn set_helpers(&mut self, helpers: Option<Arc<Helpers>>);
    fn name(&self, number: usize) -> Arc<str>;
    /// Drops a partition, if the source has no more use for it, and says whether it did.
    fn forget(&mut self, number: usize) -> bool;
    fn reopens(&mut self, number: usize, position: &[u8]) -> Result<bool, BoxError>;
    fn checkpointed(&mut self, number: usize, position: &[u8]) -> Result<(), BoxError>;
    fn already_ended(&mut self, number: usize, position: &[u8]) -> Result<(), BoxError>;
    fn will_resume(&mut self, number: usize, position: &[u8]) -> Result<(), BoxError>;
}

pub(crate) trait FeedReader<T>: Send {
    /// Reads into an empty output.
    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError>;

    /// Where a record of the latest read came from.
    fn origin(&self, index: usize) -> Origin;

    fn save(&self) -> Result<SavedReader, BoxError>;

    /// The source's own reader, beneath whatever decodes and stamps its records.
    fn base(&mut self) -> &mut dyn BaseReader;
}

/// The part of a [`Reader`] that has nothing to do with its records.
pub(crate) trait BaseReader {
    fn pause(&mut self);
    fn drain(&mut self) -> bool;
    fn stop(&mut self) -> bool;
}

pub(crate) struct SourceFeed<S: Source> {
    source: S,
    partitions: HashMap<usize, S::Partition>,
    /// How many have been numbered.
    count: usize,
    /// The numbers of `partitions`, by the hash of each partition.
    known: HashTable<usize>,
    discarded: Vec<String>,
    helpers: Option<Arc<Helpers>>,
}

impl<S: Source> SourceFeed<S> {
    pub fn new(source: S) -> Self {
        Self {
            source,
            partitions: HashMap::new(),
            count: 0,
            known: HashTable::new(),
            discarded: Vec::new(),
            helpers: None,
        }
    }

    fn number(&mut self, found: Vec<S::Partition>) -> Vec<PartitionId> {
        let (first, Self { partitions, known, count, .. }) = (self.count, &mut *self);
        partitions.reserve(found.len().saturating_sub(partitions.len()));
        for partition in found {
            let hash = |partition| partitions.hasher().hash_one(partition);
            let is_same = |number: &usize| partitions[number] == partition;
            if let Entry::Vacant(place) =
                known.entry(hash(&partition), is_same, |it| hash(&partitions[it]))
            {
                place.insert(*count);
                partitions.insert(*count, partition);
                *count += 1;
            }
        }
        (first..self.count).map(|number| PartitionId { number, name: self.name(number) }).collect()
    }
}

fn encoded<V: Data>(value: &V) -> Result<ByteBuf, BoxError> {
    let mut writer = StateWriter::default();
    writer.put::<V>(value).map(|()| writer.bytes.into())
}

impl<S: Source> BaseFeed for SourceFeed<S> {
    fn discover(
        &mut self,
        saved: Option<&[&[u8]]>,
        (turn, turns): (usize, usize),
        is_draining: bool,
    ) -> Result<Found<PartitionId>, BoxError> {
        let (is_restored, saved) = (saved.is_some(), saved.unwrap_or_default());
        let mut found = saved
            .iter()
            .map(|&(mut key)| take(&mut key, &self.discarded))
            .collect::<Result<Vec<_>, _>>()?;
        let mut cx = Discovery {
            found: &mut found,
            saved: saved.len(),
            is_restored,
            is_shared: turns > 1,
            is_draining,
            again_in: None,
            is_complete: true,
        };
        self.source.discover(&mut cx)?;
        let Discovery { again_in, is_complete, .. } = cx;
        found.truncate(if turn == 0 { usize::MAX } else { saved.len() });
        Ok(Found { partitions: self.number(found), again_in, is_complete })
    }

    fn adopt(&mut self, keys: &[ByteBuf]) -> Result<Vec<PartitionId>, BoxError> {
        let found = keys.iter().map(|key| take(&mut &key[..], &[])).collect::<Result<_, _>>()?;
        Ok(self.number(found))
    }

    fn key(&self, number: usize) -> Result<ByteBuf, BoxError> {
        encoded(&self.partitions[&number])
    }

    fn name(&self, number: usize) -> Arc<str> {
        self.source.partition_name(&self.partitions[&number]).into()
    }

    fn forget(&mut self, number: usize) -> bool {
        self.source.forgets(&self.partitions[&number])
            && self.partitions.remove(&number).is_some_and(|partition| {
                let hash = self.partitions.hasher().hash_one(partition);
                self.known.find_entry(hash, |it| *it == number).map(|it| it.remove()).is_ok()
            })
    }

    fn reopens(&mut self, number: usize, mut position: &[u8]) -> Result<bool, BoxError> {
        self.source.reopens(&self.partitions[&number], take(&mut position, &self.discarded)?)
    }

    fn discarded_fields(&mut self) -> &mut Vec<String> {
        &mut self.discarded
    }

    fn set_helpers(&mut self, helpers: Option<Arc<Helpers>>) {
        self.helpers = helpers;
    }

    fn checkpointed(&mut self, number: usize, mut position: &[u8]) -> Result<(), BoxError> {
        let Some(partition) = self.partitions.get(&number) else { return Ok(()) };
        self.source.checkpointed(partition, take(&mut position, &self.discarded)?)
    }

    fn already_ended(&mut self, number: usize, mut position: &[u8]) -> Result<(), BoxError> {
        self.source.already_ended(&self.partitions[&number], take(&mut position, &self.discarded)?)
    }

    fn will_resume(&mut self, number: usize, mut position: &[u8]) -> Result<(), BoxError> {
        self.source.will_resume(&self.partitions[&number], take(&mut position, &self.discarded)?)
    }
}

impl<S: Source> Feed<S::Item> for SourceFeed<S> {
    fn open(
        &mut self,
        id: &PartitionId,
        saved: Option<&mut SavedReader>,
        waker: &Waker,
    ) -> Result<Box<dyn FeedReader<S::Item>>, BoxError> {
        let resume =
            saved.map(|saved| take(&mut &saved.position[..], &self.discarded)).transpose()?;
        let cx = OpenContext { waker, helpers: self.helpers.as_ref() };
        let reader = self.source.open(&self.partitions[&id.number], resume, &cx)?;
        Ok(Box::new(SourceReader { reader, before: 0, total: 0 }))
    }

    fn base(&mut self) -> &mut dyn BaseFeed {
        self
    }
}

struct SourceReader<R> {
    reader: R,
    /// Records pushed before the latest read, and up to its end.
    before: u64,
    total: u64,
}

impl<R: Reader> FeedReader<R::Item> for SourceReader<R> {
    fn read(&mut self, out: &mut SourceOutput<'_, R::Item>) -> Result<ReadStatus, BoxError> {
        let status = self.reader.read(out)?;
        self.before = self.total;
        self.total += out.read_batch.records.len() as u64;
        Ok(status)
    }

    fn origin(&self, index: usize) -> Origin {
        let counted = || Origin::new(format!("record {}", self.before + index as u64 + 1), []);
        self.reader.origin(index).unwrap_or_else(counted)
    }

    fn save(&self) -> Result<SavedReader, BoxError> {
        Ok(SavedReader { position: encoded(&self.reader.position())?, layers: ByteBuf::new() })
    }

    fn base(&mut self) -> &mut dyn BaseReader {
        self
    }
}

impl<R: Reader> BaseReader for SourceReader<R> {
    fn pause(&mut self) {
        self.reader.pause();
    }

    fn drain(&mut self) -> bool {
        self.reader.drain()
    }

    fn stop(&mut self) -> bool {
        self.reader.stop()
    }
}
