//! A segment as one instance uses it, and the rule for which to merge.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use highwater_time::BoxError;

use super::background::Background;
use super::segment::{Segment, Writer};
use super::{Spill, Storage};
use crate::hashing::KeyRange;

/// With this many tiers' worth of runs, the worker waits for their merge.
pub(super) const MOST_TIERS: usize = 6;

#[derive(Clone)]
pub(super) struct Run {
    pub segment: Arc<Background<Arc<Segment>>>,
    /// After a change of scale, a segment also has the keys of other instances.
    pub range: KeyRange,
    /// About how many entries lie in that range.
    pub entries: u64,
}

impl Run {
    /// Has `fill` write a segment of up to so many entries, in the background.
    pub fn write(
        storage: &Storage,
        (entries, is_indexed): (u64, bool),
        fill: impl FnOnce(&mut Writer<'_>) -> Result<(), BoxError> + Send + 'static,
    ) -> Self {
        let (spill, name): (Arc<Spill>, _) = (Arc::clone(&storage.spill), storage.spill.new_name());
        let indexed = is_indexed.then_some((entries, storage.range));
        let work = move |is_cancelled: &AtomicBool| {
            let mut writer = Writer::new(&spill, name, indexed, is_cancelled)?;
            fill(&mut writer).and_then(|()| writer.finish())
        };
        let segment = Arc::new(Background::start(storage.spill.has_threads, Box::new(work)));
        Self { segment, range: storage.range, entries }
    }

    /// Waits until it is written.
    pub fn wait(&mut self, storage: &Storage) -> Result<Arc<Segment>, BoxError> {
        let segment = Arc::clone(storage.timed(|| self.segment.wait())?);
        self.entries = self.entries.min(segment.outline.entries);
        Ok(segment)
    }
}

/// From which run on the newest are worth merging. That takes `least` of them, and each entry then
/// moves to a run several times as large, so it is written only a few times.
pub(super) fn tier_to_merge(sizes: &[u64], least: usize) -> Option<usize> {
    let is_tier = |runs: &[u64]| {
        runs.iter().max().is_some_and(|most| most * least as u64 / 2 <= runs.iter().sum())
    };
    let starts = 0..(sizes.len() + 1).saturating_sub(least);
    let crowded = (sizes.len() >= (MOST_TIERS - 1) * least).then_some(sizes.len() / 2);
    starts.into_iter().find(|&start| is_tier(&sizes[start..])).or(crowded)
}
