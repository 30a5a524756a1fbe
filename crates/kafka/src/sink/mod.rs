//! Writes records to Kafka, at least once.

mod commit_log;
mod committer;
mod exactly_once;
mod link;
mod message;
mod producer;
mod round;

use std::fmt;

use highwater_core::{Sink, SinkContext};
use highwater_formats::OutputTimestamp;
use highwater_time::BoxError;
use serde::Serialize;

pub use exactly_once::ExactlyOnceKafkaSink;
use link::Link;
use message::Encoded;
pub use message::KafkaMessage;
use producer::Producer;

use crate::Brokers;

const NOT_OPEN: &str = "the Kafka sink is used before it has been opened";

type Encode<T> = dyn FnMut(&T, &mut KafkaMessage) -> Result<(), BoxError> + Send;

/// A sink that writes each record as one Kafka message, at least once. Keys go to the partitions
/// that the Java client would choose.
///
/// A wrong address, a failed login or a missing topic fails the job at its start. A later outage is
/// waited out. A message that the broker turns down for good stops the job.
///
/// ```
/// # use highwater_kafka::{Brokers, KafkaSink};
/// let brokers = Brokers::new("localhost:9092");
/// let plain = KafkaSink::<(String, u64)>::json(&brokers, "counts");
/// let keyed = KafkaSink::new(&brokers, "counts", |row: &(String, u64), message| {
///     message.key(&row.0).header("unit", "words").json(row)
/// });
/// ```
pub struct KafkaSink<T> {
    brokers: Brokers,
    topic: String,
    encode: Box<Encode<T>>,
    timestamps: Option<OutputTimestamp>,
    producer: Option<Producer>,
}

impl<T: 'static> KafkaSink<T> {
    /// A sink whose messages `encode` fills in. An error from it stops the job.
    pub fn new(
        brokers: &Brokers,
        topic: impl Into<String>,
        encode: impl FnMut(&T, &mut KafkaMessage) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        let (brokers, topic, encode) = (brokers.clone(), topic.into(), Box::new(encode));
        Self { brokers, topic, encode, timestamps: None, producer: None }
    }

    /// A sink whose messages have the record as their [JSON value](KafkaMessage::json), and no key.
    pub fn json(brokers: &Brokers, topic: impl Into<String>) -> Self
    where
        T: Serialize,
    {
        Self::new(brokers, topic, |record, message| message.json(record))
    }

    /// Picks the messages' Kafka timestamp, which is otherwise the time of sending, and sets `dt`
    /// and `meta.dt` in [JSON values](KafkaMessage::json). A record on which the strategy fails
    /// stops the job.
    ///
    /// A timestamp that the topic would refuse is moved to the nearest that it accepts, and the
    /// header `highwater-timestamp` keeps the original, in milliseconds.
    ///
    /// The client cannot send the timestamp 0, so the first millisecond of 1970 goes out as 1.
    #[must_use]
    pub fn output_timestamp(mut self, strategy: OutputTimestamp) -> Self {
        self.timestamps = Some(strategy);
        self
    }

    /// Makes this a sink for `Stream::sink_exactly_once`.
    ///
    /// `id` is its Kafka transactional id: up to 200 ASCII letters, digits, `.`, `_` and `-`. Keep
    /// it the same across restarts, and give it to no other sink on the cluster.
    pub fn exactly_once(self, id: impl Into<String>) -> ExactlyOnceKafkaSink<T> {
        ExactlyOnceKafkaSink::new(self, id.into())
    }

    fn encode(&mut self, record: &T, cx: &SinkContext<'_>) -> Result<Encoded, BoxError> {
        let mut message = KafkaMessage::new(self.timestamps, cx.timestamp(), cx.now());
        (self.encode)(record, &mut message)?;
        message.finish()
    }

    fn link(&self, cx: &SinkContext<'_>) -> Link {
        Link { brokers: self.brokers.clone(), cancellation: cx.cancellation() }
    }
}

impl<T: 'static> Sink<T> for KafkaSink<T> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.producer = Some(Producer::start(&self.link(cx), &self.topic)?);
        Ok(())
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let message = self.encode(&record, cx)?;
        let producer = self.producer.as_mut().ok_or(NOT_OPEN)?;
        let topic = message.topic_or(&self.topic);
        producer.check(topic, &message)?;
        Ok(producer.send(topic, None, &message)?)
    }

    fn flush(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(self.producer.as_mut().ok_or(NOT_OPEN)?.flush()?)
    }
}

impl<T> fmt::Debug for KafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KafkaSink")
            .field("brokers", &self.brokers)
            .field("topic", &self.topic)
            .field("timestamps", &self.timestamps)
            .finish_non_exhaustive()
    }
}
