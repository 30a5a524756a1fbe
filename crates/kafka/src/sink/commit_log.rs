//! The compacted topic that says who owns a transactional id, and what it last committed.
//!
//! Each id has two keys, in partition 0. `ID/marker` is written inside each transaction.
//! `ID/owner` is written outside any, by a run that is about to take the id over.

use std::task::Waker;
use std::time::Duration;

use highwater_time::BoxError;
use rdkafka::consumer::Consumer;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::{Offset, TopicPartitionList};

use super::link::{Link, Wait};
use super::message::Encoded;
use super::producer::{Failure, Producer};
use super::round::Progress;
use crate::client::{close_in_background, consumer, drain_events};
use crate::queue::{Fetcher, Queue};

const PARTITION: i32 = 0;
const MARKER: &str = "marker";
const OWNER: &str = "owner";

/// How far from the end a search for a key starts. The topic is compacted only now and then.
const FIRST_SPAN: i64 = 256;

/// How many messages are taken from the client at a time.
const BATCH: usize = 1024;

pub(super) struct CommitLog {
    pub link: Link,
    pub topic: String,
    /// The transactional id.
    pub id: String,
}

impl CommitLog {
    /// Output whose marker is lost stops a restart, so the two are replicated alike.
    pub fn create_if_missing(&self, producer: &mut Producer, output: &str) -> Result<(), BoxError> {
        if !producer.has_topic(&self.topic, Duration::ZERO)? {
            producer.create_compacted(&self.topic, output).map_err(|reason| {
                format!(
                    "cannot create the Kafka topic {:?}, which records what is committed: \
                     {reason}; create it with `cleanup.policy=compact`, or name another with \
                     `commit_topic`",
                    self.topic
                )
            })?;
        }
        producer.require_topic(&self.topic)?;
        let [ours, theirs] = [&*self.topic, output].map(|topic| producer.replicas(topic));
        if ours < theirs {
            let problem = "the Kafka topic for markers has fewer replicas than the output";
            tracing::warn!(topic = self.topic, replicas = ours, needed = theirs, "{problem}");
        }
        Ok(())
    }

    /// `producer` is one without transactions.
    pub fn claim(&self, producer: &mut Producer, run: &str) -> Result<(), Failure> {
        self.put(producer, OWNER, run.into())?;
        producer.flush()
    }

    /// Adds the marker to the producer's open transaction.
    pub fn mark(&self, producer: &mut Producer, marker: &Progress) -> Result<(), Failure> {
        let json = serde_json::to_vec(marker).map_err(|it| Failure::new(None, it.to_string()))?;
        self.put(producer, MARKER, json)
    }

    fn put(&self, producer: &mut Producer, name: &str, value: Vec<u8>) -> Result<(), Failure> {
        let (key, value) = (Some(key(&self.id, name).into()), Some(value.into()));
        producer.send(&self.topic, Some(PARTITION), &Encoded { key, value, ..Encoded::default() })
    }

    /// The run that claimed the id last. No open transaction holds this up.
    pub fn owner(&self) -> Result<Option<Vec<u8>>, BoxError> {
        self.latest(OWNER, "read_uncommitted")
    }

    pub fn marker(&self) -> Result<Option<Progress>, BoxError> {
        let json = self.latest(MARKER, "read_committed")?;
        json.map(|json| serde_json::from_slice(&json)).transpose().map_err(|error| {
            let (id, topic) = (&self.id, &self.topic);
            format!("cannot read the marker of {id:?} in the Kafka topic {topic:?}: {error}").into()
        })
    }

    fn latest(&self, name: &str, isolation: &str) -> Result<Option<Vec<u8>>, BoxError> {
        // Another id's open transaction would hide the markers that come after its start.
        let (first, mut end) = self.read("read_uncommitted", |reader| reader.offsets())?;
        let (key, mut span) = (key(&self.id, name), FIRST_SPAN);
        while first < end {
            let from = end.saturating_sub(span).max(first);
            if let Some(found) = self.read(isolation, |reader| reader.last(&key, from, end))? {
                return Ok(found);
            }
            (end, span) = (from, span.saturating_mul(16));
        }
        Ok(None)
    }

    fn read<R>(
        &self,
        isolation: &str,
        read: impl FnOnce(&mut Reader<'_>) -> Result<R, BoxError>,
    ) -> Result<R, BoxError> {
        let mut config = self.link.config(&[])?;
        // The client demands a group, but never joins it or commits to it.
        config.set("group.id", &self.id).set("enable.auto.commit", "false");
        config.set("isolation.level", isolation).set("enable.partition.eof", "true");
        config.set("auto.offset.reset", "earliest").set("fetch.wait.max.ms", "10");
        let fetcher = Fetcher::new(consumer(&self.link.brokers, &config)?);
        let wait = self.link.wait_for("its commit topic to be readable to the end");
        let mut reader = Reader { log: self, fetcher, wait };
        let outcome = read(&mut reader);
        close_in_background(reader.fetcher);
        outcome
    }
}

fn key(id: &str, name: &str) -> Vec<u8> {
    format!("{id}/{name}").into_bytes()
}

struct Reader<'a> {
    log: &'a CommitLog,
    fetcher: Fetcher,
    wait: Wait<'a>,
}

impl Reader<'_> {
    /// The first offset, and the end of what this reader may see.
    fn offsets(&mut self) -> Result<(i64, i64), BoxError> {
        loop {
            let limit = self.wait.request_limit();
            match self.fetcher.client.fetch_watermarks(&self.log.topic, PARTITION, limit) {
                Ok(offsets) => return Ok(offsets),
                Err(error) => self.bear(error.rdkafka_error_code())?,
            }
        }
    }

    /// The key's last value between two offsets. `Some(None)` is a tombstone.
    fn last(
        &mut self,
        key: &[u8],
        from: i64,
        end: i64,
    ) -> Result<Option<Option<Vec<u8>>>, BoxError> {
        let queue =
            Queue::split_off(&self.fetcher, &self.log.topic, PARTITION, Waker::noop().clone());
        let queue = queue.ok_or("the Kafka client has no queue for the markers")?;
        let mut fetched = TopicPartitionList::new();
        fetched.add_partition_offset(&self.log.topic, PARTITION, Offset::Offset(from))?;
        self.fetcher.reassign(&TopicPartitionList::new(), &fetched)?;
        let mut last = None;
        loop {
            let messages = queue.take(BATCH);
            for message in &messages {
                match message.error() {
                    None | Some(RDKafkaErrorCode::PartitionEOF) if message.offset() >= end => {
                        return Ok(last);
                    }
                    None if message.key() == Some(key) => {
                        last = Some(message.value().map(Vec::from))
                    }
                    // Short of the end, it only says where an open transaction begins.
                    None | Some(RDKafkaErrorCode::PartitionEOF) => {}
                    code => self.bear(code)?,
                }
            }
            if messages.is_empty() {
                self.bear(None)?;
            }
        }
    }

    /// Waits, unless there is an error that no outage explains.
    fn bear(&mut self, code: Option<RDKafkaErrorCode>) -> Result<(), BoxError> {
        use RDKafkaErrorCode::*;
        // A broker that has just started may not know the topic yet.
        let is_gone =
            matches!(code, Some(UnknownTopic | UnknownPartition | UnknownTopicOrPartition))
                && self.wait.elapsed() > Duration::from_secs(60);
        if let Some(code) =
            code.filter(|code| is_gone || matches!(code, TopicAuthorizationFailed | Fatal))
        {
            let text = format!("cannot read the Kafka topic {:?}: {code}", self.log.topic);
            return Err(Failure::new(Some(code), text).into());
        }
        drain_events(&self.fetcher.client);
        Ok(self.wait.pause(self.fetcher.client.context())?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_keys_are_those_that_earlier_versions_wrote() {
        assert_eq!(key("job", MARKER), b"job/marker");
        assert_eq!(key("job", OWNER), b"job/owner");
    }
}
