//! The trait behind outputs that take each record exactly once.

use highwater_time::BoxError;

use super::SinkContext;
use crate::Data;

/// A sink whose output becomes visible only once a checkpoint covers it, so that a restart neither
/// loses nor repeats any. Give it to `Stream::sink_exactly_once`.
///
/// It runs on a thread of its own and may block. After [`open`](Self::open) the calls go round:
/// any number of `write`s, then `prepare`, then, perhaps after more `write`s, `commit`. A crash can
/// come between any two. In a pipeline without checkpoints there is one round, at the end.
pub trait TwoPhaseSink<T>: Send + 'static {
    /// What it takes to commit one round's records, even in another process. It is stored in the
    /// checkpoint.
    type Transaction: Data;

    /// Runs once, first. `restored` is the transaction of the checkpoint that the job starts from,
    /// or `None` if it starts afresh. Make the output what it is with that transaction committed:
    /// it may or may not have been already, and anything written after it must be thrown away.
    fn open(
        &mut self,
        restored: Option<Self::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;

    /// Takes one record, without making it visible.
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError>;

    /// Ends the round. Its records, if any, must now be durable or be inside the transaction.
    fn prepare(&mut self) -> Result<Self::Transaction, BoxError>;

    /// Makes the transaction's records visible, durably. Its checkpoint is durable, and the next
    /// `prepare` has not yet come.
    fn commit(&mut self, transaction: Self::Transaction) -> Result<(), BoxError>;
}
