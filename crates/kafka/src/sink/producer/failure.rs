//! Why a producer did not deliver, and whether a new transaction could.

use highwater_time::BoxError;
use rdkafka::error::RDKafkaErrorCode;

use crate::sink::link::Cancelled;

#[derive(Clone, Debug)]
pub(in crate::sink) struct Failure {
    code: Option<RDKafkaErrorCode>,
    /// Without secrets.
    pub text: String,
}

impl Failure {
    pub fn new(code: Option<RDKafkaErrorCode>, mut text: String) -> Self {
        use RDKafkaErrorCode::*;
        text += match code {
            Some(MessageSizeTooLarge | MessageBatchTooLarge) => {
                "; raise the topic's `max.message.bytes`, or if each message fits alone, set the \
                 property `batch.size` below it"
            }
            Some(
                TopicAuthorizationFailed
                | ClusterAuthorizationFailed
                | TransactionalIdAuthorizationFailed,
            ) => "; check the user's access rights",
            Some(QueueFull) => "; the message is larger than `queue.buffering.max.kbytes`",
            // A broker also answers a batch with a bad timestamp with the first of these.
            Some(InvalidRecord | InvalidTimestamp) => {
                "; if the topic is compacted, give each message a key or change its \
                 `cleanup.policy`; otherwise check this machine's clock and the user's right \
                 `DescribeConfigs`, or raise the topic's `message.timestamp.*.max.ms`"
            }
            _ => "",
        };
        Self { code, text }
    }

    pub fn is_refused_message(&self) -> bool {
        use RDKafkaErrorCode::*;
        matches!(
            self.code,
            Some(
                MessageSizeTooLarge
                    | MessageBatchTooLarge
                    | QueueFull
                    | InvalidRecord
                    | InvalidTimestamp
            )
        )
    }

    /// Whether the transaction was lost, rather than turned down. That includes being fenced: a
    /// broker says the same of a transaction that timed out as of one that was taken over.
    pub fn is_lost_transaction(&self) -> bool {
        use RDKafkaErrorCode::*;
        matches!(
            self.code,
            Some(
                Fenced
                    | ProducerFenced
                    | InvalidProducerEpoch
                    | TransactionCoordinatorFenced
                    | InvalidTransactionalState
                    | InvalidProducerIdMapping
                    | UnknownProducerId
                    | OutOfOrderSequenceNumber
                    | ConcurrentTransactions
                    | CoordinatorLoadInProgress
                    | CoordinatorNotAvailable
                    | NotCoordinator
                    | NotEnoughReplicas
                    | NotEnoughReplicasAfterAppend
                    | KafkaStorageError
                    | NetworkException
                    | RequestTimedOut
                    | BrokerTransportFailure
                    | MessageTimedOut
                    | OperationTimedOut
                    | TimedOutQueue
                    | Outdated
                    | Inconsistent
                    | PurgeQueue
                    | PurgeInflight
                    | State
            )
        )
    }
}

impl From<Cancelled> for Failure {
    fn from(cancelled: Cancelled) -> Self {
        Self::new(None, cancelled.to_string())
    }
}

impl From<Failure> for BoxError {
    fn from(failure: Failure) -> Self {
        failure.text.into()
    }
}
