//! A message's timestamp, and who set it.

use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

/// A message's timestamp, and who set it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KafkaTimestamp {
    /// Set by the producer.
    CreateTime(Timestamp),
    /// Set by the broker.
    LogAppendTime(Timestamp),
}

impl KafkaTimestamp {
    /// The time, of either type.
    pub fn time(self) -> Timestamp {
        let (Self::CreateTime(time) | Self::LogAppendTime(time)) = self;
        time
    }
}
