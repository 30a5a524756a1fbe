//! A sink that keeps every record in memory.

use std::sync::Arc;

use highwater_core::{Sink, SinkContext};
use highwater_time::BoxError;
use parking_lot::Mutex;

/// Keeps every record in memory. Give a clone to the stream, and [`take`](Self::take) the records
/// from the original.
#[derive(Debug)]
pub struct Collector<T>(Arc<Mutex<Vec<T>>>);

impl<T> Collector<T> {
    /// An empty collector.
    pub fn new() -> Self {
        Self(Arc::default())
    }

    /// Removes and returns the records collected so far, in the order of their arrival.
    pub fn take(&self) -> Vec<T> {
        std::mem::take(&mut self.0.lock())
    }
}

impl<T> Default for Collector<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Collector<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T: Send + 'static> Sink<T> for Collector<T> {
    fn write(&mut self, record: T, _: &SinkContext<'_>) -> Result<(), BoxError> {
        self.0.lock().push(record);
        Ok(())
    }
}
