//! The one interface of both kinds of sink, and the plain kind behind it.

use std::path::PathBuf;

use highwater_state::plumbing::{StateReader, StateWriter};
use highwater_time::BoxError;

use crate::connector::{Sink, SinkContext};

/// The two parts in which a checkpoint keeps a sink's transactions.
#[derive(Default)]
pub struct Transactions<Part> {
    /// That of process 0.
    pub(super) first: Part,
    pub(super) others: Part,
}

pub trait Delivery<T>: Send + 'static {
    const IS_TWO_PHASE: bool;

    fn exclusive_output(&self) -> Option<String>;
    fn output_file(&self) -> Option<PathBuf>;
    /// `processes` is the number of those that run the sink.
    fn open(
        &mut self,
        saved: Transactions<Option<StateReader<'_>>>,
        processes: usize,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError>;
    /// Runs at a barrier.
    fn prepare(
        &mut self,
        state: &mut Transactions<StateWriter>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;
    /// Runs at the end of the stream, unless a last checkpoint is to commit it.
    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError>;

    #[inline]
    fn is_ready(&mut self, _: &SinkContext<'_>) -> Result<bool, BoxError> {
        Ok(true)
    }

    fn on_progress(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn flush(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn commit(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn can_roll_back(&self) -> bool {
        false
    }
}

pub struct AtLeastOnce<S>(pub S);

impl<T, S: Sink<T>> Delivery<T> for AtLeastOnce<S> {
    const IS_TWO_PHASE: bool = false;

    fn exclusive_output(&self) -> Option<String> {
        self.0.exclusive_output()
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.0.output_file()
    }

    fn open(
        &mut self,
        _: Transactions<Option<StateReader<'_>>>,
        _: usize,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.0.open(cx)
    }

    #[inline]
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.write(record, cx)
    }

    fn prepare(
        &mut self,
        _: &mut Transactions<StateWriter>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.0.flush(cx)
    }

    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.flush(cx)?;
        self.0.finish(cx)
    }

    #[inline]
    fn is_ready(&mut self, cx: &SinkContext<'_>) -> Result<bool, BoxError> {
        self.0.is_ready(cx)
    }

    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.on_progress(cx)
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.flush(cx)
    }
}
