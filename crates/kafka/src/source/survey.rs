//! Finds a source's partitions, where each starts, and where each ends just now.

use std::collections::{HashMap, HashSet};
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::Offset;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};

use super::metadata_client::{MetadataClient, Offsets};
use super::partition::{Address, KafkaPartition};
use super::plan::{Plan, Selection, Start, Topics};
use super::shared_state::{SharedState, Sighting};
use crate::admin::TopicId;
use crate::client::{SPREAD, missing_topic};

/// How long every listing must lack a partition before it counts as deleted.
const DOUBT: Duration = Duration::from_secs(5);

pub(super) enum Setback {
    /// Waiting may mend it.
    Unanswered(KafkaError),
    Final(String),
}

impl From<KafkaError> for Setback {
    fn from(error: KafkaError) -> Self {
        Self::Unanswered(error)
    }
}

pub(super) struct Survey {
    pub metadata_client: MetadataClient,
    plan: Plan,
    selection: Selection,
    shared_state: Arc<SharedState>,
    is_restored: bool,
    saved_topics: Vec<String>,
    known: HashSet<Address>,
    /// In order. Until the first listing, those that the checkpoint says to expect.
    existing: Vec<Address>,
    topic_ids: HashMap<String, TopicId>,
    /// Those of `existing` that every listing since the given instant has lacked.
    unlisted: HashMap<Address, Instant>,
    missing_since: Option<Instant>,
}

impl Survey {
    pub fn new(
        metadata_client: MetadataClient,
        plan: Plan,
        selection: Selection,
        shared_state: Arc<SharedState>,
        saved: Option<Vec<Address>>,
    ) -> Self {
        let (is_restored, saved) = (saved.is_some(), saved.unwrap_or_default());
        let mut saved_topics: Vec<_> = saved.iter().map(|(topic, _)| topic.clone()).collect();
        saved_topics.sort();
        saved_topics.dedup();
        let existing =
            saved.iter().filter(|(topic, _)| selection.includes(topic)).cloned().collect();
        let known = saved.into_iter().collect();
        Self {
            metadata_client,
            plan,
            selection,
            shared_state,
            is_restored,
            saved_topics,
            known,
            existing,
            topic_ids: HashMap::new(),
            unlisted: HashMap::new(),
            missing_since: None,
        }
    }

    /// Lists the partitions, and posts the new ones.
    pub fn discover(&mut self, is_first: bool) -> Result<(), Setback> {
        let asked = Instant::now();
        // An outage starts the doubt anew.
        let unlisted = mem::take(&mut self.unlisted);
        let mut listing = self.metadata_client.list(&self.selection)?;
        // A topic that is gone stops only a start, and only if the user has named it.
        listing.lacking.retain(|(topic, code)| {
            *code != RDKafkaErrorCode::UnknownTopicOrPartition
                || is_first && self.plan.topics.lists(topic)
        });
        if is_first {
            self.require_topics(&listing.lacking, listing.partitions.is_empty())?;
            self.require_given_partitions(&listing.partitions)?;
        } else if let Some(&(_, code)) = listing.lacking.first() {
            return Err(KafkaError::MetadataFetch(code).into());
        }
        self.doubt_deletions(&listing.partitions, &unlisted)?;
        self.topic_ids = self.metadata_client.topic_ids(&listing.partitions)?;
        self.existing = listing.partitions;
        let ends = self.measure()?;

        let new: Vec<_> =
            self.existing.iter().filter(|a| !self.known.contains(a)).cloned().collect();
        let oldest = self.metadata_client.offsets(&new, Offset::Beginning)?;
        let predating: Vec<_> =
            new.iter().filter(|(topic, _)| is_first && self.predates_job(topic)).cloned().collect();
        let chosen = self.chosen_starts(&predating, &ends)?;
        let found = new.into_iter().map(|address| KafkaPartition {
            first: chosen.get(&address).copied().unwrap_or(oldest[&address]),
            starts_at_oldest: !chosen.contains_key(&address),
            end: self.plan.is_bounded.then(|| ends[&address]),
            topic_id: self.topic_ids.get(&address.0).copied(),
            address,
        });
        let found: Vec<_> = found.collect();
        self.known.extend(found.iter().map(|partition| partition.address.clone()));
        let mut news = self.shared_state.news.lock();
        news.found.get_or_insert_default().extend(found);
        news.awaited
            .retain(|address, since| !self.known.contains(address) && asked < *since + SPREAD);
        Ok(())
    }

    /// A broker can be behind with its news, so a partition is gone only once it has stayed away.
    fn doubt_deletions(
        &mut self,
        listed: &[Address],
        earlier: &HashMap<Address, Instant>,
    ) -> Result<(), KafkaError> {
        let now = Instant::now();
        let unlisted =
            self.existing.iter().filter(|address| listed.binary_search(address).is_err());
        self.unlisted = unlisted.map(|it| (it.clone(), *earlier.get(it).unwrap_or(&now))).collect();
        match self.unlisted.values().all(|&since| now - since >= DOUBT) {
            true => Ok(()),
            false => Err(KafkaError::MetadataFetch(RDKafkaErrorCode::UnknownTopicOrPartition)),
        }
    }

    /// Posts where each partition ends.
    pub fn measure(&self) -> Result<Offsets, KafkaError> {
        let asked = Instant::now();
        let ends = self.metadata_client.offsets(&self.existing, Offset::End)?;
        let sightings = &mut self.shared_state.news.lock().sightings;
        sightings.retain(|address, _| ends.contains_key(address));
        for (address, &end) in &ends {
            let topic_id = self.topic_ids.get(&address.0).copied();
            match sightings.get_mut(address) {
                Some(seen) => *seen = Sighting { end, asked, topic_id, ..*seen },
                None => {
                    sightings
                        .insert(address.clone(), Sighting { end, asked, topic_id, oldest: None });
                }
            }
        }
        Ok(ends)
    }

    /// Posts where these partitions begin.
    pub fn find_oldest(&self, partitions: &[Address]) -> Result<(), KafkaError> {
        for (address, oldest) in self.metadata_client.offsets(partitions, Offset::Beginning)? {
            if let Some(sighting) = self.shared_state.news.lock().sightings.get_mut(&address) {
                sighting.oldest = Some(oldest);
            }
        }
        Ok(())
    }

    /// Whether the user's start applies. What appeared while the job was down is read whole.
    fn predates_job(&self, topic: &String) -> bool {
        match self.selection {
            Selection::Listed(_) => !self.saved_topics.contains(topic),
            Selection::Matching(_) => !self.is_restored,
        }
    }

    /// Leaves out the partitions that start at their oldest message.
    fn chosen_starts(&self, partitions: &[Address], ends: &Offsets) -> Result<Offsets, KafkaError> {
        let at_ends = || partitions.iter().map(|address| (address.clone(), ends[address]));
        Ok(match &self.plan.start {
            Start::Earliest => Offsets::new(),
            Start::Latest => at_ends().collect(),
            Start::Time(time) => {
                let just_short = Duration::from_millis(1) - Duration::from_nanos(1);
                let millis = time.saturating_add(just_short).as_millis().max(0);
                at_ends()
                    .chain(self.metadata_client.offsets(partitions, Offset::Offset(millis))?)
                    .collect()
            }
            Start::GroupOffsets => self.metadata_client.committed(partitions)?,
            Start::Offsets(given) => given
                .iter()
                .map(|(topic, partition, offset)| ((topic.clone(), *partition), *offset))
                .filter(|(address, _)| partitions.contains(address))
                .collect(),
        })
    }

    fn require_topics(
        &mut self,
        lacking: &[(String, RDKafkaErrorCode)],
        has_none: bool,
    ) -> Result<(), Setback> {
        use RDKafkaErrorCode::{LeaderNotAvailable, UnknownTopicOrPartition};
        let (brokers, passing) =
            (&self.plan.brokers, KafkaError::MetadataFetch(LeaderNotAvailable));
        let problem = match (lacking.first(), &self.plan.topics) {
            (Some((_, LeaderNotAvailable)), _) => return Err(passing.into()),
            (Some((topic, UnknownTopicOrPartition)), _) => missing_topic(brokers, topic),
            (Some((topic, code)), _) => format!("cannot read the Kafka topic {topic:?}: {code}"),
            (None, Topics::Pattern(pattern)) if has_none && self.plan.is_bounded => {
                let addresses = brokers.addresses();
                format!("no Kafka topic at {addresses} matches {pattern:?}; correct the pattern")
            }
            (None, _) => return Ok(()),
        };
        let is_certain = self.missing_since.get_or_insert_with(Instant::now).elapsed() >= SPREAD;
        Err(if is_certain { Setback::Final(problem) } else { passing.into() })
    }

    fn require_given_partitions(&self, existing: &[Address]) -> Result<(), Setback> {
        let Start::Offsets(given) = &self.plan.start else { return Ok(()) };
        for (topic, partition, offset) in given {
            let problem = match existing.binary_search(&(topic.clone(), *partition)) {
                Err(_) => "the source has no such partition",
                Ok(_) if *offset < 0 => "no offset is negative",
                Ok(_) => continue,
            };
            return Err(Setback::Final(format!(
                "cannot start partition {partition} of {topic:?} at offset {offset}: {problem}; \
                 correct `Start::Offsets`"
            )));
        }
        Ok(())
    }
}
