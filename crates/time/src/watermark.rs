//! The promise that event time has got somewhere.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Timestamp;

/// A promise that no later record has an earlier timestamp.
///
/// A record exactly at the watermark is on time. [`Watermark::END`] is greater than any other.
/// Where there may be no watermark yet, the API says `Option<Watermark>`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Watermark(Level);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    At(Timestamp),
    End,
}

impl Watermark {
    /// The input has ended: no record follows at all.
    pub const END: Self = Self(Level::End);

    /// The promise that no later record is earlier than `time`.
    #[inline]
    pub const fn at(time: Timestamp) -> Self {
        Self(Level::At(time))
    }

    /// The time promised, or `None` for [`END`](Self::END).
    #[inline]
    pub const fn timestamp(self) -> Option<Timestamp> {
        match self.0 {
            Level::At(time) => Some(time),
            Level::End => None,
        }
    }

    /// Whether a record at `time` would be behind this watermark.
    #[inline]
    pub fn has_passed(self, time: Timestamp) -> bool {
        self > Self::at(time)
    }
}

impl fmt::Display for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Level::At(time) => time.fmt(f),
            Level::End => f.write_str("end of input"),
        }
    }
}

impl fmt::Debug for Watermark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Watermark({self})")
    }
}
