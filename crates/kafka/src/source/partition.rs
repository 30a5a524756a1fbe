//! A Kafka partition and a place in it, as checkpoints hold them.

use std::fmt;
use std::hash::{Hash, Hasher};

use serde::{Deserialize, Serialize};

use crate::admin::TopicId;

/// A topic's name and a partition's number.
pub(super) type Address = (String, i32);

/// One partition of a topic, as a [`KafkaSource`](super::KafkaSource) knows it.
// The offsets travel with it, so that "latest" and "the present end" mean the same after a restart.
#[derive(Clone, Serialize, Deserialize)]
pub struct KafkaPartition {
    pub(super) address: Address,
    pub(super) first: i64,
    /// Whether `first` only stands for the oldest message, whichever that is by the first fetch.
    pub(super) starts_at_oldest: bool,
    /// Where a bounded read stops.
    pub(super) end: Option<i64>,
    /// The topic that `first` and `end` were measured in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) topic_id: Option<TopicId>,
}

/// Where the reading of a partition goes on.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredPosition")]
pub struct KafkaPosition {
    pub(super) next: i64,
    /// Here too, since a partition that was saved without one never changes.
    pub(super) topic_id: Option<TopicId>,
    /// The source no longer selects the topic, and only keeps its place.
    pub(super) is_left_out: bool,
    /// A run without an end has had the partition, so the end that was saved with it is void.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) was_followed: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum StoredPosition {
    /// As version 0.1.0 stored it.
    Offset(i64),
    Whole {
        next: i64,
        topic_id: Option<TopicId>,
        is_left_out: bool,
        #[serde(default)]
        was_followed: bool,
    },
}

impl From<StoredPosition> for KafkaPosition {
    fn from(stored: StoredPosition) -> Self {
        match stored {
            StoredPosition::Offset(next) => {
                Self { next, topic_id: None, is_left_out: false, was_followed: false }
            }
            StoredPosition::Whole { next, topic_id, is_left_out, was_followed } => {
                Self { next, topic_id, is_left_out, was_followed }
            }
        }
    }
}

impl PartialEq for KafkaPartition {
    fn eq(&self, other: &Self) -> bool {
        self.address == other.address
    }
}

impl Eq for KafkaPartition {}

impl Hash for KafkaPartition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.address.hash(state);
    }
}

impl fmt::Debug for KafkaPartition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.address.0, self.address.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored_again(stored: &str) -> String {
        let saved: (KafkaPartition, KafkaPosition) = serde_json::from_str(stored).unwrap();
        serde_json::to_string(&saved).unwrap()
    }

    #[test]
    fn a_partition_and_its_position_keep_their_stored_forms() {
        let partition = r#""address":["t",1],"first":2,"starts_at_oldest":true,"end":4"#;
        assert_eq!(
            stored_again(&format!("[{{{partition}}},3]")),
            format!(r#"[{{{partition}}},{{"next":3,"topic_id":null,"is_left_out":false}}]"#)
        );
        let id = r#""topic_id":[-1,5]"#;
        let stored = format!(r#"[{{{partition},{id}}},{{"next":3,{id},"is_left_out":true}}]"#);
        assert_eq!(stored_again(&stored), stored);
        let followed = stored.replace("true}]", r#"true,"was_followed":true}]"#);
        assert_eq!(stored_again(&followed), followed);
    }
}
