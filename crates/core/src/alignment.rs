//! Pauses the partitions that are too far ahead of their group.
//!
//! Each instance of a source reports its lowest watermark after every read, and is woken when the
//! group's lowest has risen enough for one of its partitions. No timer is involved.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::{MinTree, Timestamp};
use parking_lot::Mutex;

#[derive(Clone, Default)]
pub(crate) struct Group(Arc<Mutex<Lanes>>);

/// One lane for each instance of each source in the group.
#[derive(Default)]
struct Lanes {
    watermarks: MinTree<Timestamp>,
    /// What each lane needs the group to reach.
    waiting: MinTree<(Timestamp, usize)>,
    wakers: Vec<Waker>,
}

impl Group {
    /// The new lane holds the others back until it has first reported.
    pub fn join(&self, drift: Duration, waker: Waker) -> Aligner {
        let mut lanes = self.0.lock();
        let lane = lanes.wakers.len();
        lanes.wakers.push(waker);
        lanes.watermarks.set(lane, Some(Timestamp::MIN));
        let (watermarks, paused) = (MinTree::default(), MinTree::default());
        Aligner { group: self.clone(), lane, drift, watermarks, paused, lowest: Timestamp::MIN }
    }
}

/// One instance's view of its group.
pub(crate) struct Aligner {
    group: Group,
    lane: usize,
    drift: Duration,
    watermarks: MinTree<Timestamp>,
    /// What each paused partition needs the group to reach.
    paused: MinTree<(Timestamp, usize)>,
    lowest: Timestamp,
}

impl Aligner {
    /// Sets where a partition holds the group, if it does.
    pub fn note(&mut self, slot: usize, watermark: Option<Timestamp>) {
        self.watermarks.set(slot, watermark);
    }

    /// Pauses the partition if its watermark is too far ahead, and returns whether it did.
    pub fn pause_if_ahead(&mut self, slot: usize, watermark: Timestamp) -> bool {
        let needs = Some(watermark.saturating_sub(self.drift)).filter(|&needs| needs > self.lowest);
        self.paused.set(slot, needs.map(|needs| (needs, slot)));
        needs.is_some()
    }

    /// Reports to the group, and hands `resume` the partitions that it has caught up with.
    pub fn sync(&mut self, mut resume: impl FnMut(usize)) {
        let mut lanes = self.group.0.lock();
        lanes.watermarks.set(self.lane, self.watermarks.min());
        self.lowest = lanes.watermarks.min().unwrap_or(Timestamp::MAX);
        let is_met = |&(needs, _): &(Timestamp, usize)| needs <= self.lowest;
        while let Some((_, slot)) = self.paused.min().filter(is_met) {
            self.paused.set(slot, None);
            resume(slot);
        }
        lanes.waiting.set(self.lane, self.paused.min().map(|(needs, _)| (needs, self.lane)));
        while let Some((_, lane)) = lanes.waiting.min().filter(is_met) {
            lanes.waiting.set(lane, None);
            lanes.wakers[lane].wake_by_ref();
        }
    }
}
