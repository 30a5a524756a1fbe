//! How long state lives, and what lists and maps share for that.

use std::sync::Arc;
use std::time::Duration;

use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

use super::pages::{Owner, Pager, Pages};
use crate::deadlines::Deadlines;

/// How long a key's state outlasts its latest record, or an element of a list or map its last write.
///
/// Expiry clears the state and leaves timers alone. A timer does not prolong state; state that a
/// timer creates counts from that timer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TimeToLive {
    /// State is gone once the watermark, or a record or event-time timer of its key, is more than
    /// this past the key's highest timestamp. An element is gone once one of those is more than
    /// this past the timestamp of the call that wrote it.
    EventTime(Duration),
    /// State is gone once this much has passed on the wall clock.
    ProcessingTime(Duration),
}

/// The clock by which a collection's elements expire.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Clock {
    None,
    Event,
    Wall,
}

impl Clock {
    pub fn of(time_to_live: Option<TimeToLive>) -> Self {
        match time_to_live {
            None => Self::None,
            Some(TimeToLive::EventTime(_)) => Self::Event,
            Some(TimeToLive::ProcessingTime(_)) => Self::Wall,
        }
    }

    pub fn deadlines(self, expiry: Option<Timestamp>) -> Deadlines {
        let expiry = expiry.filter(|&time| time < Timestamp::MAX);
        Deadlines {
            event: expiry.filter(|_| self == Self::Event),
            clock: expiry.filter(|_| self == Self::Wall),
        }
    }
}

/// The call in which a key's collections are used.
#[doc(hidden)]
pub struct Access<'a> {
    pub timestamp: Timestamp,
    /// Event time has passed all that is earlier.
    pub passed: Timestamp,
    pub now: Timestamp,
    /// The fields of saved elements that the program has agreed to lose.
    pub discarded_fields: &'a [String],
    pub pages: &'a Arc<Pages>,
    pub key: &'a dyn Owner,
}

impl<'a> Access<'a> {
    pub(super) fn pager(&self) -> Pager<'a> {
        Pager { pages: self.pages, owner: self.key }
    }

    pub(super) fn expiry(&self, time_to_live: Option<TimeToLive>) -> Timestamp {
        match time_to_live {
            None => Timestamp::MAX,
            Some(TimeToLive::EventTime(length)) => self.timestamp.saturating_add(length),
            Some(TimeToLive::ProcessingTime(length)) => self.now.saturating_add(length),
        }
    }

    pub(super) fn expired_before(&self, clock: Clock) -> Timestamp {
        match clock {
            Clock::None => Timestamp::MIN,
            Clock::Event => self.passed,
            Clock::Wall => self.now.saturating_add(Duration::from_nanos(1)),
        }
    }
}
