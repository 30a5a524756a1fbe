//! The layers that give a source's records their timestamps.

use std::sync::Arc;

use highwater_state::plumbing::{StateWriter, take};
use highwater_time::{BoxError, Timestamp, TimestampAssigner, TimestampContext};

use super::layer::Layer;
use crate::connector::{ReadStatus, SourceOutput};
use crate::flow::{Batch, take_out};
use crate::source::feed::FeedReader;

/// Sets each record's timestamp.
pub(crate) struct Stamp<T, A: TimestampAssigner<T>> {
    pub assigner: Arc<A>,
    pub cx: TimestampContext,
    /// Made at the first read, when the context knows the time.
    pub state: Option<A::State>,
}

impl<T: 'static, A: TimestampAssigner<T>> Layer<T, T> for Stamp<T, A> {
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<T>,
        out: &mut SourceOutput<'_, T>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let status = inner.read(out)?;
        out.read_batch.unstamped.clear();
        let (assigner, cx) = (&*self.assigner, &mut self.cx);
        cx.update(out.now, out.read_batch.backlog);
        let state = self.state.get_or_insert_with(|| assigner.start(cx));
        for (index, (ts, record)) in out.read_batch.records.iter_mut().enumerate() {
            let existing = Some(*ts).filter(|&ts| ts != Timestamp::MIN);
            match assigner.assign(state, record, existing, cx) {
                Ok(time) => *ts = time,
                Err(cause) => failed.push((index, cause)),
            }
        }
        remove(&mut out.read_batch.records, failed);
        Ok(status)
    }

    // An assigner without state writes nothing, so that one can be added or taken away freely.
    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        if size_of::<A::State>() == 0 {
            Ok(())
        } else {
            state.put::<Vec<A::State>>(&self.state.as_slice())
        }
    }

    fn restore(&mut self, saved: &mut &[u8], discarded: &[String]) -> Result<(), BoxError> {
        if size_of::<A::State>() > 0 {
            self.state = take::<Vec<A::State>>(saved, discarded)?.pop();
        }
        Ok(())
    }
}

/// Rejects the records that came without a timestamp from a source that has them.
pub(crate) struct RequireStamp;

impl<T> Layer<T, T> for RequireStamp {
    fn read(
        &mut self,
        inner: &mut dyn FeedReader<T>,
        out: &mut SourceOutput<'_, T>,
        failed: &mut Vec<(usize, BoxError)>,
    ) -> Result<ReadStatus, BoxError> {
        let status = inner.read(out)?;
        let cause = "the record has no timestamp; give the source one with `timestamps`, or in a test \
                     use `send_at` or `TestSource::without_time`";
        failed.extend(out.read_batch.unstamped.drain(..).map(|index| (index, cause.into())));
        remove(&mut out.read_batch.records, failed);
        Ok(status)
    }
}

fn remove<T>(records: &mut Batch<T>, failed: &[(usize, BoxError)]) {
    take_out(records, failed.iter().map(|&(index, _)| index), drop);
}
