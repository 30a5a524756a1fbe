//! A sink that a test looks into.

use std::sync::Arc;
use std::task::Waker;

use highwater_core::{Sink, SinkContext};
use highwater_time::{BoxError, Timestamp, Watermark};
use parking_lot::Mutex;

/// Shows what has come out of a stream. Give a clone to the stream, and keep the original.
#[derive(Debug)]
pub struct TestOutput<T>(Arc<Mutex<Seen<T>>>);

#[derive(Debug)]
struct Seen<T> {
    records: Vec<(Option<Timestamp>, T)>,
    watermark: Option<Watermark>,
    is_idle: bool,
    is_stalled: bool,
    waker: Option<Waker>,
}

impl<T> TestOutput<T> {
    /// An output that has seen nothing.
    pub fn new() -> Self {
        let records = Vec::new();
        let seen =
            Seen { records, watermark: None, is_idle: false, is_stalled: false, waker: None };
        Self(Arc::new(Mutex::new(seen)))
    }

    /// Removes and returns the records so far.
    pub fn take(&self) -> Vec<T> {
        self.take_with_timestamps().into_iter().map(|(_, record)| record).collect()
    }

    /// Removes and returns the records so far, each with its timestamp if the stream has them.
    pub fn take_with_timestamps(&self) -> Vec<(Option<Timestamp>, T)> {
        std::mem::take(&mut self.0.lock().records)
    }

    /// The stream's watermark, if it has one yet.
    pub fn watermark(&self) -> Option<Watermark> {
        self.0.lock().watermark
    }

    /// Whether every input that is still open is idle.
    pub fn is_idle(&self) -> bool {
        self.0.lock().is_idle
    }

    /// Takes no more records, as a slow sink would, until [`resume`](Self::resume).
    pub fn stall(&self) {
        self.0.lock().is_stalled = true;
    }

    /// Takes records again.
    pub fn resume(&self) {
        let mut seen = self.0.lock();
        seen.is_stalled = false;
        seen.waker.iter().for_each(Waker::wake_by_ref);
    }
}

impl<T> Default for TestOutput<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for TestOutput<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for TestOutput<T> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.lock().waker = Some(cx.waker().clone());
        Ok(())
    }

    fn is_ready(&mut self, _: &SinkContext<'_>) -> Result<bool, BoxError> {
        Ok(!self.0.lock().is_stalled)
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.lock().records.push((cx.timestamp(), record));
        Ok(())
    }

    fn on_progress(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let mut seen = self.0.lock();
        (seen.watermark, seen.is_idle) = (cx.watermark(), cx.is_idle());
        Ok(())
    }
}
