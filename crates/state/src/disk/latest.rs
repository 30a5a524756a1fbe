//! Reads several runs of a map as one: the latest entry of each key, in order.

use std::sync::Arc;

use highwater_time::BoxError;

use super::block::Entry;
use super::scan::Scan;
use super::segment::Segment;
use crate::hashing::KeyRange;

pub(crate) struct Latest {
    scans: Vec<(Scan, KeyRange)>,
    /// Those that are at the key which was last given.
    least: Vec<usize>,
}

impl Latest {
    /// The runs are oldest first.
    pub(super) fn new(runs: &[(Arc<Segment>, KeyRange)]) -> Result<Self, BoxError> {
        let mut scans = Vec::new();
        for (segment, range) in runs {
            let mut scan = Scan::new(segment, (segment.block_of((range.first(), 0)).0, 0))?;
            while scan.place.is_some_and(|place| place.0 < range.first()) {
                scan.advance()?;
            }
            scans.push((scan, *range));
        }
        scans.retain(|(scan, range)| scan.place.is_some_and(|place| range.contains(place.0)));
        Ok(Self { scans, least: Vec::new() })
    }

    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<'_>>, BoxError> {
        let Self { scans, least } = self;
        while let Some(at) = least.pop() {
            let (scan, range) = &mut scans[at];
            scan.advance()?;
            if scan.place.is_none_or(|place| !range.contains(place.0)) {
                scans.remove(at);
            }
        }
        let mut place = None;
        for (at, (scan, _)) in scans.iter().enumerate() {
            if place.is_none() || scan.place < place {
                place = scan.place;
                least.clear();
            }
            least.extend((scan.place == place).then_some(at));
        }
        if least.len() > 1 {
            let key = |at: usize| scans[at].0.entry().map(|entry| entry.key);
            let first = least.iter().map(|&at| key(at)).min();
            least.retain(|&at| Some(key(at)) == first);
        }
        Ok(least.last().and_then(|&at| scans[at].0.entry()))
    }
}
