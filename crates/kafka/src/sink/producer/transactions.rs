//! The steps of a Kafka transaction, each cut into slices so that a cancelled job can leave it.

use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult};
use rdkafka::producer::Producer as _;

use super::{Failure, Producer};
use crate::sink::link::SLICE;

impl Producer {
    /// Fences every other producer with this id, and settles the transaction that it left open.
    pub(in crate::sink) fn take_over(&self, limit: Option<Duration>) -> Result<(), Failure> {
        self.resume("its transactional id", limit, || self.client.init_transactions(SLICE))
    }

    pub(in crate::sink) fn begin(&self) -> Result<(), Failure> {
        self.client.begin_transaction().map_err(|error| self.failed_step(&error))
    }

    pub(in crate::sink) fn commit(&mut self) -> Result<(), Failure> {
        self.flush()?;
        self.resume("a transaction to commit", None, || self.client.commit_transaction(SLICE))
    }

    /// Spares consumers the wait for the transaction to time out, if the brokers answer at once.
    pub(in crate::sink) fn try_to_abort(&self) {
        let since = Instant::now();
        while self.client.abort_transaction(SLICE / 4).is_err_and(|error| is_unfinished(&error))
            && since.elapsed() < 2 * SLICE
        {
            self.poll();
        }
    }

    /// The error that has doomed the open transaction, of which messages learn nothing.
    pub(super) fn abort_cause(&self) -> Option<Failure> {
        // Any step tells, and this one does nothing while a transaction is open.
        let error = self.client.begin_transaction().err()?;
        matches!(&error, KafkaError::Transaction(error) if error.txn_requires_abort())
            .then(|| self.failed_step(&error))
    }

    /// A step that runs out of time goes on in the client, and the next call takes it up again.
    fn resume(
        &self,
        what: &'static str,
        limit: Option<Duration>,
        step: impl Fn() -> KafkaResult<()>,
    ) -> Result<(), Failure> {
        let mut wait = self.link.wait_for(what);
        while let Err(error) = step() {
            self.poll();
            if !is_unfinished(&error) || limit.is_some_and(|limit| wait.elapsed() >= limit) {
                return Err(self.failed_step(&error));
            }
            wait.pause(self.context())?;
        }
        wait.end(self.context());
        Ok(())
    }

    fn failed_step(&self, error: &KafkaError) -> Failure {
        let code = match error {
            KafkaError::Transaction(error) => Some(error.code()),
            other => other.rdkafka_error_code(),
        };
        self.fatal().unwrap_or_else(|| Failure::new(code, self.link.brokers.describe(error)))
    }
}

fn is_unfinished(error: &KafkaError) -> bool {
    match error {
        KafkaError::Transaction(error) => error.is_retriable(),
        other => matches!(other, KafkaError::Flush(_)),
    }
}
