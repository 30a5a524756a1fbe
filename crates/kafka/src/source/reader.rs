//! Reads one partition from its queue in the client.

use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::task::Waker;
use std::time::{Duration, Instant};
use std::{fmt, mem};

use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_time::{Backlog, BoxError};
use rdkafka::error::RDKafkaErrorCode;

use super::metadata_thread::SURVEY_INTERVAL;
use super::partition::{Address, KafkaPosition};
use super::shared_state::{Request, SharedState, Sighting};
use super::{Decode, KafkaKey, KafkaRecord};
use crate::admin::TopicId;
use crate::client::is_passing;
use crate::queue::Queue;

/// A partition whose end was last measured this long ago counts as out of reach.
const STALE: Duration = Duration::from_secs(1);

/// Reads one partition of a [`KafkaSource`](super::KafkaSource).
pub struct KafkaReader<V> {
    pub(super) address: Address,
    pub(super) topic: Arc<str>,
    pub(super) topic_id: Option<TopicId>,
    pub(super) next: i64,
    /// Where a bounded read stops. If none was saved, the first sighting gives it.
    pub(super) end: Option<i64>,
    pub(super) rules: Rules,
    pub(super) decode: Arc<Decode<V>>,
    pub(super) waker: Waker,
    pub(super) shared_state: Arc<SharedState>,
    pub(super) state: State,
    /// Last, so that the metadata thread outlives the queue, and is the one to close the client.
    pub(super) requests: Sender<Request>,
}

pub(super) struct Rules {
    /// The offset that only stands for the oldest message, so that to miss it loses nothing.
    pub nominal_start: Option<i64>,
    pub is_bounded: bool,
    pub was_followed: bool,
    /// A checkpoint has the partition, but the source no longer selects its topic.
    pub is_left_out: bool,
    pub skips_removed: bool,
    /// The user has not named the topic, so the job can do without it.
    pub may_vanish: bool,
}

#[derive(Default)]
pub(super) struct State {
    queue: Option<Queue>,
    /// The broker does not have `next`, and has been asked where the partition begins.
    is_lost: bool,
    has_vanished: bool,
    latest_end: i64,
    /// When the first read began, by which time `end` had been measured.
    since: Option<Instant>,
    /// The latest read's records: each one's offset, and where its value ends in `values`.
    pushed: Vec<(i64, usize)>,
    values: Vec<u8>,
}

fn origin(offset: i64, value: &[u8]) -> Origin {
    Origin::new(format!("offset {offset}"), value)
}

impl<V: Send + 'static> Reader for KafkaReader<V> {
    type Item = KafkaRecord<V>;
    type Position = KafkaPosition;

    fn read(&mut self, out: &mut SourceOutput<'_, Self::Item>) -> Result<ReadStatus, BoxError> {
        self.state.pushed.clear();
        self.state.values.clear();
        if self.rules.is_left_out {
            out.mark_idle();
            return Ok(if self.rules.is_bounded { ReadStatus::End } else { ReadStatus::Pending });
        }
        let (sighting, trouble, is_awaited) = {
            let mut news = self.shared_state.news.lock();
            if let Some(failure) = &news.failure {
                return Err(failure.clone().into());
            }
            let (trouble, is_awaited) =
                (news.trouble.clone(), news.awaited.contains_key(&self.address));
            let sighting = news.sightings.get_mut(&self.address);
            (
                sighting.map(|seen| Sighting { oldest: seen.oldest.take(), ..*seen }),
                trouble,
                is_awaited,
            )
        };
        sighting.map_or(Ok(()), |seen| self.require_same_topic(seen))?;
        if self.rules.is_bounded {
            self.end = self.end.or(sighting.map(|seen| seen.end));
        }
        if let Some(Sighting { oldest: Some(oldest), end, .. }) = sighting {
            self.find_way_back(oldest, end)?;
        }
        if self.end.is_some_and(|end| self.next == end) {
            return Ok(ReadStatus::End);
        }
        if is_awaited {
            out.report_outage(trouble.unwrap_or_else(|| "this process has yet to find it".into()));
            return Ok(ReadStatus::RetryIn(SURVEY_INTERVAL));
        }
        if sighting.is_none() && self.rules.is_bounded {
            return self.end_without_topic();
        }
        if self.state.queue.is_none() {
            self.attach()?;
        }
        let status = self.take_messages(out)?;
        match sighting {
            Some(sighting) => self.report(sighting, trouble, out),
            // What the client has fetched is read first.
            None if status == ReadStatus::More => {}
            None => self.report_deletion(out)?,
        }
        Ok(status)
    }

    fn position(&self) -> KafkaPosition {
        KafkaPosition {
            next: self.next,
            topic_id: self.topic_id,
            is_left_out: self.rules.is_left_out,
            was_followed: self.rules.was_followed,
        }
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        let State { pushed, values, .. } = &self.state;
        let (&(offset, end), before) = (pushed.get(index)?, index.checked_sub(1));
        Some(origin(offset, &values[before.map_or(0, |before| pushed[before].1)..end]))
    }
}

impl<V> KafkaReader<V> {
    fn ask(&self, request: Request) {
        // If the metadata thread has ended, it has posted why.
        let _ = self.requests.send(request);
    }

    fn attach(&mut self) -> Result<(), BoxError> {
        let fetcher =
            self.shared_state.fetcher.lock().clone().ok_or("the Kafka client has closed")?;
        let queue = Queue::split_off(&fetcher, &self.topic, self.address.1, self.waker.clone());
        self.state.queue = Some(queue.ok_or("the Kafka client has no queue for this partition")?);
        self.ask(Request::Fetch(self.address.clone(), self.next));
        Ok(())
    }

    fn take_messages(
        &mut self,
        out: &mut SourceOutput<'_, KafkaRecord<V>>,
    ) -> Result<ReadStatus, BoxError> {
        let State { queue, pushed, values, is_lost, .. } = &mut self.state;
        let (end, room) = (self.end.unwrap_or(i64::MAX), out.room());
        let messages = queue.as_ref().map_or_else(Vec::new, |queue| queue.take(room));
        for message in &messages {
            let (offset, payload) = (message.offset(), message.value());
            match message.error() {
                None => {}
                // Markers and compaction leave holes, so only this says that the end is reached. It
                // also comes where an open transaction begins, and the rest then follows later.
                Some(RDKafkaErrorCode::PartitionEOF) => {
                    self.next = offset.min(end).max(self.next);
                    if self.next >= end {
                        return Ok(ReadStatus::End);
                    }
                    continue;
                }
                Some(code) if is_lack_of_offset(code) => {
                    if !mem::replace(is_lost, true) {
                        let _ = self.requests.send(Request::FindOldest(self.address.clone()));
                    }
                    continue;
                }
                // The client tries again by itself, and the survey reports an outage.
                Some(code) if is_passing(code) => continue,
                Some(code) => {
                    let reason = String::from_utf8_lossy(payload.unwrap_or_default());
                    return Err(
                        format!("cannot fetch offset {}: {code}: {reason}", self.next).into()
                    );
                }
            }
            if offset >= end {
                self.next = self.next.max(end);
                return Ok(ReadStatus::End);
            }
            self.next = offset + 1;
            match payload.map(&*self.decode).transpose() {
                Err(cause) => {
                    out.report_unreadable(origin(offset, payload.unwrap_or_default()), cause)
                }
                Ok(value) => {
                    values.extend_from_slice(payload.unwrap_or_default());
                    pushed.push((offset, values.len()));
                    let record = KafkaRecord {
                        topic: Arc::clone(&self.topic),
                        partition: self.address.1,
                        offset,
                        key: message.key().map(KafkaKey::from),
                        headers: message.headers(),
                        timestamp: message.timestamp(),
                        value,
                    };
                    match record.timestamp {
                        Some(stamp) => out.emit_at(record, stamp.time()),
                        None => out.emit(record),
                    }
                }
            }
            if self.next == end {
                return Ok(ReadStatus::End);
            }
        }
        Ok(match messages.len() < room {
            true => ReadStatus::RetryIn(SURVEY_INTERVAL),
            false => ReadStatus::More,
        })
    }

    /// Offsets mean nothing in a new topic of the same name, and the client stops fetching silently.
    fn require_same_topic(&mut self, seen: Sighting) -> Result<(), BoxError> {
        let State { latest_end, has_vanished, since, .. } = &mut self.state;
        let has_shrunk = seen.end < mem::replace(latest_end, seen.end);
        let is_fresh = seen.asked > *since.get_or_insert_with(Instant::now);
        let is_short = is_fresh && self.end.is_some_and(|end| seen.end < end && self.next < end);
        let is_same = self.topic_id.zip(seen.topic_id).map(|(ours, theirs)| ours == theirs);
        if !is_same.unwrap_or(!*has_vanished) {
            return Err(self.gone("was deleted and made anew"));
        }
        if is_short || has_shrunk && seen.end < self.next {
            return Err(self.gone("was truncated, or deleted and made anew"));
        }
        (*has_vanished, self.topic_id) = (false, self.topic_id.or(seen.topic_id));
        Ok(())
    }

    fn gone(&self, problem: &str) -> BoxError {
        let next = self.next;
        format!("its topic {problem}, so offset {next} is gone; start without the checkpoint")
            .into()
    }

    /// The broker had no `next`, and now has the offsets from `oldest` up to `end`.
    fn find_way_back(&mut self, oldest: i64, end: i64) -> Result<(), BoxError> {
        let next = self.next;
        if next >= oldest {
            return Err(format!(
                "offset {next} is past the partition's end, which is {end}; if the topic was \
                 truncated or made anew, start without the checkpoint"
            )
            .into());
        }
        let resume = oldest.min(self.end.unwrap_or(i64::MAX)).max(next);
        if self.rules.nominal_start == Some(next) {
            self.rules.nominal_start = Some(resume);
        } else {
            self.skip_to(resume)?;
        }
        (self.next, self.state.is_lost) = (resume, false);
        self.ask(Request::Release(self.address.clone()));
        self.ask(Request::Fetch(self.address.clone(), resume));
        Ok(())
    }

    /// Fails unless the job may do without the offsets before `resume`.
    fn skip_to(&self, resume: i64) -> Result<(), BoxError> {
        let ((topic, partition), next) = (&self.address, self.next);
        if !self.rules.skips_removed {
            return Err(format!(
                "offsets {next} to {} were removed before they were read; to go on without them, \
                 use `KafkaSource::skip_removed_offsets`",
                resume - 1
            )
            .into());
        }
        let skipped = resume.abs_diff(next);
        tracing::warn!(topic, partition, from = next, skipped, "skipping removed offsets");
        let labels = [("partition", format!("{topic}-{partition}"))];
        metrics::counter!("highwater_kafka_skipped_offsets_total", &labels).increment(skipped);
        Ok(())
    }

    /// A bounded read's topic is gone. If its end was never measured, any amount may be unread.
    fn end_without_topic(&self) -> Result<ReadStatus, BoxError> {
        if !self.rules.skips_removed {
            return Err(format!(
                "its topic was deleted before it had been read, so any messages from offset {} on \
                 are gone; to go on without them, use `KafkaSource::skip_removed_offsets`",
                self.next
            )
            .into());
        }
        tracing::warn!(topic = &*self.topic, "the Kafka topic no longer exists");
        self.end.filter(|&end| end > self.next).map_or(Ok(()), |end| self.skip_to(end))?;
        Ok(ReadStatus::End)
    }

    fn report_deletion(
        &mut self,
        out: &mut SourceOutput<'_, KafkaRecord<V>>,
    ) -> Result<(), BoxError> {
        if !mem::replace(&mut self.state.has_vanished, true) {
            tracing::warn!(topic = &*self.topic, "the Kafka topic no longer exists");
            if self.next < self.state.latest_end {
                self.skip_to(self.state.latest_end)?;
            }
        }
        out.report_backlog(None);
        match self.rules.may_vanish {
            true => out.mark_idle(),
            false => out.report_outage("its topic no longer exists"),
        }
        Ok(())
    }

    /// Reports the backlog, and an outage if its measurement is old.
    fn report(
        &self,
        Sighting { end, asked, .. }: Sighting,
        trouble: Option<String>,
        out: &mut SourceOutput<'_, KafkaRecord<V>>,
    ) {
        let (age, end) = (asked.elapsed(), self.end.unwrap_or(end));
        let left = u64::try_from(end - self.next).unwrap_or(0);
        out.report_backlog(Some(Backlog::new(left, out.now().saturating_sub(age))));
        if age > STALE && out.room() > 0 {
            out.report_outage(trouble.unwrap_or_else(|| "its broker does not answer".into()));
        }
    }
}

fn is_lack_of_offset(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{AutoOffsetReset, LogTruncation, OffsetOutOfRange};
    matches!(code, AutoOffsetReset | LogTruncation | OffsetOutOfRange)
}

impl<V> Drop for KafkaReader<V> {
    fn drop(&mut self) {
        if self.state.queue.is_some() {
            self.ask(Request::Release(self.address.clone()));
        }
    }
}

impl<V> fmt::Debug for KafkaReader<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { address, next, .. } = self;
        f.debug_struct("KafkaReader")
            .field("at", address)
            .field("next", next)
            .finish_non_exhaustive()
    }
}
