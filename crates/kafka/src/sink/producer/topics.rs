//! Finds out whether the brokers answer, whether a topic exists, and what it accepts.

use std::collections::HashMap;
use std::time::Duration;

use highwater_time::BoxError;
use rdkafka::error::RDKafkaErrorCode;
use rdkafka::producer::Producer as _;

use super::Producer;
use super::limits::Limits;
use crate::admin;
use crate::client::{SPREAD, START, is_passing, missing_topic};
use crate::names::check_topic;

const TIME_TO_CREATE: Duration = Duration::from_secs(15);

impl Producer {
    /// Fails unless a broker answers soon.
    pub(super) fn reach(&self, topic: &str) -> Result<(), BoxError> {
        check_topic(topic)?;
        let mut wait = self.link.wait_for("a first answer");
        loop {
            let limit = wait.request_limit().min(START.saturating_sub(wait.elapsed()));
            let Err(error) = self.client.client().fetch_metadata(Some(topic), limit) else {
                wait.end(self.context());
                return Ok(());
            };
            self.poll();
            self.context().give_up_at_start(&error, wait.elapsed())?;
            wait.pause(self.context())?;
        }
    }

    pub(in crate::sink) fn require_topic(&mut self, topic: &str) -> Result<(), BoxError> {
        if !self.topics.contains_key(topic) && !self.has_topic(topic, SPREAD)? {
            return Err(missing_topic(&self.link.brokers, topic).into());
        }
        Ok(())
    }

    /// Believes that a topic is missing once the brokers have said so for `doubt`.
    pub(in crate::sink) fn has_topic(
        &mut self,
        topic: &str,
        doubt: Duration,
    ) -> Result<bool, BoxError> {
        check_topic(topic)?;
        let (mut wait, mut missing_since) = (self.link.wait_for("news of a topic"), None);
        let limits = loop {
            let answer = self.client.client().fetch_metadata(Some(topic), wait.request_limit());
            self.poll();
            let found = answer.as_ref().ok().and_then(|all| all.topics().first());
            match found.map(|found| found.error().map(RDKafkaErrorCode::from)) {
                Some(None) => {
                    let partitions = found.into_iter().flat_map(|found| found.partitions());
                    let replicas = partitions.map(|it| it.replicas().len()).max().unwrap_or(1);
                    if let Some(settings) = self.settings(topic, wait.request_limit()) {
                        break Some(Limits::new(replicas, &settings));
                    }
                }
                Some(Some(RDKafkaErrorCode::UnknownTopicOrPartition)) => {
                    if wait.elapsed() >= *missing_since.get_or_insert(wait.elapsed()) + doubt {
                        break None;
                    }
                }
                None | Some(Some(RDKafkaErrorCode::LeaderNotAvailable)) => missing_since = None,
                Some(Some(code)) => {
                    let text = format!("cannot use the Kafka topic {topic:?}: {code}");
                    return Err(super::Failure::new(Some(code), text).into());
                }
            }
            wait.pause(self.context())?;
        };
        wait.end(self.context());
        let exists = limits.is_some();
        self.topics.extend(limits.map(|limits| (topic.to_owned(), limits)));
        Ok(exists)
    }

    /// `None` if there is no answer yet. A user who may not read them can still write.
    fn settings(&self, topic: &str, limit: Duration) -> Option<HashMap<String, String>> {
        match admin::topic_settings(self.client.client(), topic, limit) {
            Ok(settings) => Some(settings),
            Err(code) if is_passing(code) => None,
            Err(code) => {
                tracing::warn!(topic, %code, "cannot read the Kafka topic's limits, so assuming defaults");
                Some(HashMap::new())
            }
        }
    }

    /// Of a topic that has been found.
    pub(in crate::sink) fn replicas(&self, topic: &str) -> usize {
        self.topics.get(topic).map_or(1, |limits| limits.replicas)
    }

    /// Creates a compacted topic that is replicated as `model` is, which has been found.
    pub(in crate::sink) fn create_compacted(
        &mut self,
        topic: &str,
        model: &str,
    ) -> Result<(), BoxError> {
        let mut settings = vec![("cleanup.policy", "compact")];
        let in_sync = self.topics.get(model).and_then(|limits| limits.min_in_sync.as_deref());
        settings.extend(in_sync.map(|count| ("min.insync.replicas", count)));
        let (client, replicas) = (self.client.client(), self.replicas(model));
        let mut wait = self.link.wait_for("a topic to be created");
        loop {
            match admin::create_topic(client, topic, replicas, &settings, wait.request_limit()) {
                Ok(()) | Err(RDKafkaErrorCode::TopicAlreadyExists) => break,
                Err(code) if is_passing(code) && wait.elapsed() < TIME_TO_CREATE => {}
                Err(code) => return Err(code.to_string().into()),
            }
            self.poll();
            wait.pause(self.context())?;
        }
        // The controller confirms it before a busy broker knows of it.
        self.has_topic(topic, TIME_TO_CREATE).map(drop)
    }
}
