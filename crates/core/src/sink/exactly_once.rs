//! Takes a two-phase sink through its rounds, and keeps the transactions of absent processes.

use std::collections::BTreeMap;
use std::path::PathBuf;

use highwater_state::plumbing::{StateReader, StateWriter};
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::{Delivery, Transactions};
use crate::connector::{SinkContext, TwoPhaseSink};
use crate::error::Located;

/// The entry of a process other than the first.
#[derive(Serialize, Deserialize)]
struct Entry<Transaction> {
    process: usize,
    /// Whether process 0 has committed it, and only keeps it for its owner's return.
    is_settled: bool,
    transaction: Transaction,
}

pub struct ExactlyOnce<T, S: TwoPhaseSink<T>> {
    sink: S,
    process: usize,
    prepared: Option<S::Transaction>,
    /// In process 0, the settled transactions of those that no longer run the sink.
    departed: BTreeMap<usize, S::Transaction>,
}

impl<T, S: TwoPhaseSink<T>> ExactlyOnce<T, S> {
    pub fn new(sink: S) -> Self {
        Self { sink, process: 0, prepared: None, departed: BTreeMap::new() }
    }

    fn settle(
        &mut self,
        mut pending: BTreeMap<usize, S::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        let Some(&last) = pending.keys().last() else { return Ok(()) };
        self.sink.commit_departed(&mut pending, cx).map_err(|cause| Located {
            place: format!(
                "the checkpoint has output of {} processes, and that of the missing ones cannot \
                 be committed",
                last + 1
            ),
            cause,
            advice: "; mend that, or run the sink in as many processes as before",
        })?;
        self.departed.append(&mut pending);
        Ok(())
    }
}

impl<T: 'static, S: TwoPhaseSink<T>> Delivery<T> for ExactlyOnce<T, S> {
    const IS_TWO_PHASE: bool = true;

    fn exclusive_output(&self) -> Option<String> {
        self.sink.exclusive_output()
    }

    fn output_file(&self) -> Option<PathBuf> {
        self.sink.output_file()
    }

    fn open(
        &mut self,
        saved: Transactions<Option<StateReader<'_>>>,
        processes: usize,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        self.process = cx.process();
        let first = saved.first.filter(|_| self.process == 0);
        let mut own = first.and_then(|state| state.entries().next()).transpose()?;
        let mut pending = BTreeMap::new();
        for entry in saved.others.iter().flat_map(StateReader::entries) {
            let Entry { process, is_settled, transaction } = entry?;
            if process == self.process {
                own = Some(transaction);
            } else if self.process == 0 && process >= processes {
                let kept = if is_settled { &mut self.departed } else { &mut pending };
                kept.insert(process, transaction);
            }
        }
        self.settle(pending, cx)?;
        self.sink.open(own, cx)
    }

    #[inline]
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.sink.write(record, cx)
    }

    fn prepare(
        &mut self,
        state: &mut Transactions<StateWriter>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        let mut put = |process, is_settled, transaction: &S::Transaction| match process {
            0 => state.first.put::<S::Transaction>(transaction),
            _ => state.others.put::<Entry<S::Transaction>>(&Entry {
                process,
                is_settled,
                transaction,
            }),
        };
        put(self.process, false, self.prepared.insert(self.sink.prepare(cx)?))?;
        self.departed.iter().try_for_each(|(&process, transaction)| put(process, true, transaction))
    }

    fn can_roll_back(&self) -> bool {
        self.sink.can_roll_back()
    }

    fn finish(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let transaction = self.sink.prepare(cx)?;
        self.sink.commit(transaction, cx)
    }

    fn commit(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.prepared.take().map_or(Ok(()), |transaction| self.sink.commit(transaction, cx))
    }
}
