//! What a job has done.

use std::fmt;

use highwater_inspect::LagAdvice;

use super::Totals;

/// A job's counts of records. After a restart they go on from those of the checkpoint.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub(crate) totals: Totals,
    pub(crate) is_drained: bool,
    pub(crate) restored_from: Option<u64>,
    pub(crate) last_checkpoint: Option<u64>,
    pub(crate) skipped_checkpoints: Vec<u64>,
    pub(crate) first_gap: Option<String>,
    pub(crate) lag_advice: Vec<LagAdvice>,
}

impl Report {
    /// Records that the sources read, the late and the unreadable included.
    pub fn read(&self) -> u64 {
        self.totals.read
    }

    /// Records that a source or an operator found late, whether or not they were split off. One
    /// that is late in two branches counts twice.
    pub fn late(&self) -> u64 {
        self.totals.late
    }

    /// Records that came too late for some of their sliding windows, and went into the rest. They
    /// are not among the [late](Self::late) ones.
    pub fn partly_late(&self) -> u64 {
        self.totals.partly_late
    }

    /// Records that were skipped or split off as unreadable.
    pub fn unreadable(&self) -> u64 {
        self.totals.unreadable
    }

    /// How often a source found that records were gone before it could read them, as when a followed
    /// file is truncated with no copy. How many records that cost is not known.
    pub fn gaps(&self) -> u64 {
        self.totals.gaps
    }

    /// Where the first of the [gaps](Self::gaps) is that this process found in this run.
    pub fn first_gap(&self) -> Option<&str> {
        self.first_gap.as_deref()
    }

    /// Records that the sinks took, all together.
    pub fn written(&self) -> u64 {
        self.totals.written
    }

    /// Which lag would have kept the records of this run, for each source that has a watermark
    /// strategy. It is empty until the job has ended; before that, take a snapshot.
    pub fn lag_advice(&self) -> &[LagAdvice] {
        &self.lag_advice
    }

    /// Whether a drain was asked for, here or in another process of the cluster. The sources may
    /// then have had more to read.
    pub fn is_drained(&self) -> bool {
        self.is_drained
    }

    /// The number of the checkpoint that the job started from.
    pub fn restored_from(&self) -> Option<u64> {
        self.restored_from
    }

    /// The number of the latest checkpoint that this run has completed. Numbers only rise.
    pub fn last_checkpoint(&self) -> Option<u64> {
        self.last_checkpoint
    }

    /// The damaged checkpoints that were passed over at the start, with your consent. Output that
    /// they covered comes again.
    pub fn skipped_checkpoints(&self) -> &[u64] {
        &self.skipped_checkpoints
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Totals { read, late, partly_late, unreadable, written, gaps } = self.totals;
        write!(f, "{read} read, {late} late, ")?;
        if partly_late > 0 {
            write!(f, "{partly_late} partly late, ")?;
        }
        if gaps > 0 {
            write!(f, "{gaps} {}, ", if gaps == 1 { "gap" } else { "gaps" })?;
        }
        write!(f, "{unreadable} unreadable, {written} written")
    }
}
