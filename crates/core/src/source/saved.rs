//! A source's entries in a checkpoint.

use std::time::Duration;

use highwater_state::plumbing::StateReader;
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::observe::Suspect;

#[derive(Serialize, Deserialize)]
pub(super) enum Entry {
    /// The merged watermark of an instance that was active.
    Reached(Option<Watermark>),
    /// The source's shared watermark, as an instance saw it.
    Merged(Option<Watermark>),
    /// No record that the instance has read was later, outliers aside.
    ReadUntil(Timestamp),
    /// The highest watermark with which a partition has ended.
    Highest(Timestamp),
    Partition(Box<SavedPartition>),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedPartition {
    /// Its place in the order of discovery.
    pub number: usize,
    /// For a source whose partitions are local, the process that they belong to.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub process: usize,
    pub key: ByteBuf,
    /// Absent until it has been opened.
    pub reader: Option<SavedReader>,
    /// Absent once it has ended.
    pub time: Option<SavedTime>,
    /// It had ended, and its source has now found more.
    #[serde(skip)]
    pub is_reopened: bool,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SavedReader {
    pub position: ByteBuf,
    /// The states of the layers that have one, the innermost first.
    pub layers: ByteBuf,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SavedTime {
    pub watermark: Option<Timestamp>,
    pub is_idle: bool,
    /// Whether it woke behind the source's watermark, and has yet to catch up.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_behind: bool,
    /// The partition's own monotonic clock, which stands still while the job is down.
    pub elapsed: Duration,
    pub quiet: Duration,
    pub policy: ByteBuf,
    /// The kind of the policy. Older checkpoints lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<Box<str>>,
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    pub suspects: Box<[Suspect]>,
}

#[derive(Default)]
pub(super) struct SavedSource {
    /// In the order of discovery.
    pub partitions: Vec<SavedPartition>,
    /// The local partitions of other processes.
    pub foreign: Vec<SavedPartition>,
    /// The source's watermark. Partitions that are new start from here.
    pub reached: Option<Watermark>,
    pub extent: Extent,
}

/// How far in time a source had got.
#[derive(Default)]
pub(super) struct Extent {
    pub read_until: Option<Timestamp>,
    /// The highest watermark of the partitions that were open, and of those that had ended.
    pub open: Option<Timestamp>,
    pub ended: Option<Timestamp>,
}

impl SavedSource {
    pub fn read(state: &StateReader<'_>, process: usize) -> Result<Self, BoxError> {
        let (mut partitions, mut foreign, mut reached) = (Vec::new(), Vec::new(), Vec::new());
        let (mut merged, mut extent) = (None, Extent::default());
        for entry in state.entries() {
            match entry? {
                Entry::Reached(watermark) => reached.push(watermark),
                Entry::Merged(watermark) => merged = merged.max(Some(watermark)),
                Entry::ReadUntil(time) => extent.read_until = extent.read_until.max(Some(time)),
                Entry::Highest(time) => extent.ended = extent.ended.max(Some(time)),
                Entry::Partition(partition) if partition.process == process => {
                    partitions.push(*partition)
                }
                Entry::Partition(partition) => foreign.push(*partition),
            }
        }
        partitions.sort_by_key(|partition| partition.number);
        extent.open = partitions.iter().filter_map(|it| it.time.as_ref()?.watermark).max();
        // An instance reads on after its barrier, so the shared watermark may have got too far.
        reached.extend(merged);
        Ok(Self { partitions, foreign, extent, reached: reached.into_iter().min().flatten() })
    }
}
