//! What every client shares: where its logs and errors go, and how it is closed.

use std::error::Error;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::client::OAuthToken;
use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{ClientConfig, ClientContext};

use crate::Brokers;

/// How long the brokers have to give their first answer.
pub(crate) const START: Duration = Duration::from_secs(10);

/// How long the news of a topic may take to reach every broker.
pub(crate) const SPREAD: Duration = Duration::from_secs(2);

pub(crate) fn missing_topic(brokers: &Brokers, topic: &str) -> String {
    let addresses = brokers.addresses();
    format!(
        "the Kafka topic {topic:?} does not exist at {addresses}; create it, or correct the name"
    )
}

/// Something that went wrong between a client and its brokers.
#[derive(Clone, Debug)]
pub(crate) struct Trouble {
    /// A login or a TLS handshake was turned down, which waiting is unlikely to mend.
    pub is_refusal: bool,
    /// Without secrets.
    pub reason: String,
}

/// Sends a client's logs and errors to `tracing`. They arrive only while the client is polled.
///
/// All go out at the debug level, as an outage repeats them without end. The client's owner warns,
/// with the [latest trouble](Self::trouble).
pub(crate) struct Context {
    brokers: Brokers,
    trouble: Mutex<Option<Trouble>>,
}

impl Context {
    pub fn new(brokers: &Brokers) -> Self {
        Self { brokers: brokers.clone(), trouble: Mutex::new(None) }
    }

    /// The latest error that says why a broker is out of reach. A refusal outlasts other errors.
    pub fn trouble(&self) -> Option<Trouble> {
        self.trouble.lock().clone()
    }

    pub fn addresses(&self) -> &str {
        self.brokers.addresses()
    }

    /// Why a request failed, which its own error seldom says.
    pub fn reason_for(&self, error: &KafkaError) -> String {
        self.trouble().map_or_else(|| self.brokers.describe(error), |trouble| trouble.reason)
    }

    /// Fails if a client that has had no answer yet, and has `waited` so long, should stop trying.
    pub fn give_up_at_start(&self, error: &KafkaError, waited: Duration) -> Result<(), String> {
        let (problem, advice) = if self.trouble().is_some_and(|trouble| trouble.is_refusal) {
            ("cannot log in to", "check the `sasl.*` and `ssl.*` properties")
        } else if waited >= START {
            ("cannot reach", "check the address and `security.protocol`")
        } else {
            return Ok(());
        };
        Err(format!(
            "{problem} Kafka at {}: {}; {advice}",
            self.addresses(),
            self.reason_for(error)
        ))
    }

    /// Call this when a broker has answered.
    pub fn forget_trouble(&self) {
        *self.trouble.lock() = None;
    }
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        self.brokers.fetch_token().map_err(|error| error as _)
    }

    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        let message = self.brokers.without_secrets(message);
        // A commit that is not waited for reports its failure only here.
        if facility == "COMMITFAIL" {
            tracing::warn!("{message}");
        } else {
            tracing::debug!(?level, facility, "{message}");
        }
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        use RDKafkaErrorCode::*;
        let code = error.rdkafka_error_code();
        if code == Some(PartitionEOF) {
            return;
        }
        let reason = self.brokers.without_secrets(reason);
        tracing::debug!(?code, "{reason}");
        let is_refusal = matches!(code, Some(Authentication | SaslAuthenticationFailed | SSL));
        let mut latest = self.trouble.lock();
        let says_more = match &*latest {
            None => true,
            Some(earlier) => is_refusal || !earlier.is_refusal && code != Some(AllBrokersDown),
        };
        if says_more {
            *latest = Some(Trouble { is_refusal, reason });
        }
    }
}

impl ConsumerContext for Context {}

pub(crate) type Client = BaseConsumer<Context>;

/// A consumer that has its OAuth token, if it needs one.
pub(crate) fn consumer(brokers: &Brokers, config: &ClientConfig) -> Result<Client, String> {
    let made = config.create_with_context(Context::new(brokers));
    made.inspect(drain_events).map_err(|error| brokers.cannot_create_client(&error))
}

/// Serves a consumer's logs, errors and requests for a token. Messages have queues of their own.
pub(crate) fn drain_events(client: &Client) {
    // With no time at all, a poll would return after each line of the log.
    while client.poll(Duration::from_millis(2)).is_some() {}
}

/// Whether an outage explains the error, so that another try may succeed.
pub(crate) fn is_passing(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::*;
    matches!(
        code,
        BrokerTransportFailure
            | AllBrokersDown
            | OperationTimedOut
            | TimedOutQueue
            | RequestTimedOut
            | NetworkException
            | UnknownTopic
            | UnknownPartition
            | UnknownTopicOrPartition
            | LeaderNotAvailable
            | NotLeaderForPartition
    )
}

/// Drops a client, or what holds one, on a thread of its own: closing can wait for a broker.
pub(crate) fn close_in_background(client: impl Send + 'static) {
    let closer = thread::Builder::new().name("highwater-kafka-close".into());
    // If no thread can be had, the closure is dropped here, and the client with it.
    if let Err(error) = closer.spawn(move || drop(client)) {
        tracing::warn!(%error, "no thread could be started to close a Kafka client");
    }
}
