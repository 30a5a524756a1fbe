//! The layer that turns a source's records into another type.

use std::sync::Arc;

use highwater_time::BoxError;

use super::layer::Layer;
use crate::connector::{ReadBatch, ReadStatus, SourceOutput};
use crate::source::feed::FeedReader;

pub(crate) struct Decode<F>(pub Arc<F>);

impl<A, B, F> Layer<A, B> for Decode<F>
where
    F: Fn(A) -> Result<B, BoxError> + Send + Sync + 'static,
{
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<A>,
        out: &mut SourceOutput<'_, B>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let (status, raw) = read_as(inner, out)?;
        for (index, (ts, record)) in raw.into_iter().enumerate() {
            match (self.0)(record) {
                Ok(decoded) => out.emit_at(decoded, ts),
                Err(cause) => failed.push((index, cause)),
            }
        }
        Ok(status)
    }
}

/// Reads records of another type than `out` takes. All else that the reader says goes to `out`.
pub(crate) fn read_as<A, B>(
    inner: &mut dyn FeedReader<A>,
    out: &mut SourceOutput<'_, B>,
) -> Result<(ReadStatus, crate::flow::Batch<A>), BoxError> {
    // The buffer is not kept: a source may have thousands of readers.
    let mut raw = ReadBatch {
        backlog: out.read_batch.backlog,
        ..ReadBatch::new(out.read_batch.expects_timestamps)
    };
    let status =
        inner.read(&mut SourceOutput { read_batch: &mut raw, limit: out.limit, now: out.now })?;
    let ReadBatch {
        records,
        marks,
        rejected,
        backlog,
        outage,
        gaps,
        is_caught_up,
        unstamped,
        expects_timestamps,
    } = raw;
    let decoded = std::mem::take(&mut out.read_batch.records);
    *out.read_batch = ReadBatch {
        records: decoded,
        marks,
        rejected,
        backlog,
        outage,
        gaps,
        is_caught_up,
        unstamped,
        expects_timestamps,
    };
    Ok((status, records))
}
