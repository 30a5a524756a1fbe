//! Gives typed rows their output timestamps on the way into any sink.

use std::collections::BTreeMap;
use std::path::PathBuf;

use highwater_core::{Sink, SinkContext, TwoPhaseSink};
use highwater_formats::{EventRow, OutputTimestamp};
use highwater_time::BoxError;

/// A sink that sets the times of each [`EventRow`], then hands it to another sink. A row on which
/// the strategy fails stops the job.
#[derive(Debug)]
pub struct Stamped<S> {
    sink: S,
    strategy: OutputTimestamp,
}

impl<S> Stamped<S> {
    /// Puts `strategy` in front of `sink`.
    pub fn new(sink: S, strategy: OutputTimestamp) -> Self {
        Self { sink, strategy }
    }
}

impl<T: EventRow, S: Sink<T>> Sink<T> for Stamped<S> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.open(cx)
    }

    fn is_ready(&mut self, cx: &SinkContext<'_>) -> Result<bool, BoxError> {
        self.sink.is_ready(cx)
    }

    fn write(&mut self, mut row: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.strategy.stamp(&mut row, cx.timestamp(), cx.now())?;
        self.sink.write(row, cx)
    }

    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.on_progress(cx)
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.flush(cx)
    }

    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.finish(cx)
    }

    fn exclusive_output(&self) -> Option<String> {
        self.sink.exclusive_output()
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.sink.output_file()
    }
}

impl<T: EventRow, S: TwoPhaseSink<T>> TwoPhaseSink<T> for Stamped<S> {
    type Transaction = S::Transaction;

    fn open(
        &mut self,
        restored: Option<S::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.sink.open(restored, cx)
    }

    fn write(&mut self, mut row: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.strategy.stamp(&mut row, cx.timestamp(), cx.now())?;
        self.sink.write(row, cx)
    }

    fn prepare(&mut self, cx: &SinkContext<'_>) -> Result<S::Transaction, BoxError> {
        self.sink.prepare(cx)
    }

    fn commit(
        &mut self,
        transaction: S::Transaction,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.sink.commit(transaction, cx)
    }

    fn commit_departed(
        &mut self,
        transactions: &mut BTreeMap<usize, S::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.sink.commit_departed(transactions, cx)
    }

    fn can_roll_back(&self) -> bool {
        self.sink.can_roll_back()
    }

    fn exclusive_output(&self) -> Option<String> {
        self.sink.exclusive_output()
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.sink.output_file()
    }
}
