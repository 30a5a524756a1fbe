//! The records that a pattern has matched.

use std::borrow::Cow;

use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

/// The records that a [`Pattern`](crate::Pattern) has matched, or has matched so far.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Match<T> {
    /// The time of the first record.
    pub start: Timestamp,
    /// The time of the last record.
    pub end: Timestamp,
    /// Each record with the name of its step, in order.
    pub records: Vec<(Cow<'static, str>, T)>,
}

impl<T> Match<T> {
    /// The records of the step with this name.
    pub fn all(&self, step: &str) -> impl DoubleEndedIterator<Item = &T> {
        self.records.iter().filter(move |(name, _)| name == step).map(|(_, record)| record)
    }

    /// The first record of the step with this name, if it has any.
    pub fn first(&self, step: &str) -> Option<&T> {
        self.records.iter().find(|(name, _)| name == step).map(|(_, record)| record)
    }

    /// The last record of the step with this name, if it has any.
    pub fn last(&self, step: &str) -> Option<&T> {
        self.records.iter().rfind(|(name, _)| name == step).map(|(_, record)| record)
    }
}
