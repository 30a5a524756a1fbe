//! Holds messages back until a checkpoint has them, since Kafka cannot resume a transaction.

use std::collections::BTreeMap;
use std::{fmt, mem};

use highwater_core::{SinkContext, TwoPhaseSink};
use highwater_time::BoxError;

use super::commit_log::CommitLog;
use super::committer::Committer;
use super::message::Encoded;
use super::round::{KafkaTransaction, Marker};
use super::{KafkaSink, NOT_OPEN};
use crate::names::is_name;

/// Leaves room in a topic's name for what is put around the id.
const LONGEST_ID: usize = 200;

/// A sink whose messages a `read_committed` consumer gets exactly once. It is made by
/// [`KafkaSink::exactly_once`], for `Stream::sink_exactly_once`.
///
/// Messages wait in memory and are stored in the next checkpoint. Then they are sent in a Kafka
/// transaction, or in several if one would take too long. Each has a marker, by which a restart
/// knows what is left to send. A job that
/// starts with the same id fences this one, which fails when it next has something to commit.
///
/// Give all processes of a cluster the same id. Each makes a transactional id of its own from it.
pub struct ExactlyOnceKafkaSink<T> {
    sink: KafkaSink<T>,
    id: String,
    commit_topic: Option<String>,
    /// This process's, if it had to be started before the sink was opened.
    early: Option<Committer>,
    open: Option<Open>,
}

struct Open {
    committer: Committer,
    /// Of the round that was prepared last.
    marker: Marker,
    messages: Vec<Encoded>,
}

impl<T: 'static> ExactlyOnceKafkaSink<T> {
    pub(super) fn new(sink: KafkaSink<T>, id: String) -> Self {
        Self { sink, id, commit_topic: None, early: None, open: None }
    }

    /// Names the topic for the markers, which is `highwater-commits-ID` by default. It is created
    /// if it is missing. One that you create needs `cleanup.policy=compact`.
    ///
    /// Sinks can share one, but then a sink that starts waits for the others' open transactions.
    #[must_use]
    pub fn commit_topic(mut self, topic: impl Into<String>) -> Self {
        self.commit_topic = Some(topic.into());
        self
    }

    /// The one place where the user's id becomes names in Kafka.
    fn commit_log(&self, process: usize, cx: &SinkContext<'_>) -> Result<CommitLog, BoxError> {
        let id = self.id.clone();
        if !is_name(&id, LONGEST_ID) {
            return Err(format!(
                "{id:?} cannot be the id of an exactly-once Kafka sink; use 1 to {LONGEST_ID} \
                 ASCII letters, digits, `.`, `_` and `-`"
            )
            .into());
        }
        let topic = self.commit_topic.clone().unwrap_or_else(|| format!("highwater-commits-{id}"));
        if topic == self.sink.topic {
            let problem = "cannot hold both the output and its markers; change `commit_topic`";
            return Err(format!("the Kafka topic {topic:?} {problem}").into());
        }
        // No user's id has a `#`, so this is never another sink's.
        let id = if process == 0 { id } else { format!("{id}#{process}") };
        Ok(CommitLog { link: self.sink.link(cx), topic, id })
    }

    fn take_over(&self, process: usize, cx: &SinkContext<'_>) -> Result<Committer, BoxError> {
        Committer::start(self.commit_log(process, cx)?, &self.sink.topic)
    }
}

impl<T: 'static> TwoPhaseSink<T> for ExactlyOnceKafkaSink<T> {
    type Transaction = KafkaTransaction;

    fn open(
        &mut self,
        restored: Option<KafkaTransaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        let mut committer =
            self.early.take().map_or_else(|| self.take_over(cx.process(), cx), Ok)?;
        let marker = match restored {
            Some(round) => committer.recover(&round).map(|()| round.after)?,
            None => committer.start_afresh()?,
        };
        self.open = Some(Open { committer, marker, messages: Vec::new() });
        Ok(())
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let message = self.sink.encode(&record, cx)?;
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        open.committer.producer.check(message.topic_or(&self.sink.topic), &message)?;
        open.messages.push(message);
        Ok(())
    }

    fn prepare(&mut self, _: &SinkContext<'_>) -> Result<KafkaTransaction, BoxError> {
        let open = self.open.as_mut().ok_or(NOT_OPEN)?;
        let (before, messages) = (open.marker.clone(), mem::take(&mut open.messages));
        if !messages.is_empty() {
            open.marker = Marker { epoch: before.epoch + 1, run: open.committer.run.clone() };
        }
        let (after, topic) = (open.marker.clone(), self.sink.topic.clone());
        Ok(KafkaTransaction { before, after, topic, messages })
    }

    fn commit(&mut self, round: KafkaTransaction, _: &SinkContext<'_>) -> Result<(), BoxError> {
        self.open.as_mut().ok_or(NOT_OPEN)?.committer.commit(&round)
    }

    fn commit_departed(
        &mut self,
        rounds: &mut BTreeMap<usize, KafkaTransaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        // All are fenced first: a transaction left open under any id would hide the others' markers.
        self.early = Some(self.take_over(cx.process(), cx)?);
        let committers = rounds.keys().map(|&process| self.take_over(process, cx));
        let committers = committers.collect::<Result<Vec<_>, _>>()?;
        for (mut committer, round) in committers.into_iter().zip(rounds.values_mut()) {
            committer.recover(round)?;
            (round.before, round.messages) = (round.after.clone(), Vec::new());
        }
        Ok(())
    }
}

impl<T> fmt::Debug for ExactlyOnceKafkaSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExactlyOnceKafkaSink")
            .field("sink", &self.sink)
            .field("id", &self.id)
            .field("commit_topic", &self.commit_topic)
            .finish_non_exhaustive()
    }
}
