//! Reads Kafka topics, with a watermark for each partition.

mod metadata_client;
mod metadata_thread;
mod partition;
mod plan;
mod reader;
mod record;
mod shared_state;
mod survey;

use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use highwater_core::{Discovery, OpenContext, Source};
use highwater_time::BoxError;
use serde::de::DeserializeOwned;

use partition::{KafkaPartition, KafkaPosition};
pub use plan::Start;
use plan::{Plan, Selection, Topics};
use reader::KafkaReader;
use reader::{Rules, State};
pub use record::{KafkaKey, KafkaRecord};
use shared_state::{Request, SharedState};

use crate::Brokers;

type Decode<V> = dyn Fn(&[u8]) -> Result<V, BoxError> + Send + Sync;

/// How long the end of a job waits for its last positions to reach the group.
const LAST_COMMIT: Duration = Duration::from_secs(2);

/// A source of [`KafkaRecord`]s. Each Kafka partition has its own watermark, and a record's event
/// time is its Kafka timestamp unless the pipeline gives it another.
///
/// A wrong address, a failed login or a missing topic fails the job at its start. A later outage is
/// waited out, and no partition goes idle meanwhile.
///
/// ```
/// # use highwater_kafka::{Brokers, KafkaSource, Start};
/// #[derive(serde::Deserialize)]
/// struct Click {
///     page: String,
/// }
///
/// let brokers = Brokers::new("localhost:9092");
/// let clicks = KafkaSource::topics(&brokers, ["clicks"]).start_at(Start::Latest).json::<Click>();
/// ```
pub struct KafkaSource<V = Vec<u8>> {
    plan: Plan,
    decode: Arc<Decode<V>>,
    link: Link,
}

/// The source's end of its metadata thread.
#[derive(Default)]
struct Link {
    shared_state: Arc<SharedState>,
    requests: Option<Sender<Request>>,
    /// Set with `requests`.
    selection: Option<Selection>,
    has_committed: bool,
}

impl Link {
    fn selects(&self, topic: &str) -> bool {
        self.selection.as_ref().is_some_and(|selection| selection.includes(topic))
    }
}

impl KafkaSource {
    /// Reads these topics, with values as bytes.
    pub fn topics(brokers: &Brokers, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(brokers, Topics::Listed(names.into_iter().map(Into::into).collect()))
    }

    /// Reads each topic whose whole name matches a regular expression, with values as bytes. Kafka's
    /// own topics, whose names start with `__`, are left out.
    pub fn pattern(brokers: &Brokers, regex: impl Into<String>) -> Self {
        Self::new(brokers, Topics::Pattern(regex.into()))
    }

    fn new(brokers: &Brokers, topics: Topics) -> Self {
        let plan = Plan {
            brokers: brokers.clone(),
            topics,
            start: Start::default(),
            is_bounded: false,
            skips_removed: false,
            discovery_interval: Duration::from_secs(5),
        };
        Self { plan, decode: Arc::new(|bytes| Ok(bytes.to_vec())), link: Link::default() }
    }

    /// Decodes values as UTF-8.
    pub fn text(self) -> KafkaSource<String> {
        self.decode(|bytes| Ok(str::from_utf8(bytes)?.to_owned()))
    }

    /// Decodes values as JSON.
    pub fn json<V: DeserializeOwned>(self) -> KafkaSource<V> {
        self.decode(|bytes| Ok(serde_json::from_slice(bytes)?))
    }

    /// Decodes values with `decode`, which is not called for tombstones. A message on which it fails
    /// is unreadable: it stops the job, unless the pipeline skips such records or splits them off.
    pub fn decode<V>(
        self,
        decode: impl Fn(&[u8]) -> Result<V, BoxError> + Send + Sync + 'static,
    ) -> KafkaSource<V> {
        KafkaSource { plan: self.plan, decode: Arc::new(decode), link: self.link }
    }
}

impl<V> KafkaSource<V> {
    /// Sets where to start if there is no checkpoint. The default is the oldest message.
    #[must_use]
    pub fn start_at(mut self, start: Start) -> Self {
        self.plan.start = start;
        self
    }

    /// Ends where the partitions end when the job first starts, rather than waiting for more.
    /// Once the job has run without this call, it ends where they end at the restart.
    #[must_use]
    pub fn until_present_end(mut self) -> Self {
        self.plan.is_bounded = true;
        self
    }

    /// Commits each checkpoint's positions to a consumer group, for lag monitors. The source does
    /// not join the group: it reads every partition, and resumes from its checkpoint alone.
    #[must_use]
    pub fn group(mut self, id: impl Into<String>) -> Self {
        self.plan.brokers = self.plan.brokers.property("group.id", id);
        self
    }

    /// Sets how often to look for new partitions and topics. The default is 5 s. Their records are
    /// late if the watermark has passed them by then.
    #[must_use]
    pub fn discover_every(mut self, interval: Duration) -> Self {
        self.plan.discovery_interval = interval;
        self
    }

    /// Goes on from the oldest message if retention has removed the next one, and without the unread
    /// messages of a deleted topic, rather than failing.
    /// Each skip is logged, and counted in the metric `highwater_kafka_skipped_offsets_total`.
    #[must_use]
    pub fn skip_removed_offsets(mut self) -> Self {
        self.plan.skips_removed = true;
        self
    }
}

impl<V: Send + 'static> Source for KafkaSource<V> {
    type Item = KafkaRecord<V>;
    type Partition = KafkaPartition;
    type Reader = KafkaReader<V>;

    fn discover(&mut self, cx: &mut Discovery<'_, KafkaPartition>) -> Result<(), BoxError> {
        let Link { shared_state, requests, selection, .. } = &mut self.link;
        if requests.is_none() {
            let saved = cx.saved().iter().map(|partition| partition.address.clone()).collect();
            let saved = cx.is_restored().then_some(saved);
            let selection = selection.insert(Selection::new(&self.plan.topics)?).clone();
            *requests = Some(metadata_thread::start(
                self.plan.clone(),
                selection,
                saved,
                Arc::clone(shared_state),
            )?);
        }
        let mut news = shared_state.news.lock();
        if let Some(failure) = &news.failure {
            return Err(failure.clone().into());
        }
        let Some(found) = &mut news.found else {
            cx.postpone(Duration::from_millis(5));
            return Ok(());
        };
        found.drain(..).for_each(|partition| cx.add(partition));
        if !self.plan.is_bounded {
            cx.look_again_in(metadata_thread::SURVEY_INTERVAL);
        }
        Ok(())
    }

    fn open(
        &mut self,
        partition: &KafkaPartition,
        resume: Option<KafkaPosition>,
        cx: &OpenContext<'_>,
    ) -> Result<KafkaReader<V>, BoxError> {
        let (KafkaPartition { address, first, .. }, link) = (partition, &self.link);
        let is_left_out = !link.selects(&address.0);
        let mut news = link.shared_state.news.lock();
        if !news.sightings.contains_key(address) && !is_left_out {
            news.awaited.insert(address.clone(), Instant::now());
        }
        drop(news);
        let next = resume.map_or(*first, |position| position.next);
        // An older checkpoint shows that it was followed only by a position past the end.
        let outran = |at: KafkaPosition| partition.end.is_some_and(|end| at.next > end);
        let was_followed =
            !self.plan.is_bounded || resume.is_some_and(|at| at.was_followed || outran(at));
        Ok(KafkaReader {
            address: address.clone(),
            topic: address.0.as_str().into(),
            topic_id: resume.and_then(|position| position.topic_id).or(partition.topic_id),
            next,
            end: partition.end.filter(|_| !was_followed),
            rules: Rules {
                nominal_start: (resume.is_none() && partition.starts_at_oldest).then_some(next),
                is_bounded: self.plan.is_bounded,
                was_followed,
                is_left_out,
                skips_removed: self.plan.skips_removed,
                may_vanish: !self.plan.topics.lists(&address.0),
            },
            decode: Arc::clone(&self.decode),
            waker: cx.waker().clone(),
            shared_state: Arc::clone(&link.shared_state),
            state: State::default(),
            requests: link.requests.clone().ok_or("a partition was opened before discovery")?,
        })
    }

    fn checkpointed(
        &mut self,
        partition: &KafkaPartition,
        at: KafkaPosition,
    ) -> Result<(), BoxError> {
        let commits = self.plan.has_group() && !at.is_left_out;
        if let Some(requests) = self.link.requests.as_ref().filter(|_| commits) {
            let request = Request::Commit(partition.address.clone(), at.next);
            self.link.has_committed |= requests.send(request).is_ok();
        }
        Ok(())
    }

    fn already_ended(
        &mut self,
        partition: &KafkaPartition,
        at: KafkaPosition,
    ) -> Result<(), BoxError> {
        if at.is_left_out && self.link.selects(&partition.address.0) {
            return Err("its topic was left out when the input ended, so it cannot be read on; \
                        leave it out again, or start without the checkpoint"
                .into());
        }
        Ok(())
    }

    fn is_live(&self) -> bool {
        !self.plan.is_bounded
    }

    fn has_timestamps(&self) -> bool {
        true
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if let Some(requests) = self.requests.as_ref().filter(|_| self.has_committed) {
            let (done, finished) = mpsc::channel();
            let _ = requests.send(Request::FinishCommits(done));
            let _ = finished.recv_timeout(LAST_COMMIT);
        }
    }
}

impl<V> fmt::Debug for KafkaSource<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Plan { brokers, topics, start, .. } = &self.plan;
        f.debug_struct("KafkaSource")
            .field("brokers", brokers)
            .field("topics", topics)
            .field("start", start)
            .finish_non_exhaustive()
    }
}
