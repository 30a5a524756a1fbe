//! A message as the source hands it on.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use crate::timestamp::KafkaTimestamp;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

/// A message from Kafka, with its value decoded as `V`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaRecord<V> {
    /// The topic's name.
    pub topic: Arc<str>,
    /// The partition's number.
    pub partition: i32,
    /// The place in the partition. Offsets rise, but have holes.
    pub offset: i64,
    /// The key, if the message has one.
    pub key: Option<KafkaKey>,
    /// Names and values, in order. In a name, U+FFFD stands for bytes that are not UTF-8.
    pub headers: Vec<(String, Option<Vec<u8>>)>,
    /// `None` if the message has no timestamp, or one out of `Timestamp`'s range.
    pub timestamp: Option<KafkaTimestamp>,
    /// `None` for a tombstone. An empty value is not one.
    pub value: Option<V>,
}

/// A message's key, which derefs to its bytes. A short one needs no allocation.
#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct KafkaKey(SmallVec<[u8; 24]>);

impl From<&[u8]> for KafkaKey {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }
}

impl Deref for KafkaKey {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for KafkaKey {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl fmt::Debug for KafkaKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "b\"{}\"", self.escape_ascii())
    }
}

impl Serialize for KafkaKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self)
    }
}

impl<'de> Deserialize<'de> for KafkaKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        serde_bytes::ByteBuf::deserialize(deserializer).map(|bytes| Self::from(&bytes[..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_keeps_its_names() {
        let stored = concat!(
            r#"[{"topic":"t","partition":1,"offset":2,"key":[3],"headers":[["h",[4]],["i",null]],"#,
            r#""timestamp":{"CreateTime":"2024-03-09T10:00:00Z"},"value":5},"#,
            r#"{"topic":"t","partition":1,"offset":3,"key":null,"headers":[],"#,
            r#""timestamp":{"LogAppendTime":"2024-03-09T10:00:00Z"},"value":null}]"#,
        );
        let records: Vec<KafkaRecord<u8>> = serde_json::from_str(stored).unwrap();
        assert_eq!(serde_json::to_string(&records).unwrap(), stored);
    }
}
