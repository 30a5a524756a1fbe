//! A source and its readers, with all types but the record's erased.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::BoxError;

use crate::connector::{Discovery, OpenContext, Origin, ReadStatus, Reader, Source, SourceOutput};

/// A partition, numbered in the order of discovery.
#[derive(Clone)]
pub(crate) struct PartitionId {
    pub number: usize,
    pub name: Arc<str>,
}

pub(crate) trait Feed<T>: Send {
    /// The partitions not seen before, and when to look again.
    fn discover(&mut self) -> Result<(Vec<PartitionId>, Option<Duration>), BoxError>;

    fn open(&mut self, id: &PartitionId, waker: &Waker)
    -> Result<Box<dyn FeedReader<T>>, BoxError>;
}

pub(crate) trait FeedReader<T>: Send {
    /// Reads into an empty output.
    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError>;

    /// Where a record of the latest read came from.
    fn origin(&self, index: usize) -> Origin;

    /// The source's own reader, beneath whatever decodes and stamps its records.
    fn base(&mut self) -> &mut dyn BaseReader;
}

/// The part of a [`Reader`] that has nothing to do with its records.
pub(crate) trait BaseReader {
    fn pause(&mut self);
    fn drain(&mut self) -> bool;
}

pub(crate) struct SourceFeed<S: Source> {
    source: S,
    partitions: Vec<S::Partition>,
    known: HashSet<S::Partition>,
}

impl<S: Source> SourceFeed<S> {
    pub fn new(source: S) -> Self {
        Self { source, partitions: Vec::new(), known: HashSet::new() }
    }
}

impl<S: Source> Feed<S::Item> for SourceFeed<S> {
    fn discover(&mut self) -> Result<(Vec<PartitionId>, Option<Duration>), BoxError> {
        let mut found = Vec::new();
        let mut cx = Discovery { found: &mut found, again_in: None };
        self.source.discover(&mut cx)?;
        let again_in = cx.again_in;
        found.retain(|partition| self.known.insert(partition.clone()));
        let ids = found.iter().zip(self.partitions.len()..).map(|(partition, number)| {
            PartitionId { number, name: self.source.partition_name(partition).into() }
        });
        let ids = ids.collect();
        self.partitions.extend(found);
        Ok((ids, again_in))
    }

    fn open(
        &mut self,
        id: &PartitionId,
        waker: &Waker,
    ) -> Result<Box<dyn FeedReader<S::Item>>, BoxError> {
        let reader = self.source.open(&self.partitions[id.number], None, &OpenContext { waker })?;
        Ok(Box::new(SourceReader { reader, before: 0, total: 0 }))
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
        self.total += out.harvest.records.len() as u64;
        Ok(status)
    }

    fn origin(&self, index: usize) -> Origin {
        let counted = || Origin::new(format!("record {}", self.before + index as u64 + 1), []);
        self.reader.origin(index).unwrap_or_else(counted)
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
}

/// A step that a source's records go through in their partition, before they move its watermark.
pub(crate) trait Layer<A, B>: Send + 'static {
    /// Reads from `inner`, and notes in `failed` the records that it then takes out.
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<A>,
        out: &mut SourceOutput<'_, B>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError>;
}

/// A feed whose every reader has a layer of its own, made by `make`.
pub(crate) struct Layered<A, M> {
    pub inner: Box<dyn Feed<A>>,
    pub make: M,
}

impl<A: 'static, B, L, M> Feed<B> for Layered<A, M>
where
    L: Layer<A, B>,
    M: FnMut(&PartitionId) -> L + Send,
{
    fn discover(&mut self) -> Result<(Vec<PartitionId>, Option<Duration>), BoxError> {
        self.inner.discover()
    }

    fn open(
        &mut self,
        id: &PartitionId,
        waker: &Waker,
    ) -> Result<Box<dyn FeedReader<B>>, BoxError> {
        let inner = self.inner.open(id, waker)?;
        Ok(Box::new(LayeredReader { inner, layer: (self.make)(id), removed: Vec::new() }))
    }
}

struct LayeredReader<A, L> {
    inner: Box<dyn FeedReader<A>>,
    layer: L,
    /// The records of the inner reader's latest read that the layer took out.
    removed: Vec<usize>,
}

impl<A, B, L: Layer<A, B>> FeedReader<B> for LayeredReader<A, L> {
    fn read(&mut self, out: &mut SourceOutput<'_, B>) -> Result<ReadStatus, BoxError> {
        let mut failed = Vec::new();
        let status = self.layer.read(&mut *self.inner, out, &mut failed)?;
        self.removed = failed.iter().map(|&(index, _)| index).collect();
        if !failed.is_empty() {
            let locate = |(index, cause)| (index, self.inner.origin(index), cause);
            out.harvest.reject_removed(failed.into_iter().map(locate).collect());
        }
        Ok(status)
    }

    fn origin(&self, index: usize) -> Origin {
        let skip = |index: usize, &gone: &usize| index + usize::from(gone <= index);
        self.inner.origin(self.removed.iter().fold(index, skip))
    }

    fn base(&mut self) -> &mut dyn BaseReader {
        self.inner.base()
    }
}
