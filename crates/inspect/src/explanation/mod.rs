//! Why a job has no output, in words.

mod cluster;
mod graph;
mod holder;
mod slow;
mod timestamps;
mod waiting;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Snapshot;
use crate::words::Printable;

/// What holds a job back. It displays as one line for each finding.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Explanation {
    /// Alarms come first. Partitions of one source that share a cause share a finding.
    pub findings: Vec<Finding>,
}

/// One culprit, and what it holds back.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Finding {
    /// What is the matter with the culprit.
    pub cause: Cause,
    /// The culprit, as a position in [`Snapshot::operators`].
    pub operator: usize,
    /// The position among the culprit's partitions, if one of them is to blame.
    pub partition: Option<usize>,
    /// The operators from the culprit down to the one that waits, or the culprit alone if none
    /// does. Each feeds the next, except that an alignment group's laggard leads to a source that it
    /// keeps paused.
    pub path: Vec<usize>,
    /// One line that names the culprit and the cure. The wording may change.
    pub text: String,
    /// Whether it has held the job back for [`Snapshot::stall_after`].
    pub is_alarm: bool,
}

/// What is the matter with a culprit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// Nothing: time advances, and this is what is slowest. It is never an alarm.
    #[default]
    Moving,
    /// A partition has stopped giving records, and is still waited for.
    Silent,
    /// A partition has never given a record, or a source has no partitions yet.
    NeverStarted,
    /// Every input is idle, so nothing moves the watermark.
    AllIdle,
    /// The watermark strategy makes no watermarks.
    NoWatermarks,
    /// Records come, but the watermark does not rise.
    Standing,
    /// A record far ahead made those after it late.
    Leap,
    /// Timestamps are near 1970, and would be of this century in another unit.
    WrongUnit,
    /// An operator or a sink is slow or stuck.
    Slow,
    /// Partitions are paused until the culprit, the laggard of their alignment group, catches up.
    Aligned,
    /// A source cannot reach a partition.
    Outage,
    /// The culprit is in another process of the cluster, whose own explanation names it.
    Elsewhere,
    /// An operator spends much of its time waiting for the state that it has on disk.
    Disk,
    /// An async map waits for a slow call, or has more records than its calls can keep up with.
    Calls,
}

impl Snapshot {
    /// Says what holds the job back, by following each watermark that is waited for upstream.
    pub fn explain(&self) -> Explanation {
        let mut findings = Vec::new();
        if !self.is_finished {
            findings
                .extend(slow::find(self).chain(slow::on_disk(self)).chain(slow::in_calls(self)));
        }
        if self.is_in_event_time {
            findings.extend(timestamps::leaps(self));
            if self.is_finished {
                findings.extend(timestamps::wrong_units(self));
            }
        }
        // A stuck worker reads nothing and passes no watermark on, so all else would mislead.
        if !self.is_finished && !self.has_lasted(self.longest_batch()) {
            waiting::add_findings(self, &mut findings);
        }
        for finding in &mut findings {
            finding.text = Printable(&finding.text).to_string();
        }
        findings.sort_by_key(|finding| !finding.is_alarm);
        Explanation { findings }
    }

    /// Whether something that has gone on for `time` counts as a stall.
    fn has_lasted(&self, time: Duration) -> bool {
        !time.is_zero() && time >= self.stall_after
    }

    /// The longest that any worker has been inside one operator.
    fn longest_batch(&self) -> Duration {
        self.operators.iter().map(|operator| operator.on_batch_for).max().unwrap_or_default()
    }
}

impl Explanation {
    /// Whether any finding is an alarm.
    pub fn is_stalled(&self) -> bool {
        self.findings.iter().any(|finding| finding.is_alarm)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut findings = self.findings.iter();
        match findings.next() {
            Some(first) => first.fmt(f)?,
            None => f.write_str("all is well: nothing is held back")?,
        }
        findings.try_for_each(|finding| write!(f, "\n{finding}"))
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Printable(&self.text).fmt(f)
    }
}
