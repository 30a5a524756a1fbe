//! Which receiver gets a record.

use super::Combiner;
use crate::flow::{Batch, Build};

pub trait Router<T>: Send + 'static {
    /// A record as it travels.
    type Out;

    /// Moves every record of `batch` to the buffer of its receiver.
    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<Self::Out>]);

    /// What aggregates records before they are routed. The operator behind the exchange must then
    /// take partials.
    fn combiner(&self, _: &Build<'_>) -> Option<Box<dyn Combiner<T>>> {
        None
    }
}

/// Sends everything to the receiver with this number, or to the only one.
pub struct SameWorker(pub usize);

impl<T> Router<T> for SameWorker {
    type Out = T;

    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<T>]) {
        let buffer = &mut buffers[self.0 % buffers.len()];
        if buffer.is_empty() { std::mem::swap(buffer, batch) } else { buffer.append(batch) }
    }
}
