//! What a checkpoint says of one instance's segments, and how a restore finds its own among them.

use std::any::TypeId;
use std::fs::File;
use std::hash::{BuildHasher, Hash, RandomState};
use std::io::{self, BufRead, BufReader};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, LazyLock};

use foldhash::quality::FixedState;
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::background::Background;
use super::block::Entry;
use super::run::Run;
use super::scan::{Position, Scan};
use super::segment::{Outline, Segment};
use super::{Files, Spill, Storage};
use crate::codec;
use crate::hashing::KeyRange;

/// What a segment holds. The names are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Space {
    Keys,
    Deadlines,
    ClockDeadlines,
    Pages,
    Queue,
}

/// The length and checksum of the executable. If it cannot be read, no other run matches this one.
static EXECUTABLE: LazyLock<(u64, u32)> = LazyLock::new(|| {
    let read = || -> io::Result<_> {
        let mut file = BufReader::with_capacity(1 << 18, File::open(std::env::current_exe()?)?);
        let mut hasher = crc32fast::Hasher::new();
        while let length @ 1.. = file.fill_buf()?.len() {
            hasher.update(file.buffer());
            file.consume(length);
        }
        Ok((file.get_ref().metadata()?.len(), hasher.finalize()))
    };
    read().unwrap_or_else(|_| (RandomState::new().hash_one(()), 0))
});

fn with_executable(layout: u64) -> u64 {
    FixedState::with_seed(0).hash_one((layout, *EXECUTABLE))
}

impl Storage {
    /// Stands for the operator `O` with these settings. Its segments can be used as they are only by
    /// the same, in the same executable: any other may hash or decode their keys differently.
    pub fn layout<O: 'static>(&self, settings: impl Hash) -> u64 {
        let Spill { seed, discarded_fields, .. } = &*self.spill;
        FixedState::with_seed(0).hash_one((TypeId::of::<O>(), settings, seed, discarded_fields))
    }
}

/// A run that may still be being written.
pub(crate) struct ListedRun {
    space: Space,
    run: Run,
    from: Position,
}

impl ListedRun {
    pub(super) fn new(space: Space, run: &Run, from: Position) -> Self {
        Self { space, run: run.clone(), from }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Keys {
    pub count: u64,
    /// Whether any may have something to do when the input ends.
    pub need_visits: bool,
}

/// One instance's runs as of a barrier, oldest first. It keeps their files from being removed.
pub struct Listing {
    pub(crate) runs: Vec<ListedRun>,
    pub(crate) keys: Keys,
    layout: u64,
    storage: Storage,
}

impl Listing {
    pub fn new(storage: &Storage) -> Self {
        Self { runs: Vec::new(), keys: Keys::default(), layout: 0, storage: storage.clone() }
    }

    pub fn with_layout(self, layout: u64) -> Self {
        Self { layout, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Waits until all are written, syncs them, and leaves their removal to the checkpoints. Also returns the
    /// bytes of those that no checkpoint had listed.
    pub fn finish(self) -> Result<(Manifest, u64), BoxError> {
        let (mut runs, mut new_bytes) = (Vec::new(), 0);
        for ListedRun { space, run, from } in self.runs {
            let segment = run.segment.wait()?;
            if !segment.is_listed.load(Relaxed) {
                segment.sync()?;
                segment.is_listed.store(true, Relaxed);
                new_bytes += segment.outline.length;
            }
            let (segment, entries) =
                (segment.outline.clone(), run.entries.min(segment.outline.entries));
            runs.push(StoredRun { space, segment, range: run.range, entries, from });
        }
        let (build, seed) = (with_executable(self.layout), self.storage.spill.seed);
        Ok((Manifest { build, seed, range: self.storage.range, keys: self.keys, runs }, new_bytes))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Manifest {
    build: u64,
    pub seed: u64,
    range: KeyRange,
    keys: Keys,
    runs: Vec<StoredRun>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct StoredRun {
    space: Space,
    segment: Outline,
    range: KeyRange,
    entries: u64,
    from: Position,
}

impl Manifest {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        codec::encode(self, &mut bytes).expect("it has only numbers and text");
        bytes
    }

    pub fn from_bytes(mut bytes: &[u8]) -> Option<Self> {
        let is_sound = |this: &Self| this.files().all(|it| super::run_of_segment(it.0).is_some());
        codec::decode(&mut bytes).ok().filter(is_sound)
    }

    /// Each with its length.
    pub fn files(&self) -> impl Iterator<Item = (&str, u64)> {
        self.runs.iter().map(|run| (&*run.segment.file, run.segment.length))
    }

    /// Reads every block, and returns the name of a file that is damaged.
    pub fn find_damage(&self, files: &Arc<dyn Files>) -> Result<Option<&str>, BoxError> {
        let spill = Arc::new(Spill::new(Arc::clone(files), 0, 0));
        for StoredRun { segment: outline, .. } in &self.runs {
            let read = Segment::open(&spill, outline, outline.entries_end < outline.length);
            let read = read.and_then(|segment| {
                let mut scan = Scan::new(&Arc::new(segment), (0, 0))?;
                while scan.place.is_some() {
                    scan.advance()?;
                }
                Ok(())
            });
            match read {
                Err(error) if error.source().is_none() => return Ok(Some(&outline.file)),
                other => other?,
            }
        }
        Ok(None)
    }
}

/// The runs that all of an operator's instances have saved.
pub struct SavedRuns<'a> {
    pub manifests: &'a [Manifest],
    pub storage: &'a Storage,
}

impl SavedRuns<'_> {
    pub fn have_layout(&self, layout: u64) -> bool {
        self.manifests.iter().all(|manifest| manifest.build == with_executable(layout))
    }

    pub(crate) fn has(&self, space: Space) -> bool {
        self.manifests.iter().flat_map(|it| &it.runs).any(|run| run.space == space)
    }

    /// Whether a few entries pass a test. Every instance gets the same, so that all agree.
    pub(crate) fn sample(
        &self,
        space: Space,
        test: impl Fn(Entry<'_>) -> bool,
    ) -> Result<bool, BoxError> {
        let firsts =
            self.manifests.iter().filter_map(|it| it.runs.iter().find(|run| run.space == space));
        for run in firsts.take(4) {
            let segment = Arc::new(Segment::open(&self.storage.spill, &run.segment, false)?);
            let mut scan = Scan::new(&segment, (0, 0))?;
            for _ in 0..16 {
                if scan.entry().is_some_and(|entry| !test(entry)) {
                    return Ok(false);
                }
                scan.advance()?;
            }
        }
        Ok(true)
    }

    /// About how many of the keys are this instance's.
    pub(crate) fn own_keys(&self) -> Keys {
        let counts =
            self.manifests.iter().map(|it| it.range.share_in(self.storage.range, it.keys.count));
        Keys {
            count: counts.sum(),
            need_visits: self.manifests.iter().any(|it| it.keys.need_visits),
        }
    }

    /// The runs that have keys of this instance, cut to those.
    pub(super) fn open_own(
        &self,
        space: Space,
        with_index: bool,
    ) -> Result<Vec<(Run, Position)>, BoxError> {
        let (own, mut runs) = (self.storage.range, Vec::new());
        for run in self.manifests.iter().flat_map(|it| &it.runs).filter(|run| run.space == space) {
            let Some(range) = run.range.overlap(own) else { continue };
            let segment = Segment::open(&self.storage.spill, &run.segment, with_index)?;
            let segment = Arc::new(Background::done(Arc::new(segment)));
            let entries = run.range.share_in(own, run.entries).max(1);
            runs.push((Run { segment, range, entries }, run.from));
        }
        Ok(runs)
    }

    /// Hands `read` each saved instance's runs, oldest first.
    pub(super) fn by_instance(
        &self,
        space: Space,
        mut read: impl FnMut(Vec<(Arc<Segment>, KeyRange, Position)>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        self.manifests.iter().try_for_each(|manifest| {
            let open = |run: &StoredRun| {
                let segment = Segment::open(&self.storage.spill, &run.segment, false);
                segment.map(|segment| (Arc::new(segment), run.range, run.from))
            };
            read(
                manifest
                    .runs
                    .iter()
                    .filter(|run| run.space == space)
                    .map(open)
                    .collect::<Result<_, _>>()?,
            )
        })
    }
}
