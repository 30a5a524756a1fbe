//! What a job has done.

use std::fmt;
use std::sync::Arc;

use crate::node::{Counter, Counters, Node};

/// A job's counts of records.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Report {
    read: u64,
    late: u64,
    unreadable: u64,
    written: u64,
}

impl Report {
    pub(crate) fn of(nodes: &[Arc<Node>]) -> Self {
        let total =
            |counter: fn(&Counters) -> &Counter| nodes.iter().map(|n| n.total(counter)).sum();
        Self {
            read: total(|counters| &counters.read),
            late: total(|counters| &counters.late),
            unreadable: total(|counters| &counters.unreadable),
            written: total(|counters| &counters.written),
        }
    }

    /// Records that the sources read, the late and the unreadable included.
    pub fn read(&self) -> u64 {
        self.read
    }

    /// Records that a source or an operator found late, whether or not they were split off. One
    /// that is late in two branches counts twice.
    pub fn late(&self) -> u64 {
        self.late
    }

    /// Records that were skipped or split off as unreadable.
    pub fn unreadable(&self) -> u64 {
        self.unreadable
    }

    /// Records that the sinks took, all together.
    pub fn written(&self) -> u64 {
        self.written
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { read, late, unreadable, written } = self;
        write!(f, "{read} read, {late} late, {unreadable} unreadable, {written} written")
    }
}
