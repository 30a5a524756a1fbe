//! Entries on disk that are found by their place: a log-structured merge tree.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use highwater_time::BoxError;

use super::block::{Entry, Place};
use super::buffer::Buffer;
use super::run::{MOST_TIERS, Run, tier_to_merge};

use super::segment::{LastBlock, Segment};
use super::{Latest, ListedRun, SavedRuns, Space, Storage};

const TIER: usize = 8;
/// One is filled while the others are written.
const BUFFERS: usize = 3;
const LARGEST_BUFFER: usize = 32 << 20;

pub(crate) struct DiskMap {
    storage: Storage,
    space: Space,
    /// Oldest first.
    runs: Vec<(Run, Held)>,
    /// While a listing is made: the entries that it must include, and its runs so far.
    listing: Option<(Buffer, Vec<ListedRun>)>,
    buffer: Buffer,
    buffer_limit: usize,
    live: u64,
    merge: Option<(Range<usize>, Run)>,
    found: Vec<u8>,
}

enum Held {
    Writing(Arc<Buffer>),
    Written(Arc<Segment>, LastBlock),
}

impl DiskMap {
    pub fn new(storage: &Storage, space: Space) -> Self {
        Self {
            storage: storage.clone(),
            space,
            runs: Vec::new(),
            listing: None,
            buffer: Buffer::default(),
            buffer_limit: 1 << 20,
            live: u64::MAX / 2,
            merge: None,
            found: Vec::new(),
        }
    }

    /// Takes this instance's part of the runs, without reading their entries.
    pub fn reopen(&mut self, saved: &SavedRuns<'_>) -> Result<(), BoxError> {
        for (mut run, _) in saved.open_own(self.space, true)? {
            let segment = run.wait(&self.storage)?;
            self.runs.push((run, Held::Written(segment, LastBlock::default())));
        }
        Ok(())
    }

    /// Hands `take` the key and value of each entry that any instance has saved.
    pub fn read_all(
        saved: &SavedRuns<'_>,
        space: Space,
        mut take: impl FnMut(Place, &[u8], &[u8]) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        saved.by_instance(space, |runs| {
            let runs: Vec<_> =
                runs.into_iter().map(|(segment, range, _)| (segment, range)).collect();
            let mut latest = Latest::new(&runs)?;
            while let Some(Entry { place, key, value }) = latest.next_entry()? {
                value.map_or(Ok(()), |value| take(place, key, value))?;
            }
            Ok(())
        })
    }

    /// All entries as they are now. No listing may be under way.
    pub fn scan(&mut self) -> Result<Latest, BoxError> {
        let buffer = mem::take(&mut self.buffer);
        self.write(buffer)?;
        let runs = self.runs.iter_mut().map(|(run, _)| Ok((run.wait(&self.storage)?, run.range)));
        Latest::new(&runs.collect::<Result<Vec<_>, BoxError>>()?)
    }

    /// The value of the key at `place` that `is_key` accepts.
    pub fn get(
        &mut self,
        place: Place,
        mut is_key: impl FnMut(&[u8]) -> Result<bool, BoxError>,
    ) -> Result<Option<&[u8]>, BoxError> {
        let Self { storage, runs, listing, buffer, found, .. } = self;
        // Equal keys may differ in their bytes, so a run can have a removal beside the key's value.
        let mut search = |entries: &mut dyn Iterator<Item = Entry<'_>>| {
            let mut has_value = None;
            for entry in entries {
                if has_value != Some(true) && is_key(entry.key)? {
                    has_value = Some(entry.value.is_some());
                    entry.value.unwrap_or_default().clone_into(found);
                }
            }
            Ok::<_, BoxError>(has_value)
        };
        let mut has_value = search(&mut buffer.get(place))?;
        if let Some((buffer, _)) = listing.as_ref().filter(|_| has_value.is_none()) {
            has_value = search(&mut buffer.get(place))?;
        }
        for (_, held) in runs.iter_mut().rev().filter(|(run, _)| run.range.contains(place.0)) {
            has_value = match held {
                _ if has_value.is_some() => break,
                Held::Writing(buffer) => search(&mut buffer.get(place))?,
                Held::Written(segment, _) if !segment.may_hold(place) => None,
                Held::Written(segment, last) => {
                    search(&mut storage.timed(|| segment.get(place, last))?)?
                }
            };
        }
        Ok(has_value.filter(|&it| it).map(|_| &found[..]))
    }

    pub fn put(&mut self, entry: Entry<'_>) -> Result<(), BoxError> {
        self.buffer.put(entry);
        if self.buffer.memory() > self.buffer_limit && self.listing.is_none() {
            let buffer = mem::take(&mut self.buffer);
            self.write(buffer)?;
        }
        Ok(())
    }

    /// From here on, `put` adds nothing to the listing.
    pub fn begin_listing(&mut self) {
        let listed = self.runs.iter().map(|(run, _)| ListedRun::new(self.space, run, (0, 0)));
        self.listing = Some((mem::take(&mut self.buffer), listed.collect()));
    }

    /// Adds an entry as if that had come before the listing began.
    pub fn put_listed(&mut self, entry: Entry<'_>) -> Result<(), BoxError> {
        let Some((buffer, _)) = &mut self.listing else { return self.put(entry) };
        buffer.put(entry);
        if buffer.memory() > self.buffer_limit { self.write_listed() } else { Ok(()) }
    }

    pub fn end_listing(&mut self) -> Result<Vec<ListedRun>, BoxError> {
        self.write_listed()?;
        Ok(self.listing.take().map(|(_, listed)| listed).unwrap_or_default())
    }

    fn write_listed(&mut self) -> Result<(), BoxError> {
        let Some((buffer, mut listed)) = self.listing.take() else { return Ok(()) };
        listed.extend(self.write(buffer)?.map(|run| ListedRun::new(self.space, &run, (0, 0))));
        self.listing = Some((Buffer::default(), listed));
        Ok(())
    }

    fn write(&mut self, buffer: Buffer) -> Result<Option<Run>, BoxError> {
        if buffer.len() == 0 {
            return Ok(None);
        }
        self.catch_up(true)?;
        let buffer = Arc::new(buffer);
        let held = Held::Writing(Arc::clone(&buffer));
        let run = Run::write(&self.storage, (buffer.len() as u64, true), move |writer| {
            buffer.sorted().try_for_each(|entry| writer.add(entry))
        });
        self.runs.push((run.clone(), held));
        Ok(Some(run))
    }

    /// Takes in what the background has finished, and sets how much each buffer may hold. About so
    /// many keys are `live`.
    pub fn tend(&mut self, buffer_limit: usize, live: u64) -> Result<(), BoxError> {
        (self.buffer_limit, self.live) = (buffer_limit.min(LARGEST_BUFFER), live);
        self.catch_up(false)
    }

    /// To `make_room` for another run, it may have to wait.
    fn catch_up(&mut self, make_room: bool) -> Result<(), BoxError> {
        let (mut has_changed, count) = (false, self.runs.len());
        for (at, (run, held)) in self.runs.iter_mut().enumerate() {
            if let Held::Writing(_) = held {
                if !(make_room && count - at >= BUFFERS - 1 || run.segment.is_done()) {
                    break;
                }
                *held = Held::Written(run.wait(&self.storage)?, LastBlock::default());
                has_changed = true;
            }
        }
        let must_wait = make_room && self.runs.len() >= MOST_TIERS * TIER;
        if let Some((merged, mut run)) =
            self.merge.take_if(|it| must_wait || it.1.segment.is_done())
        {
            let held = Held::Written(run.wait(&self.storage)?, LastBlock::default());
            self.runs.splice(merged, (run.entries > 0).then_some((run, held)));
            has_changed = true;
        }
        if has_changed && self.merge.is_none() {
            self.start_merge();
        }
        Ok(())
    }

    fn start_merge(&mut self) {
        let mut inputs: Vec<_> =
            self.written().map(|(run, it)| (Arc::clone(it), run.range)).collect();
        let sizes: Vec<_> = self.written().map(|(run, _)| run.entries).collect();
        // Old values and removals then never take much more than half of what the live ones do.
        let is_stale = sizes.len() > 1 && sizes.iter().sum::<u64>() > self.live + self.live / 2;
        let Some(start) = is_stale.then_some(0).or_else(|| tier_to_merge(&sizes, TIER)) else {
            return;
        };
        let (inputs, entries) = (inputs.split_off(start), sizes[start..].iter().sum::<u64>());
        let entries =
            if start == 0 { entries.min(self.live + self.live / 4 + 64) } else { entries };
        let run = Run::write(&self.storage, (entries, true), move |writer| {
            let mut latest = Latest::new(&inputs)?;
            while let Some(entry) = latest.next_entry()? {
                if entry.value.is_some() || start > 0 {
                    writer.add(entry)?;
                }
            }
            Ok(())
        });
        // After a change of scale the sizes are estimates, which must not cut the true count.
        self.merge = Some((start..sizes.len(), Run { entries: u64::MAX, ..run }));
    }

    fn written(&self) -> impl Iterator<Item = (&Run, &Arc<Segment>)> {
        self.runs.iter().filter_map(|(run, held)| match held {
            Held::Written(segment, _) => Some((run, segment)),
            Held::Writing(_) => None,
        })
    }

    /// Old values and removals included.
    pub fn entries(&self) -> u64 {
        self.runs.iter().map(|(run, _)| run.entries).sum::<u64>() + self.buffer.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty() && self.buffer.len() == 0
    }

    /// What its indexes take, and its buffers may come to. A merge holds a second index.
    pub fn memory(&self) -> usize {
        let indexes: usize = self.written().map(|(_, segment)| segment.memory()).sum();
        if self.is_empty() { 0 } else { 2 * indexes + BUFFERS * self.buffer_limit }
    }

    pub fn disk_bytes(&self) -> u64 {
        let share = |(run, it): (&Run, &Arc<Segment>)| {
            it.outline.length / it.outline.entries.max(1) * run.entries
        };
        self.written().map(share).sum()
    }
}
