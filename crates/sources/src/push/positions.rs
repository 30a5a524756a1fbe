//! The caller's own positions of pushed records, such as offsets in a queue.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

/// What a checkpoint keeps of a pushed partition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Place {
    /// How many records of its run had been read.
    Count(u64),
    /// That, and the caller's position of the last that had one.
    Own(u64, u64),
}

impl Place {
    pub(super) fn count(self) -> u64 {
        let (Self::Count(count) | Self::Own(count, _)) = self;
        count
    }

    pub(super) fn position(self) -> Option<u64> {
        if let Self::Own(_, position) = self { Some(position) } else { None }
    }
}

#[derive(Default)]
pub(crate) struct Positions {
    /// The numbers and the positions of the queued records that have one.
    queued: VecDeque<(u64, u64)>,
    pub last_sent: Option<u64>,
    /// Of the last record that has been read, in this run or an earlier one.
    pub last_read: Option<u64>,
    /// Of the checkpoint that the job started from, once the partition is open.
    pub restored: Option<Option<u64>>,
}

impl Positions {
    pub fn add(&mut self, number: u64, position: u64) {
        self.queued.push_back((number, position));
        self.last_sent = Some(position);
    }

    pub fn len(&self) -> usize {
        self.queued.len()
    }

    pub fn is_empty(&self) -> bool {
        self.queued.is_empty()
    }

    /// The record with this number is being read. Returns whether no earlier run has had it.
    pub fn admit(&mut self, number: u64) -> bool {
        let Some((_, position)) = self.queued.pop_front_if(|first| first.0 == number) else {
            return true;
        };
        let is_new = Some(position) > self.last_read;
        self.last_read = self.last_read.max(Some(position));
        is_new
    }
}
