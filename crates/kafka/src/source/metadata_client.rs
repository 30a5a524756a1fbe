//! The questions that a source asks of the brokers. Each blocks, for a bounded time.

use std::collections::HashMap;
use std::time::Duration;

use rdkafka::consumer::Consumer;
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::{Offset, TopicPartitionList};

use super::partition::Address;
use super::plan::Selection;
use crate::admin::{self, TopicId};
use crate::client::Client;

pub(super) type Offsets = HashMap<Address, i64>;

pub(super) struct MetadataClient {
    /// Not the client that fetches, on whose connections a question would wait behind a long poll.
    pub client: Client,
    pub patience: Duration,
}

#[derive(Default)]
pub(super) struct Listing {
    pub partitions: Vec<Address>,
    /// The topics that cannot be read, and why.
    pub lacking: Vec<(String, RDKafkaErrorCode)>,
}

impl MetadataClient {
    /// The partitions of the selected topics, in order.
    pub fn list(&self, selection: &Selection) -> Result<Listing, KafkaError> {
        let mut listing = Listing::default();
        let mut note = |asked: Option<&str>| {
            let metadata = self.client.fetch_metadata(asked, self.patience)?;
            for topic in metadata.topics().iter().filter(|topic| selection.includes(topic.name())) {
                let name = topic.name().to_owned();
                match topic.error() {
                    Some(error) => listing.lacking.push((name, error.into())),
                    None => listing
                        .partitions
                        .extend(topic.partitions().iter().map(|each| (name.clone(), each.id()))),
                }
            }
            Ok::<(), KafkaError>(())
        };
        match selection {
            Selection::Listed(names) => names.iter().try_for_each(|name| note(Some(name)))?,
            Selection::Matching(_) => note(None)?,
        }
        listing.partitions.sort();
        listing.partitions.dedup();
        Ok(listing)
    }

    /// The ids of the topics that these partitions, which are in order, belong to.
    pub fn topic_ids(
        &self,
        partitions: &[Address],
    ) -> Result<HashMap<String, TopicId>, KafkaError> {
        let mut topics: Vec<_> = partitions.iter().map(|(topic, _)| topic.as_str()).collect();
        topics.dedup();
        if topics.is_empty() {
            return Ok(HashMap::new());
        }
        admin::topic_ids(self.client.client(), &topics, self.patience)
            .map_err(KafkaError::MetadataFetch)
    }

    /// The offsets at `place`: either end, or a time in milliseconds. A partition with no message
    /// at or after that time is left out.
    pub fn offsets(&self, partitions: &[Address], place: Offset) -> Result<Offsets, KafkaError> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let asked = list_of(partitions.iter().map(|address| (address, place)))?;
        let answered = read(&self.client.offsets_for_times(asked, self.patience)?)?;
        if !matches!(place, Offset::Offset(_)) && answered.len() < partitions.len() {
            return Err(KafkaError::OffsetFetch(RDKafkaErrorCode::LeaderNotAvailable));
        }
        Ok(answered)
    }

    /// The group's offsets, of the partitions that have one.
    pub fn committed(&self, partitions: &[Address]) -> Result<Offsets, KafkaError> {
        if partitions.is_empty() {
            return Ok(Offsets::new());
        }
        let asked = list_of(partitions.iter().map(|address| (address, Offset::Invalid)))?;
        read(&self.client.committed_offsets(asked, self.patience)?)
    }
}

pub(super) fn list_of<'a>(
    entries: impl IntoIterator<Item = (&'a Address, Offset)>,
) -> Result<TopicPartitionList, KafkaError> {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in entries {
        list.add_partition(topic, *partition).set_offset(offset)?;
    }
    Ok(list)
}

fn read(list: &TopicPartitionList) -> Result<Offsets, KafkaError> {
    let mut offsets = Offsets::new();
    for entry in list.elements() {
        entry.error()?;
        if let Offset::Offset(offset) = entry.offset() {
            offsets.insert((entry.topic().to_owned(), entry.partition()), offset);
        }
    }
    Ok(offsets)
}
