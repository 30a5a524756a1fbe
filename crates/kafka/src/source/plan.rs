//! What the user asked a source to read, and the clients' settings that follow from it.

use std::time::Duration;

use highwater_time::{BoxError, Timestamp};
use rdkafka::ClientConfig;
use regex::Regex;

use crate::Brokers;
use crate::brokers::Reserved;
use crate::names::check_topic;

/// Where a source starts, unless a checkpoint says. A partition created later is read whole.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Start {
    /// At the oldest message.
    #[default]
    Earliest,
    /// After the newest message.
    Latest,
    /// At each partition's first message whose timestamp is this or later.
    Time(Timestamp),
    /// At the offsets committed to the [group](super::KafkaSource::group). A partition without one
    /// starts at its oldest message.
    GroupOffsets,
    /// At these offsets, each given as (topic, partition, offset). A partition that is left out
    /// starts at its oldest message.
    Offsets(Vec<(String, i32, i64)>),
}

#[derive(Clone, Debug)]
pub(super) enum Topics {
    Listed(Vec<String>),
    Pattern(String),
}

impl Topics {
    pub fn lists(&self, topic: &str) -> bool {
        matches!(self, Self::Listed(names) if names.iter().any(|name| name == topic))
    }
}

#[derive(Clone, Debug)]
pub(super) struct Plan {
    pub brokers: Brokers,
    pub topics: Topics,
    pub start: Start,
    pub is_bounded: bool,
    pub skips_removed: bool,
    pub discovery_interval: Duration,
}

const RESERVED: &[Reserved] = &[
    Reserved {
        names: &["enable.auto.commit", "auto.commit.enable", "enable.auto.offset.store"],
        reason: "only positions that a checkpoint holds are committed; remove it",
    },
    Reserved {
        names: &["auto.offset.reset"],
        reason: "it would skip or repeat messages unnoticed; use `KafkaSource::start_at` and \
                 `KafkaSource::skip_removed_offsets`",
    },
    Reserved {
        names: &["enable.partition.eof"],
        reason: "the source needs it to tell that a partition has caught up; remove it",
    },
    Reserved {
        names: &["allow.auto.create.topics"],
        reason: "a misspelt topic would be read as an empty one; create the topic first",
    },
];

const DEFAULTS: &[(&str, &str)] = &[
    // The client wants a group, though the source joins none. Nothing is committed to this one.
    ("group.id", "highwater"),
    // Each partition has a queue of this size, which fills while it is paused.
    ("queued.max.messages.kbytes", "4096"),
    // A partition whose queue was full waits this long, and then for any fetch that is under way.
    ("fetch.queue.backoff.ms", "5"),
    ("fetch.wait.max.ms", "50"),
    ("reconnect.backoff.max.ms", "1000"),
];

impl Plan {
    pub fn has_group(&self) -> bool {
        self.brokers.has_property("group.id")
    }

    pub fn config(&self) -> Result<ClientConfig, BoxError> {
        if self.start == Start::GroupOffsets && !self.has_group() {
            return Err("the source starts at a group's offsets, but has no group; name one with \
                        `KafkaSource::group`"
                .into());
        }
        let mut config = self.brokers.config(DEFAULTS, RESERVED)?;
        config
            .set("enable.auto.commit", "false")
            .set("enable.auto.offset.store", "false")
            .set("auto.offset.reset", "error")
            .set("enable.partition.eof", "true")
            .set("allow.auto.create.topics", "false");
        Ok(config)
    }
}

/// [`Topics`], checked.
#[derive(Clone)]
pub(super) enum Selection {
    Listed(Vec<String>),
    Matching(Regex),
}

impl Selection {
    pub fn includes(&self, topic: &str) -> bool {
        match self {
            Self::Listed(names) => names.iter().any(|name| name == topic),
            Self::Matching(pattern) => pattern.is_match(topic) && !topic.starts_with("__"),
        }
    }

    pub fn new(topics: &Topics) -> Result<Self, BoxError> {
        match topics {
            Topics::Listed(names) if names.is_empty() => {
                Err("the source lists no topic; give it at least one".into())
            }
            Topics::Listed(names) => {
                names.iter().try_for_each(|name| check_topic(name))?;
                Ok(Self::Listed(names.clone()))
            }
            Topics::Pattern(pattern) => Regex::new(pattern)
                .and_then(|_| Regex::new(&format!("^(?:{pattern})$")))
                .map(Self::Matching)
                .map_err(|error| format!("{pattern:?} is no regular expression: {error}").into()),
        }
    }
}
