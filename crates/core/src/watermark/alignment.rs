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
    /// The lowest watermark of each other process.
    elsewhere: MinTree<Timestamp>,
    /// Woken when this process's lowest has changed, and the one that it was last given.
    control_thread: Option<(Waker, Option<Timestamp>)>,
}

impl Lanes {
    fn lowest(&self) -> Timestamp {
        self.watermarks
            .min()
            .into_iter()
            .chain(self.elsewhere.min())
            .min()
            .unwrap_or(Timestamp::MAX)
    }

    fn wake_those_met(&mut self) {
        let lowest = self.lowest();
        while let Some((_, lane)) = self.waiting.min().filter(|&(needs, _)| needs <= lowest) {
            self.waiting.set(lane, None);
            self.wakers[lane].wake_by_ref();
        }
    }
}

impl Group {
    /// Has it wait for these processes too.
    pub fn span(&self, others: impl Iterator<Item = usize>, control_thread: Waker) {
        let mut lanes = self.0.lock();
        others.for_each(|process| lanes.elsewhere.set(process, Some(Timestamp::MIN)));
        lanes.control_thread = Some((control_thread, Some(Timestamp::MIN)));
    }

    /// This process's lowest watermark, if that has changed since the last call.
    pub fn take_news(&self) -> Option<Option<Timestamp>> {
        let mut lanes = self.0.lock();
        let lowest = lanes.watermarks.min();
        (std::mem::replace(&mut lanes.control_thread.as_mut()?.1, lowest) != lowest)
            .then_some(lowest)
    }

    pub fn set_lowest_of(&self, process: usize, lowest: Option<Timestamp>) {
        let mut lanes = self.0.lock();
        lanes.elsewhere.set(process, lowest);
        lanes.wake_those_met();
    }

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

    /// Whether a partition of the group has yet to give a watermark.
    pub fn is_starting(&self) -> bool {
        self.lowest == Timestamp::MIN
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
        self.lowest = lanes.lowest();
        let is_met = |&(needs, _): &(Timestamp, usize)| needs <= self.lowest;
        while let Some((_, slot)) = self.paused.min().filter(is_met) {
            self.paused.set(slot, None);
            resume(slot);
        }
        lanes.waiting.set(self.lane, self.paused.min().map(|(needs, _)| (needs, self.lane)));
        lanes.wake_those_met();
        if let Some((control_thread, told)) = &lanes.control_thread
            && *told != lanes.watermarks.min()
        {
            control_thread.wake_by_ref();
        }
    }
}
