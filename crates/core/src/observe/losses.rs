//! Charges the late records that an operator drops to the leaps that made them late.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use highwater_inspect::Leap;
use highwater_time::{Timestamp, Watermark};

use super::suspects::{MOST_LOST, Suspect};

/// A partition whose watermark reaches the operator.
pub(crate) struct Upstream {
    /// The number of the node that makes its watermarks.
    pub node: usize,
    pub name: Arc<str>,
    /// Its highest watermark before the end.
    pub reached: Option<Watermark>,
    pub suspects: Vec<Suspect>,
}

/// Of all of an operator's instances.
#[derive(Default)]
pub(crate) struct Losses {
    /// The times of the records that have not been charged yet.
    uncharged: Vec<Timestamp>,
    /// With fewer of those no leap can have cost too much, so the partitions need no look.
    enough: u64,
    /// By the node and the name of the partition, and the end of the leap's span.
    charged: BTreeMap<(usize, Arc<str>, Timestamp), u64>,
}

impl Losses {
    /// Returns whether it is time to [`charge`](Self::charge).
    pub fn add(&mut self, dropped: &[Timestamp]) -> bool {
        self.uncharged.extend_from_slice(dropped);
        self.uncharged.len() as u64 >= self.enough
    }

    /// Returns a leap that has cost too much, and its node. `watermark` is the operator's.
    /// In a cluster, the partitions are not `complete`.
    pub fn charge(
        &mut self,
        partitions: &[Upstream],
        complete: bool,
        watermark: Option<Watermark>,
    ) -> Option<(usize, Leap)> {
        let mut times = std::mem::take(&mut self.uncharged);
        if partitions.iter().any(|it| !it.suspects.is_empty()) {
            times.sort_unstable();
        }
        let (earlier, before) =
            (std::mem::take(&mut self.charged), |end| times.partition_point(|&ts| ts < end));
        let leaders = partitions.iter().filter(|it| it.reached >= watermark).count();
        self.enough = MOST_LOST;
        for Upstream { node, name, reached, suspects } in partitions {
            let leads_alone = complete && leaders == 1 && *reached >= watermark;
            for suspect in suspects {
                let Range { start, end } = suspect.span();
                let key = (*node, Arc::clone(name), end);
                let new = times.get(before(start)..before(end)).unwrap_or_default();
                let cost = earlier.get(&key).unwrap_or(&suspect.unseen()) + new.len() as u64;
                let others = if leads_alone { suspect.others_among(cost) } else { 0 };
                let proven = cost.min(suspect.streak() + others);
                if let Some(&first) =
                    new.first().filter(|_| proven >= MOST_LOST && suspect.is_to_blame())
                {
                    return Some((*node, suspect.leap(name, first)));
                }
                // A partition is read before its records are dropped, so its streak is never short.
                if proven < MOST_LOST {
                    self.enough = self.enough.min(MOST_LOST - proven);
                } else if suspect.is_open() {
                    self.enough = 1;
                }
                if cost > 0 {
                    self.charged.insert(key, cost);
                }
            }
        }
        None
    }
}
