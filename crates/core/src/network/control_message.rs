//! What the processes of a job tell one another, outside the channels.

use std::sync::Arc;

use highwater_time::{Progress, Timestamp};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::observe::{Suspect, Totals};

#[derive(Serialize, Deserialize)]
pub(crate) enum ControlMessage {
    /// The sender's counts in this run. It is also the heartbeat.
    Totals(Totals),
    Drain,
    /// The sender's lowest watermark in the alignment group with this number.
    Lowest(usize, Option<Timestamp>),
    /// The summary of the sender's partitions of the source with this number.
    Partitions(usize, Progress),
    /// The proven leaps in a partition of the node with this number.
    Leaps {
        node: usize,
        partition: Arc<str>,
        proven: Vec<Suspect>,
    },
    /// The sender's last note. It has the error to give, unless the job has ended well.
    Farewell(Option<String>),

    // From process 0.
    PartitionList(PartitionList),
    BeginCheckpoint {
        number: u64,
        is_last: bool,
    },
    Durable,
    /// The job is to stop, or its input has ended.
    Ending,

    // To process 0.
    /// The end of the input has gone through all of the sender's tasks.
    Finished,
    CheckpointWanted {
        is_last: bool,
    },
    /// The sender's state is durable, in the file with this name.
    ShareWritten(String),
    Committed,
}

/// The partitions that process 0 has found since its last deal, for all to number alike.
#[derive(Serialize, Deserialize)]
pub(crate) struct PartitionList {
    pub source: usize,
    pub keys: Vec<ByteBuf>,
    pub is_last: bool,
}

impl ControlMessage {
    /// Any other goes to every process.
    pub fn is_for_first(&self) -> bool {
        use ControlMessage::{CheckpointWanted, Committed, Finished, ShareWritten};
        matches!(self, Finished | CheckpointWanted { .. } | ShareWritten(_) | Committed)
    }
}
