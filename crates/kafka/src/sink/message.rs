//! One outgoing message: as the user fills it in, and as it is sent and stored.

use highwater_formats::{EventRow, OutputTimestamp};
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The header that keeps a timestamp which the topic would refuse, in decimal milliseconds.
pub(super) const OWN_TIMESTAMP: &str = "highwater-timestamp";

/// The message that a record becomes. It starts with no key, no value and no headers. One that is
/// left without a value is a tombstone.
#[derive(Debug)]
pub struct KafkaMessage {
    encoded: Encoded,
    strategy: Option<OutputTimestamp>,
    record_time: Option<Timestamp>,
    row_time: Option<Timestamp>,
    now: Timestamp,
}

/// Checkpoints hold these, so the fields keep their names and meanings.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Encoded {
    /// Absent for the sink's own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topic: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<ByteBuf>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<Header>,
    /// Absent for the time of sending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub millis: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Header {
    pub name: String,
    pub value: ByteBuf,
}

impl KafkaMessage {
    pub(super) fn new(
        strategy: Option<OutputTimestamp>,
        record_time: Option<Timestamp>,
        now: Timestamp,
    ) -> Self {
        Self { encoded: Encoded::default(), strategy, record_time, row_time: None, now }
    }

    /// Sets the key, which picks the partition.
    pub fn key(&mut self, key: impl AsRef<[u8]>) -> &mut Self {
        self.encoded.key = Some(key.as_ref().to_vec().into());
        self
    }

    /// Sets the value to these bytes.
    pub fn value(&mut self, value: impl AsRef<[u8]>) -> &mut Self {
        self.encoded.value = Some(value.as_ref().to_vec().into());
        self
    }

    /// Sets the value to `row` as JSON. If the sink has an
    /// [output timestamp](crate::KafkaSink::output_timestamp),
    /// the row must be an object, and gets its times as in [`OutputTimestamp::stamp_json`].
    pub fn json(&mut self, row: &impl Serialize) -> Result<(), BoxError> {
        let mut json = Vec::with_capacity(128);
        match self.strategy {
            Some(strategy) => {
                let time = strategy.stamp_json(row, self.record_time, self.now, &mut json)?;
                self.row_time = Some(time);
            }
            None => serde_json::to_writer(&mut json, row)
                .map_err(|error| format!("cannot write a record as JSON: {error}"))?,
        }
        self.encoded.value = Some(json.into());
        Ok(())
    }

    /// Adds a header. A name may be given more than once.
    pub fn header(&mut self, name: impl Into<String>, value: impl AsRef<[u8]>) -> &mut Self {
        let (name, value) = (name.into(), value.as_ref().to_vec().into());
        self.encoded.headers.push(Header { name, value });
        self
    }

    /// Sends the message to this topic, which must exist, instead of the sink's.
    pub fn topic(&mut self, topic: impl Into<String>) -> &mut Self {
        self.encoded.topic = Some(topic.into());
        self
    }

    /// Gives the row's own time to [`OutputTimestamp::RowEventTime`], which finds it by itself only
    /// in a [JSON value](Self::json). Other strategies ignore it.
    pub fn row_event_time(&mut self, time: Timestamp) -> &mut Self {
        self.row_time = Some(time);
        self
    }

    pub(super) fn finish(mut self) -> Result<Encoded, BoxError> {
        if let Some(strategy) = self.strategy {
            let time = strategy.stamp(&mut RowTime(self.row_time), self.record_time, self.now)?;
            // librdkafka would replace 0 with the time of sending.
            self.encoded.millis = Some(time.as_millis().max(1));
        }
        Ok(self.encoded)
    }
}

impl Encoded {
    pub fn topic_or<'a>(&'a self, default: &'a str) -> &'a str {
        self.topic.as_deref().unwrap_or(default)
    }

    /// No less than librdkafka counts against `message.max.bytes`.
    pub fn size(&self) -> usize {
        const RECORD_FRAMING: usize = 36;
        const HEADER_FRAMING: usize = 10;
        const LONGEST_NUMBER: usize = 19;
        let parts = self.key.iter().chain(&self.value).map(|part| part.len());
        let headers = self.headers.iter().map(|it| it.name.len() + it.value.len() + HEADER_FRAMING);
        // Whether it needs that header is known only as it is sent.
        let moved = self.millis.map(|_| OWN_TIMESTAMP.len() + LONGEST_NUMBER + HEADER_FRAMING);
        RECORD_FRAMING + parts.chain(headers).chain(moved).sum::<usize>()
    }
}

/// Stands in for a row whose bytes are already written.
struct RowTime(Option<Timestamp>);

impl EventRow for RowTime {
    fn event_time(&self) -> Option<Timestamp> {
        self.0
    }

    fn set_event_time(&mut self, _: Timestamp) {}

    fn set_ingestion_time(&mut self, _: Timestamp) {}
}
