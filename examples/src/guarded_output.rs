//! Keeps an earlier run's results if this run turns out to have nothing to read.
//!
//! A mistyped member of JSON shows only in that no record is readable.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use highwater::sinks::{Sink, SinkContext, TwoPhaseSink};
use highwater::{BoxError, Watermark};

/// Which kinds of record this run has met.
#[derive(Debug, Default)]
pub(crate) struct Seen {
    readable: AtomicBool,
    unreadable: AtomicBool,
}

impl Seen {
    #[inline]
    pub fn note(&self, is_readable: bool) {
        let flag = if is_readable { &self.readable } else { &self.unreadable };
        // Writing each time would pass the memory from core to core.
        if !flag.load(Ordering::Relaxed) {
            flag.store(true, Ordering::Relaxed);
        }
    }
}

/// A file sink that fails such a run at its end or its first checkpoint, which would empty the file.
pub(crate) struct Guarded<S>(pub S, pub Arc<Seen>);

impl<S> Guarded<S> {
    fn check(&self, is_checkpoint: bool, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let Seen { readable, unreadable } = &*self.1;
        let is_due = cx.watermark() == Some(Watermark::END)
            || is_checkpoint && unreadable.load(Ordering::Relaxed);
        if is_due && !cx.is_restored() && !readable.load(Ordering::Relaxed) {
            return Err(
                "no record was readable, so the file was left as it was; check the input, \
                        the field names and the format, or remove the file"
                    .into(),
            );
        }
        Ok(())
    }
}

impl<T, S: Sink<T>> Sink<T> for Guarded<S> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.open(cx)
    }

    fn write(&mut self, row: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.write(row, cx)
    }

    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.check(false, cx).and_then(|()| self.0.on_progress(cx))
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.flush(cx)
    }

    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.finish(cx)
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.0.output_file()
    }
}

impl<T, S: TwoPhaseSink<T>> TwoPhaseSink<T> for Guarded<S> {
    type Transaction = S::Transaction;

    fn open(
        &mut self,
        saved: Option<S::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.0.open(saved, cx)
    }

    fn write(&mut self, row: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.write(row, cx)
    }

    fn prepare(&mut self, cx: &SinkContext<'_>) -> Result<S::Transaction, BoxError> {
        self.check(true, cx).and_then(|()| self.0.prepare(cx))
    }

    fn commit(&mut self, round: S::Transaction, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.commit(round, cx)
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.0.output_file()
    }
}
