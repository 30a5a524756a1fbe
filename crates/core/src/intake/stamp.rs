//! The layers that give a source's records their timestamps.

use highwater_time::{BoxError, Timestamp};

use super::feed::{FeedReader, Layer};
use crate::connector::{ReadStatus, SourceOutput};
use crate::flow::{Batch, take_out};

/// Sets each record's timestamp with a function of the record.
pub(super) struct Stamp<F>(pub F);

impl<T, F> Layer<T, T> for Stamp<F>
where
    F: FnMut(&T) -> Result<Timestamp, BoxError> + Send + 'static,
{
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<T>,
        out: &mut SourceOutput<'_, T>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let status = inner.read(out)?;
        out.harvest.unstamped.clear();
        for (index, (ts, record)) in out.harvest.records.iter_mut().enumerate() {
            match (self.0)(record) {
                Ok(time) => *ts = time,
                Err(cause) => failed.push((index, cause)),
            }
        }
        remove(&mut out.harvest.records, failed);
        Ok(status)
    }
}

/// Rejects the records that came without a timestamp from a source that has them.
pub(super) struct RequireStamp;

impl<T> Layer<T, T> for RequireStamp {
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<T>,
        out: &mut SourceOutput<'_, T>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let status = inner.read(out)?;
        let cause = "the record has no timestamp; give the source one with `timestamps`";
        failed.extend(out.harvest.unstamped.drain(..).map(|index| (index, cause.into())));
        remove(&mut out.harvest.records, failed);
        Ok(status)
    }
}

fn remove<T>(records: &mut Batch<T>, failed: &[(usize, BoxError)]) {
    take_out(records, failed.iter().map(|&(index, _)| index), drop);
}
