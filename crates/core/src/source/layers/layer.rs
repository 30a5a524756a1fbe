//! Stacks steps such as decoding on a source's readers.

use std::task::Waker;

use highwater_state::plumbing::StateWriter;
use highwater_time::BoxError;

use crate::connector::{Origin, ReadStatus, SourceOutput};
use crate::source::feed::{BaseFeed, BaseReader, Feed, FeedReader, PartitionId};
use crate::source::saved::SavedReader;

/// A step that a source's records go through in their partition, before they move its watermark.
pub(crate) trait Layer<A, B>: Send + 'static {
    /// Reads from `inner`, and notes in `failed` the records that it then takes out.
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<A>,
        out: &mut SourceOutput<'_, B>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError>;

    fn save(&self, _: &mut StateWriter) -> Result<(), BoxError> {
        Ok(())
    }

    /// Takes from the front of the bytes what `save` wrote.
    fn restore(&mut self, _: &mut &[u8], _discarded: &[String]) -> Result<(), BoxError> {
        Ok(())
    }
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
    fn open(
        &mut self,
        id: &PartitionId,
        mut saved: Option<&mut SavedReader>,
        waker: &Waker,
    ) -> Result<Box<dyn FeedReader<B>>, BoxError> {
        let (inner, mut layer) =
            (self.inner.open(id, saved.as_deref_mut(), waker)?, (self.make)(id));
        if let Some(saved) = saved.filter(|saved| !saved.layers.is_empty()) {
            let mut rest = &saved.layers[..];
            layer.restore(&mut rest, self.inner.base().discarded_fields())?;
            saved.layers = rest.to_vec().into();
        }
        Ok(Box::new(LayeredReader { inner, layer, removed: Vec::new() }))
    }

    fn base(&mut self) -> &mut dyn BaseFeed {
        self.inner.base()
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
            out.read_batch.reject_removed(failed.into_iter().map(locate).collect());
        }
        Ok(status)
    }

    fn origin(&self, index: usize) -> Origin {
        let skip = |index: usize, &gone: &usize| index + usize::from(gone <= index);
        self.inner.origin(self.removed.iter().fold(index, skip))
    }

    fn save(&self) -> Result<SavedReader, BoxError> {
        let (mut saved, mut state) = (self.inner.save()?, StateWriter::default());
        self.layer.save(&mut state)?;
        saved.layers.extend(state.bytes);
        Ok(saved)
    }

    fn base(&mut self) -> &mut dyn BaseReader {
        self.inner.base()
    }
}
