//! Which receiver gets a record.

use crate::flow::Batch;

pub trait Router<T>: Send + 'static {
    /// Moves every record of `batch` to the buffer of its receiver.
    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<T>]);
}

/// Sends everything to the receiver with this number, or to the only one.
pub struct SameWorker(pub usize);

impl<T> Router<T> for SameWorker {
    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<T>]) {
        let buffer = &mut buffers[self.0 % buffers.len()];
        if buffer.is_empty() { std::mem::swap(buffer, batch) } else { buffer.append(batch) }
    }
}
