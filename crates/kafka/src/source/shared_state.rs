//! What a source and its readers exchange with the thread that talks to the brokers.

use std::collections::HashMap;
use std::sync::mpsc::Sender;
use std::time::Instant;

use parking_lot::Mutex;

use super::partition::{Address, KafkaPartition};
use crate::admin::TopicId;
use crate::queue::Fetcher;

pub(super) enum Request {
    Fetch(Address, i64),
    Release(Address),
    /// Asks for the partition's [`Sighting::oldest`].
    FindOldest(Address),
    Commit(Address, i64),
    /// The sender is dropped once the brokers have answered all commits.
    FinishCommits(Sender<()>),
}

/// Where a partition stood when its leader last answered.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    /// The offset after the last message.
    pub end: i64,
    /// When the question left, so the answer is at least as new.
    pub asked: Instant,
    pub oldest: Option<i64>,
    pub topic_id: Option<TopicId>,
}

#[derive(Default)]
pub(super) struct News {
    /// Why the source cannot go on.
    pub failure: Option<String>,
    /// The partitions that discovery has yet to pass on. `None` until the first list is whole.
    pub found: Option<Vec<KafkaPartition>>,
    /// Of the partitions that exist.
    pub sightings: HashMap<Address, Sighting>,
    /// The partitions that were opened without a sighting, and when. Another process may have found
    /// them, so they have not vanished until the survey has looked for them.
    pub awaited: HashMap<Address, Instant>,
    /// Why the last question went unanswered.
    pub trouble: Option<String>,
}

#[derive(Default)]
pub(super) struct SharedState {
    /// Emptied by the metadata thread before it closes the client.
    pub fetcher: Mutex<Option<Fetcher>>,
    pub news: Mutex<News>,
}
