//! A Kafka producer that waits out outages, and gives up only with its job.

mod failure;
mod limits;
mod reports;
mod topics;
mod transactions;

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use highwater_time::BoxError;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer as _};

pub(super) use failure::Failure;
use limits::Limits;
use reports::Reports;

use super::link::Link;
use super::message::{Encoded, OWN_TIMESTAMP};
use crate::client::Context;

/// Dropping it can block for a moment. It lives on one of the job's threads, never the caller's.
pub(super) struct Producer {
    client: BaseProducer<Reports>,
    link: Link,
    /// Those that are known to exist.
    topics: BTreeMap<String, Limits>,
    max_message_bytes: usize,
    /// The largest batch that the client makes, whatever the topic.
    batch_bytes: usize,
    is_compressed: bool,
    pub transaction_timeout: Duration,
    /// The bytes since the last flush, for topics that would refuse a batch of `batch_bytes`.
    unflushed: usize,
    has_moved_a_timestamp: bool,
}

impl Producer {
    /// A producer without transactions, which has reached the brokers and found `topic` there.
    pub fn start(link: &Link, topic: &str) -> Result<Self, BoxError> {
        let mut producer = Self::new(link, None)?;
        producer.reach(topic)?;
        producer.require_topic(topic)?;
        Ok(producer)
    }

    pub fn new(link: &Link, transactional_id: Option<&str>) -> Result<Self, BoxError> {
        let mut config = link.config(&[("partitioner", "murmur2_random")])?;
        // Idempotence brings `acks=all` and endless retries with it. A timeout of 0 is none.
        config.set("enable.idempotence", "true").set("message.timeout.ms", "0");
        if let Some(id) = transactional_id {
            config.set("transactional.id", id);
        }
        let reports =
            Reports { context: Context::new(&link.brokers), undelivered: OnceLock::new() };
        let unusable = |error| link.brokers.cannot_create_client(&error);
        let settings = config.create_native_config().map_err(unusable)?;
        let setting = |name| settings.get(name).map_err(unusable);
        let max_message_bytes: usize = setting("message.max.bytes")?.parse()?;
        let producer = Self {
            link: link.clone(),
            topics: BTreeMap::new(),
            max_message_bytes,
            batch_bytes: max_message_bytes.min(setting("batch.size")?.parse()?),
            is_compressed: setting("compression.codec")? != "none"
                || ["topic.compression.codec", "topic.compression.type"]
                    .iter()
                    .any(|name| link.brokers.has_property(name)),
            transaction_timeout: Duration::from_millis(setting("transaction.timeout.ms")?.parse()?),
            unflushed: 0,
            has_moved_a_timestamp: false,
            client: config.create_with_context(reports).map_err(unusable)?,
        };
        // It asks for its OAuth token here.
        producer.poll();
        Ok(producer)
    }

    /// Fails on a message that is sure to be turned down, so that no checkpoint comes to hold it.
    pub fn check(&mut self, topic: &str, message: &Encoded) -> Result<(), BoxError> {
        let (size, limit) = (message.size(), self.max_message_bytes);
        if size > limit {
            return Err(format!(
                "a message of {size} bytes for the Kafka topic {topic:?} is too large; raise the \
                 property `message.max.bytes` from {limit}, and the topic's `max.message.bytes`"
            )
            .into());
        }
        self.require_topic(topic)?;
        Ok(self.topics[topic].check(topic, message, self.is_compressed)?)
    }

    /// The client's limit on batches is one for all topics, so a lower one is kept by flushing.
    fn keep_batch_small(&mut self, topic: &str, message: &Encoded) -> Result<(), Failure> {
        let limit = self.topics.get(topic).map(|limits| limits.batch_bytes);
        if let Some(limit) = limit.filter(|&limit| limit < self.batch_bytes) {
            if self.unflushed + message.size() > limit {
                self.flush()?;
            }
            self.unflushed += message.size();
        }
        Ok(())
    }

    /// The timestamp to send instead of `millis`, if the topic would refuse that.
    fn moved_timestamp(&mut self, topic: &str, millis: i64) -> Option<i64> {
        let now = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_millis().try_into().ok()?;
        let moved = self.topics.get(topic)?.nearest_timestamp(millis, now);
        if moved == millis {
            return None;
        }
        if !std::mem::replace(&mut self.has_moved_a_timestamp, true) {
            let what =
                "timestamps that the Kafka topic would refuse are moved, and kept in a header";
            tracing::warn!(topic, millis, header = OWN_TIMESTAMP, "{what}");
        }
        let labels = [("topic", topic.to_owned())];
        metrics::counter!("highwater_kafka_moved_timestamps_total", &labels).increment(1);
        Some(moved)
    }

    /// Queues a message, and waits for room if there is none.
    pub fn send(
        &mut self,
        topic: &str,
        partition: Option<i32>,
        message: &Encoded,
    ) -> Result<(), Failure> {
        self.keep_batch_small(topic, message)?;
        let moved = message.millis.and_then(|millis| self.moved_timestamp(topic, millis));
        let own = moved.and(message.millis).map(|millis| millis.to_string());
        let headers = message.headers.iter().map(|it| (it.name.as_str(), it.value.as_slice()));
        let headers = headers.chain(own.iter().map(|own| (OWN_TIMESTAMP, own.as_bytes())));
        let headers = headers.fold(None, |all: Option<OwnedHeaders>, (key, value)| {
            Some(all.unwrap_or_default().insert(Header { key, value: Some(value) }))
        });
        let mut record = BaseRecord {
            topic,
            partition,
            key: message.key.as_deref(),
            payload: message.value.as_deref(),
            timestamp: moved.or(message.millis),
            headers,
            delivery_opaque: (),
        };
        let (mut wait, mut was_empty) = (None, false);
        while let Err((error, unsent)) = self.client.send(record) {
            record = unsent;
            let has_heard = self.poll();
            self.delivered_so_far()?;
            if error.rdkafka_error_code() != Some(RDKafkaErrorCode::QueueFull) || was_empty {
                return Err(self.undelivered(topic, &error));
            }
            was_empty = self.client.in_flight_count() == 0;
            if !has_heard {
                let wait = wait.get_or_insert_with(|| self.link.wait_for("room in its queue"));
                wait.pause(self.context())?;
            }
        }
        wait.into_iter().for_each(|wait| wait.end(self.context()));
        Ok(())
    }

    /// Waits until the brokers have acknowledged every message.
    pub fn flush(&mut self) -> Result<(), Failure> {
        let mut wait = self.link.wait_for("messages to be acknowledged");
        loop {
            self.poll();
            self.delivered_so_far()?;
            // With a time limit, this call would sleep through all of it.
            if self.client.flush(Duration::ZERO).is_ok() {
                wait.end(self.context());
                self.unflushed = 0;
                return Ok(());
            }
            wait.pause(self.context())?;
        }
    }

    /// Takes the client's reports and logs, and returns whether there were any.
    fn poll(&self) -> bool {
        let at_first = self.client.in_flight_count();
        let mut left = at_first;
        loop {
            // One call takes one event, and events are part of the count.
            self.client.poll(Duration::ZERO);
            let before = std::mem::replace(&mut left, self.client.in_flight_count());
            if left >= before {
                return left < at_first;
            }
        }
    }

    fn delivered_so_far(&self) -> Result<(), Failure> {
        match self.client.context().undelivered.get() {
            Some((topic, error)) => Err(self.undelivered(topic, error)),
            None => self.fatal().map_or(Ok(()), Err),
        }
    }

    fn fatal(&self) -> Option<Failure> {
        let (code, reason) = self.client.client().fatal_error()?;
        let reason = self.link.brokers.without_secrets(&reason);
        Some(Failure::new(Some(code), format!("the Kafka producer has failed: {reason}")))
    }

    fn undelivered(&self, topic: &str, error: &KafkaError) -> Failure {
        let code = error.rdkafka_error_code();
        let is_consequence = reports::is_purge(error)
            || matches!(code, Some(RDKafkaErrorCode::State | RDKafkaErrorCode::Fatal));
        is_consequence
            .then(|| self.fatal().or_else(|| self.abort_cause()))
            .flatten()
            .unwrap_or_else(|| {
                let reason = self.link.brokers.describe(error);
                Failure::new(code, format!("cannot write to the Kafka topic {topic:?}: {reason}"))
            })
    }

    pub fn context(&self) -> &Context {
        &self.client.context().context
    }
}
