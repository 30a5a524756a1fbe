//! Owns a transactional id, and commits each round under it once, whatever happens on the way.
//!
//! A broker fences a producer both when another takes its id and when its transaction times out. To
//! tell the two apart, a run writes down its claim before it takes the id. So a fenced run that
//! finds its own claim to be the latest may start a new producer, and any other must stop.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant, SystemTime};

use highwater_time::BoxError;

use super::commit_log::CommitLog;
use super::message::Encoded;
use super::producer::{Failure, Producer};
use super::round::{KafkaTransaction, Marker, Progress};

/// How long a job that is starting waits for its id. A cluster's first transaction is slow.
const TIME_TO_START: Duration = Duration::from_secs(60);

/// The most bytes that a transaction sends before it first looks at the time.
const FIRST_SLICE: usize = 256 << 10;

/// How many transactions in a row may be lost. The last few have one message each.
const MOST_LOSSES: u32 = 6;

pub(super) struct Committer {
    log: CommitLog,
    /// Differs with every start of a job.
    pub run: String,
    pub producer: Producer,
    /// Shrinks from [`FIRST_SLICE`] when a transaction is lost, and grows back.
    first_slice: usize,
    /// Since the last commit.
    losses: u32,
}

impl Committer {
    /// Takes the id from whoever has it. Nobody is fenced unless `topic` is there.
    pub fn start(log: CommitLog, topic: &str) -> Result<Self, BoxError> {
        let run = format!("{:016x}", RandomState::new().hash_one(SystemTime::now()));
        let mut plain = Producer::start(&log.link, topic)?;
        let producer = Producer::new(&log.link, Some(&log.id))?;
        log.create_if_missing(&mut plain, topic)?;
        log.claim(&mut plain, &run)?;
        producer.take_over(Some(TIME_TO_START)).map_err(|Failure { text, .. }| {
            format!(
                "cannot start Kafka transactions as {:?}: {text}; check that the cluster has \
                 enough brokers for its `transaction.state.log.*` settings, and allows the id",
                log.id
            )
        })?;
        Ok(Self { log, run, producer, first_slice: FIRST_SLICE, losses: 0 })
    }

    /// Commits a first marker, so that a restart which finds none knows that it was lost.
    pub fn start_afresh(&mut self) -> Result<Marker, BoxError> {
        let first = Marker { epoch: 0, run: self.run.clone() };
        if let Some(epoch @ 1..) = self.log.marker()?.map(|latest| latest.marker.epoch) {
            tracing::warn!(
                id = self.log.id,
                transactions = epoch,
                "the Kafka sink starts without a checkpoint, and adds to an earlier job's output"
            );
        }
        while let Err(failure) = self.transact(&first, "", &[], 0) {
            self.replace_producer(failure)?;
        }
        Ok(first)
    }

    /// Commits what earlier runs have left of a checkpoint's round.
    pub fn recover(&mut self, round: &KafkaTransaction) -> Result<(), BoxError> {
        self.commit_from(round, self.committed(round)?)
    }

    pub fn commit(&mut self, round: &KafkaTransaction) -> Result<(), BoxError> {
        self.commit_from(round, 0)
    }

    fn commit_from(&mut self, round: &KafkaTransaction, mut sent: usize) -> Result<(), BoxError> {
        let KafkaTransaction { after, topic, messages, .. } = round;
        while sent < messages.len() {
            // A new producer knows no limits, and would wait a long time for a topic that has gone.
            for message in &messages[sent..] {
                self.producer.require_topic(message.topic_or(topic))?;
            }
            sent = match self.transact(after, topic, messages, sent) {
                Ok(sent) => sent,
                Err(failure) => {
                    self.replace_producer(failure)?;
                    self.committed(round)?
                }
            };
        }
        Ok(())
    }

    /// Commits as many messages after the first `sent` as there is time for, and returns where
    /// they end.
    fn transact(
        &mut self,
        marker: &Marker,
        topic: &str,
        messages: &[Encoded],
        sent: usize,
    ) -> Result<usize, Failure> {
        // The slice that runs past this takes about as long again, which leaves half to commit in.
        let deadline = Instant::now() + self.producer.transaction_timeout / 4;
        self.producer.begin()?;
        let outcome = self.send_slices(topic, &messages[sent..], deadline).and_then(|count| {
            let sent = sent + count;
            let progress =
                Progress { marker: marker.clone(), sent: (sent < messages.len()).then_some(sent) };
            self.log.mark(&mut self.producer, &progress)?;
            self.producer.commit().map(|()| sent)
        });
        let sent = outcome.inspect_err(|_| self.producer.try_to_abort())?;
        self.losses = 0;
        if Instant::now() < deadline {
            self.first_slice = (2 * self.first_slice).min(FIRST_SLICE);
        }
        Ok(sent)
    }

    /// Sends slices of doubling size until the deadline, or after a loss just one. Returns the
    /// number of messages.
    fn send_slices(
        &mut self,
        topic: &str,
        messages: &[Encoded],
        deadline: Instant,
    ) -> Result<usize, Failure> {
        let (mut bytes, mut slice_end) = (0, self.first_slice);
        for (count, message) in messages.iter().enumerate() {
            if bytes >= slice_end {
                self.producer.flush()?;
                if self.losses > 0 || Instant::now() >= deadline {
                    return Ok(count);
                }
                slice_end = 2 * bytes;
            }
            self.producer.send(message.topic_or(topic), None, message)?;
            bytes += message.size();
        }
        Ok(messages.len())
    }

    /// Afterwards the failed transaction is either committed or aborted, for good.
    fn replace_producer(&mut self, mut failure: Failure) -> Result<(), BoxError> {
        const WAY_OUT: &str = "a restart from the checkpoint then sends what is left";
        if failure.is_refused_message() {
            return Err(format!("{}; {WAY_OUT}", failure.text).into());
        }
        self.losses += 1;
        self.first_slice = (self.first_slice / 16).max(1);
        while failure.is_lost_transaction() {
            self.check_claim()?;
            let (id, reason) = (&self.log.id, &failure.text);
            if self.losses >= MOST_LOSSES {
                return Err(format!(
                    "{MOST_LOSSES} Kafka transactions of {id:?} in a row were cut short, the last \
                     with one message: {reason}; raise the property `transaction.timeout.ms`, or \
                     check the brokers; {WAY_OUT}"
                )
                .into());
            }
            tracing::warn!(id, reason, "a Kafka transaction was cut short, and is taken up again");
            self.producer = Producer::new(&self.log.link, Some(id))?;
            match self.producer.take_over(None) {
                // A run that claimed the id just now finds its own claim, and takes the id back.
                Ok(()) => return self.check_claim(),
                Err(next) => failure = next,
            }
        }
        Err(failure.into())
    }

    fn check_claim(&self) -> Result<(), BoxError> {
        let CommitLog { id, topic, .. } = &self.log;
        let problem = match self.log.owner()? {
            Some(owner) if owner == self.run.as_bytes() => return Ok(()),
            Some(_) => "another job has started with it; stop this one, or give each its own id",
            None => &format!("its claim is lost from the topic {topic:?}, which must be compacted"),
        };
        Err(format!("the Kafka sink is fenced off from the id {id:?}: {problem}").into())
    }

    fn committed(&self, round: &KafkaTransaction) -> Result<usize, BoxError> {
        round.committed(self.log.marker()?.as_ref()).map_err(|problem| {
            let CommitLog { id, topic, .. } = &self.log;
            format!(
                "the marker of {id:?} in the Kafka topic {topic:?} {problem}; use the latest \
                 checkpoint with the same id and commit topic, or give up exactly-once for one \
                 start with `Checkpoints::discard_state`"
            )
            .into()
        })
    }
}
