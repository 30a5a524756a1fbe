//! The layer that wraps a source's records in their metadata.

use std::sync::Arc;

use highwater_state::plumbing::{StateWriter, take};
use highwater_time::BoxError;

use super::decode::read_as;
use super::layer::Layer;
use crate::connector::{ReadStatus, SourceOutput, WithMetadata};
use crate::source::feed::{FeedReader, PartitionId};

pub(crate) struct AddMetadata {
    stream: Arc<str>,
    partition: Option<u32>,
    /// The partition's records so far, readable or not.
    count: u64,
}

impl AddMetadata {
    pub fn new(stream: &str, partition: &PartitionId) -> Self {
        // A copy for each partition, so that workers do not contend for one reference count.
        Self { stream: stream.into(), partition: partition.number.try_into().ok(), count: 0 }
    }
}

impl<T> Layer<T, WithMetadata<T>> for AddMetadata {
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<T>,
        out: &mut SourceOutput<'_, WithMetadata<T>>,
        _: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let (status, records) = read_as(inner, out)?;
        let before = self.count;
        self.count += (records.len() + out.read_batch.rejected.len()) as u64;
        for (index, (ts, payload)) in records.into_iter().enumerate() {
            let unreadable = out.read_batch.rejected.partition_point(|&(at, ..)| at <= index);
            let record = WithMetadata {
                stream: Some(Arc::clone(&self.stream)),
                partition: self.partition,
                sequence: Some(before + (index + unreadable) as u64 + 1),
                arrival: Some(out.now()),
                payload,
            };
            out.emit_at(record, ts);
        }
        Ok(status)
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        state.put::<u64>(&self.count)
    }

    fn restore(&mut self, saved: &mut &[u8], discarded: &[String]) -> Result<(), BoxError> {
        take(saved, discarded).map(|count| self.count = count)
    }
}
