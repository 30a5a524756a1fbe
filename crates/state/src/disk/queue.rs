//! Items on disk that come back in order of time: an external merge sort that can be added to.

use std::ops::Range;
use std::sync::Arc;

use highwater_time::{BoxError, Timestamp};

use super::block::{Entry, Place};
use super::merger::{Items, Merger, Source, sort, time_of};
use super::run::{MOST_TIERS, Run, tier_to_merge};
use super::scan::{Position, Scan};
use super::segment::Writer;
use super::{ListedRun, Listing, SavedRuns, Space, Storage};
use crate::saving::StateWriter;

/// Merging them decodes each item, and reading many at once costs little.
const TIER: usize = 96;

/// A merge in the background, and what has been taken from its runs since it began.
struct Merge {
    runs: Range<usize>,
    into: Run,
    taken: u64,
    last_taken: Option<Place>,
}

pub struct DiskQueue<I: Items> {
    space: Space,
    merger: Merger<I>,
    /// One for each source that is not in memory.
    runs: Vec<Option<Run>>,
    merge: Option<Merge>,
    /// All runs are merged once they have so many entries, in the hope that many combine.
    merge_all_at: u64,
    len: u64,
}

impl<I: Items> DiskQueue<I> {
    pub fn new(items: &Arc<I>, storage: &Storage) -> Self {
        Self::in_space(Space::Queue, items, storage)
    }

    pub(crate) fn in_space(space: Space, items: &Arc<I>, storage: &Storage) -> Self {
        let merger = Merger::new(items, storage);
        Self { space, merger, runs: Vec::new(), merge: None, merge_all_at: 0, len: 0 }
    }

    pub fn items(&self) -> &Arc<I> {
        &self.merger.items
    }

    /// Whether a few saved items are still where this build would put them.
    pub fn agrees_with(&self, saved: &SavedRuns<'_>) -> Result<bool, BoxError> {
        saved.sample(self.space, |entry| {
            let item = self
                .items()
                .decode(entry.value.unwrap_or_default(), self.merger.storage.discarded_fields());
            item.is_ok_and(|item| self.items().order(&item) == entry.place.1)
        })
    }

    /// Takes this instance's part of the runs, without reading their items.
    pub fn reopen(&mut self, saved: &SavedRuns<'_>) -> Result<(), BoxError> {
        for (mut run, from) in saved.open_own(self.space, false)? {
            let source = self.open(&mut run, from)?;
            self.len += run.entries;
            self.runs.push(Some(run));
            self.merger.add(source)?;
        }
        Ok(())
    }

    /// Hands `take` the saved items that this instance owns. A key's ties are in their order.
    pub fn read_all(
        saved: &SavedRuns<'_>,
        items: &I,
        mut take: impl FnMut(Timestamp, I::Item) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        saved.by_instance(Space::Queue, |runs| {
            for (segment, range, from) in runs {
                let mut scan = Scan::new(&segment, from)?;
                while let Some(Entry { place, value, .. }) = scan.entry() {
                    if range.contains(place.1) {
                        let item = items
                            .decode(value.unwrap_or_default(), saved.storage.discarded_fields())?;
                        if saved.storage.range.contains(items.order(&item)) {
                            take(time_of(place), item)?;
                        }
                    }
                    scan.advance()?;
                }
            }
            Ok(())
        })
    }

    fn open(&self, run: &mut Run, from: Position) -> Result<Source<I>, BoxError> {
        let segment = run.wait(&self.merger.storage)?;
        Ok(Source::Disk(Arc::clone(&segment), Scan::new(&segment, from)?, run.range))
    }

    /// About how many items it has.
    pub fn len(&self) -> usize {
        if self.is_empty() { 0 } else { self.len.max(1) as usize }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() || self.earliest().is_none()
    }

    pub fn is_writing(&self) -> bool {
        self.writing().is_some()
    }

    /// Only the last run that is not in memory can be.
    fn writing(&self) -> Option<(usize, Timestamp)> {
        let at = self.runs.iter().rposition(Option::is_some)?;
        if let Source::Writing(time) = self.merger.sources[at].0 { Some((at, time)) } else { None }
    }

    #[inline]
    pub fn earliest(&self) -> Option<Timestamp> {
        self.merger.place().map(time_of).into_iter().chain(self.writing().map(|it| it.1)).min()
    }

    /// Has `count` items sorted and written in the background. None is before `earliest`.
    pub fn write(
        &mut self,
        (earliest, count): (Timestamp, usize),
        all: impl Iterator<Item = (Timestamp, I::Item)> + Send + 'static,
    ) -> Result<(), BoxError> {
        self.catch_up(true)?;
        let items = Arc::clone(&self.merger.items);
        let run = Run::write(&self.merger.storage, (count as u64, false), move |writer| {
            let mut sorted = sort(&*items, all);
            write_items(&*items, writer, || Ok(sorted.pop_front()))
        });
        self.len += count as u64;
        self.runs.push(Some(run));
        self.merger.add(Source::Writing(earliest))
    }

    /// Adds items that will all be taken before the queue is next listed.
    pub fn add_due(
        &mut self,
        all: impl Iterator<Item = (Timestamp, I::Item)>,
    ) -> Result<(), BoxError> {
        let sorted = sort(&**self.items(), all);
        self.len += sorted.len() as u64;
        self.runs.push(None);
        self.merger.add(Source::Memory(sorted))
    }

    /// Takes back what is left of those.
    pub(crate) fn take_due(&mut self) -> Vec<(Timestamp, I::Item)> {
        self.merger.take_memory().map(|(place, item)| (time_of(place), item)).collect()
    }

    /// Takes the earliest item, if its time is `wanted`.
    pub fn pop(
        &mut self,
        is_wanted: impl Fn(Timestamp) -> bool,
    ) -> Result<Option<(Timestamp, I::Item)>, BoxError> {
        if let Some((at, time)) = self.writing()
            && is_wanted(time)
            && self.merger.place().is_none_or(|next| time <= time_of(next))
        {
            self.open_written(at)?;
        }
        if !self.merger.place().map(time_of).is_some_and(is_wanted) {
            return Ok(None);
        }
        let popped = self.merger.pop(|place, at| {
            self.len = self.len.saturating_sub(1);
            if let Some(merge) = self.merge.as_mut().filter(|merge| merge.runs.contains(&at)) {
                (merge.taken, merge.last_taken) = (merge.taken + 1, Some(place));
            }
        });
        Ok(popped?.map(|(place, item)| (time_of(place), item)))
    }

    fn open_written(&mut self, at: usize) -> Result<(), BoxError> {
        let Some(mut run) = self.runs[at].clone() else { return Ok(()) };
        self.merger.sources[at].0 = self.open(&mut run, (0, 0))?;
        self.merger.read_head(at)
    }

    /// Takes in what the background has finished, and drops the runs that have been read.
    #[inline]
    pub fn tend(&mut self) -> Result<(), BoxError> {
        if self.runs.is_empty() { Ok(()) } else { self.catch_up(false) }
    }

    /// To `make_room` for another run, it may have to wait.
    fn catch_up(&mut self, make_room: bool) -> Result<(), BoxError> {
        let is_done = |run: &Option<Run>| run.as_ref().is_some_and(|run| run.segment.is_done());
        let written = self.writing().filter(|&(at, _)| make_room || is_done(&self.runs[at]));
        written.map_or(Ok(()), |(at, _)| self.open_written(at))?;
        let is_read = |(source, head): &(Source<I>, Option<I::Item>)| {
            head.is_none() && !matches!(source, Source::Writing(_))
        };
        // The runs keep their numbers while a merge or a run in memory needs those.
        let mut sources = self.merger.sources.iter();
        if sources.any(|it| matches!(it.0, Source::Memory(_)) && !is_read(it)) {
            return Ok(());
        }
        self.merge.take_if(|merge| self.merger.sources[merge.runs.clone()].iter().all(is_read));
        let must_wait = make_room && self.runs.len() >= MOST_TIERS * TIER;
        if let Some(merge) = self.merge.take_if(|it| must_wait || it.into.segment.is_done()) {
            self.end_merge(merge)?;
        }
        let first = self.merge.as_ref().map_or(0, |merge| merge.runs.end);
        if self.merger.sources[first..].iter().any(is_read) {
            let mut is_kept =
                self.merger.sources.iter().enumerate().map(|(at, it)| at < first || !is_read(it));
            self.runs.retain(|_| is_kept.next() == Some(true));
            self.merger.sources.extract_if(first.., |it| is_read(it)).for_each(drop);
            self.merger.renumber();
        }
        if written.is_some() && self.merge.is_none() {
            self.start_merge();
        }
        Ok(())
    }

    fn start_merge(&mut self) {
        let sizes: Vec<_> = self.runs.iter().flatten().map(|run| run.entries).collect();
        let may_shrink =
            self.items().combines() && sizes.len() > 2 && self.len >= self.merge_all_at;
        let Some(start) = may_shrink.then_some(0).or_else(|| tier_to_merge(&sizes, TIER)) else {
            return;
        };
        let inputs = self.merger.sources[start..].iter().filter_map(|(source, _)| match source {
            Source::Disk(segment, scan, range) => {
                Some((Arc::clone(segment), scan.position, *range))
            }
            _ => None,
        });
        let inputs: Vec<_> = inputs.collect();
        let mut merger = Merger::new(&self.merger.items, &self.merger.storage);
        let into = Run::write(&self.merger.storage, (u64::MAX, false), move |writer| {
            for (segment, from, range) in inputs {
                merger.add(Source::Disk(
                    Arc::clone(&segment),
                    Scan::new(&segment, from)?,
                    range,
                ))?;
            }
            write_items(&*Arc::clone(&merger.items), writer, || merger.pop(|_, _| {}))
        });
        self.merge = Some(Merge { runs: start..sizes.len(), into, taken: 0, last_taken: None });
    }

    /// What was taken meanwhile is the start of the merged run.
    fn end_merge(
        &mut self,
        Merge { runs, mut into, taken, last_taken }: Merge,
    ) -> Result<(), BoxError> {
        let mut source = self.open(&mut into, (0, 0))?;
        if let Source::Disk(_, scan, _) = &mut source {
            let mut skipped = 0;
            while scan.place.is_some()
                && if self.items().combines() { scan.place <= last_taken } else { skipped < taken }
            {
                scan.advance()?;
                skipped += 1;
            }
        }
        if self.items().combines() && runs.start == 0 {
            let before: u64 = self.runs[runs.clone()].iter().flatten().map(|run| run.entries).sum();
            self.merge_all_at = into.entries * if into.entries * 4 < before * 3 { 2 } else { 32 };
        }
        self.runs.splice(runs.clone(), [Some(into)]);
        self.len = self.len.min(self.runs.iter().flatten().map(|run| run.entries).sum());
        self.merger.sources.splice(runs.clone(), [(source, None)]);
        self.merger.renumber();
        self.merger.read_head(runs.start)
    }

    /// Its runs, from where they have been read to.
    pub(crate) fn list(&self) -> Vec<ListedRun> {
        debug_assert!(self.merger.group.is_empty());
        let listed =
            self.runs.iter().zip(&self.merger.sources).filter_map(|(run, (source, head))| {
                let from = match source {
                    Source::Writing(_) => (0, 0),
                    // One that has been read to its end is listed too, as a merge may still need it.
                    Source::Disk(_, scan, _) => scan.position,
                    Source::Memory(_) => {
                        debug_assert!(head.is_none());
                        return None;
                    }
                };
                Some(ListedRun::new(self.space, run.as_ref()?, from))
            });
        listed.collect()
    }

    pub fn list_in(&self, listing: &mut Listing) {
        listing.runs.extend(self.list());
    }

    /// The run that [`write`](Self::write) has just begun.
    pub(crate) fn list_last(&self) -> Option<ListedRun> {
        Some(ListedRun::new(self.space, self.runs.last()?.as_ref()?, (0, 0)))
    }

    pub fn disk_bytes(&self) -> u64 {
        let rest = self.merger.sources.iter().zip(&self.runs).filter_map(|it| match it {
            ((Source::Disk(segment, scan, _), _), Some(run)) => {
                let bytes = u128::from(segment.outline.length - scan.position.0);
                Some(
                    (bytes * u128::from(run.entries) / u128::from(segment.outline.entries.max(1)))
                        as u64,
                )
            }
            _ => None,
        });
        rest.sum()
    }
}

fn write_items<I: Items>(
    items: &I,
    writer: &mut Writer<'_>,
    mut next: impl FnMut() -> Result<Option<(Place, I::Item)>, BoxError>,
) -> Result<(), BoxError> {
    let mut encoded = StateWriter::default();
    while let Some((place, item)) = next()? {
        encoded.bytes.clear();
        items.encode(&item, &mut encoded)?;
        writer.add(Entry { place, key: &[], value: Some(&encoded.bytes) })?;
    }
    Ok(())
}
