//! The two kinds of sink, behind one interface.

use highwater_time::BoxError;

use crate::connector::{Sink, SinkContext, TwoPhaseSink};
use crate::saved::{StateReader, StateWriter};

pub trait Delivery<T>: Send + 'static {
    const IS_TWO_PHASE: bool;

    fn open(
        &mut self,
        saved: Option<&StateReader<'_>>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError>;
    /// Runs at a barrier.
    fn prepare(&mut self, state: &mut StateWriter) -> Result<(), BoxError>;
    /// Runs at the end of the stream, unless a last checkpoint is to commit it.
    fn finish(&mut self) -> Result<(), BoxError>;

    #[inline]
    fn is_ready(&mut self, _: &SinkContext<'_>) -> Result<bool, BoxError> {
        Ok(true)
    }

    fn on_progress(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    fn commit(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

pub struct AtLeastOnce<S>(pub S);

impl<T, S: Sink<T>> Delivery<T> for AtLeastOnce<S> {
    const IS_TWO_PHASE: bool = false;

    fn open(&mut self, _: Option<&StateReader<'_>>, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.open(cx)
    }

    #[inline]
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.write(record, cx)
    }

    fn prepare(&mut self, _: &mut StateWriter) -> Result<(), BoxError> {
        self.0.flush()
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        self.0.flush()?;
        self.0.finish()
    }

    #[inline]
    fn is_ready(&mut self, cx: &SinkContext<'_>) -> Result<bool, BoxError> {
        self.0.is_ready(cx)
    }

    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.on_progress(cx)
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        self.0.flush()
    }
}

pub struct ExactlyOnce<T, S: TwoPhaseSink<T>> {
    sink: S,
    prepared: Option<S::Transaction>,
}

impl<T, S: TwoPhaseSink<T>> ExactlyOnce<T, S> {
    pub fn new(sink: S) -> Self {
        Self { sink, prepared: None }
    }
}

impl<T: 'static, S: TwoPhaseSink<T>> Delivery<T> for ExactlyOnce<T, S> {
    const IS_TWO_PHASE: bool = true;

    fn open(
        &mut self,
        saved: Option<&StateReader<'_>>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.sink.open(saved.and_then(|state| state.entries().next()).transpose()?, cx)
    }

    #[inline]
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.write(record, cx)
    }

    fn prepare(&mut self, state: &mut StateWriter) -> Result<(), BoxError> {
        state.put::<S::Transaction>(self.prepared.insert(self.sink.prepare()?))
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        let transaction = self.sink.prepare()?;
        self.sink.commit(transaction)
    }

    fn commit(&mut self) -> Result<(), BoxError> {
        self.prepared.take().map_or(Ok(()), |transaction| self.sink.commit(transaction))
    }
}
