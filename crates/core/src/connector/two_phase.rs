//! The trait behind outputs that take each record exactly once.

use std::collections::BTreeMap;
use std::path::PathBuf;

use highwater_time::BoxError;

use super::SinkContext;
use crate::Data;

/// A sink whose output becomes visible only once a checkpoint covers it, so that a restart neither
/// loses nor repeats any. Give it to `Stream::sink_exactly_once`.
///
/// It runs on a thread of its own and may block. After [`open`](Self::open) the calls go round:
/// any number of `write`s, then `prepare`, then, perhaps after more `write`s, `commit`. A crash can
/// come between any two. In a pipeline without checkpoints there is one round, at the end.
///
/// In a cluster each [process](SinkContext::process) has a sink and transactions of its own.
///
/// The manual has an example, in `docs/connectors.md`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot write `{T}` exactly once",
    note = "`sinks::Csv` and `sinks::JsonLines` can, for records that derive `serde::Serialize`; give other sinks to `sink`"
)]
pub trait TwoPhaseSink<T>: Send + 'static {
    /// What it takes to commit one round's records, even in another process. It is stored in the
    /// checkpoint.
    type Transaction: Data;

    /// Runs once, at the start. `restored` is this process's transaction in the checkpoint that the
    /// job starts from, or `None` if the job or the process is new. Make the output what it is with
    /// that transaction committed: it may or may not have been already, and anything written after
    /// it must be thrown away.
    fn open(
        &mut self,
        restored: Option<Self::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;

    /// Takes one record, without making it visible.
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError>;

    /// Ends the round. Its records, if any, must now be durable or be inside the transaction.
    fn prepare(&mut self, cx: &SinkContext<'_>) -> Result<Self::Transaction, BoxError>;

    /// Makes the transaction's records visible, durably. Its checkpoint is durable, and the next
    /// `prepare` has not yet come.
    fn commit(
        &mut self,
        transaction: Self::Transaction,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError>;

    /// Runs in process 0, before `open`, if the checkpoint has transactions of processes that no
    /// longer run this sink. Do for the output of each what its own `open` would have done. A crash
    /// can have this called again with the same ones.
    ///
    /// What is left in `transactions` stays in all later checkpoints, and goes to `open` in a
    /// process that comes back. So replace one that holds records with one that does not.
    ///
    /// By default it fails, and the job cannot restart with fewer processes.
    fn commit_departed(
        &mut self,
        transactions: &mut BTreeMap<usize, Self::Transaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        let _ = (transactions, cx);
        Err("the sink does not implement `TwoPhaseSink::commit_departed`".into())
    }

    /// Whether [`open`](Self::open) also takes back what was committed after `restored`. A restart
    /// may then go back to an older checkpoint, so that unread records of a channel come again.
    /// Otherwise that needs `Checkpoints::allow_fallback`.
    fn can_roll_back(&self) -> bool {
        false
    }

    /// As [`Sink::exclusive_output`](super::Sink::exclusive_output).
    fn exclusive_output(&self) -> Option<String> {
        None
    }

    /// As [`Sink::output_file`](super::Sink::output_file).
    fn output_file(&self) -> Option<PathBuf> {
        None
    }
}
