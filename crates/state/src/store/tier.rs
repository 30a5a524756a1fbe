//! The keys of a store that are on disk, and their deadlines.

use std::marker::PhantomData;
use std::sync::Arc;

use highwater_time::{BoxError, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::data::Key;
use crate::deadlines::Deadlines;
use crate::disk::{DiskMap, Entry, Items, Keys, Latest, ListedRun, Space, Storage};
use crate::hashing::KeyHasher;
use crate::saving::{StateWriter, take};
use crate::time_buffer::TimeBuffer;

/// It has changed since it was last written.
pub(super) const DIRTY: u8 = 1;
/// It had changed at the last barrier, and has yet to be written as it was then.
pub(super) const OWED: u8 = 2;
/// Some value of it is on disk.
pub(super) const STORED: u8 = 4;
/// It was used since eviction last came by.
pub(super) const USED: u8 = 8;
/// It was loaded because it is due, and must stay until it has been called.
pub(super) const DUE: u8 = 16;

/// The stored value of a key: its two deadlines, and its state.
pub(super) type Value<V> = (Option<Timestamp>, Option<Timestamp>, V);

/// A deadline on disk says only that its key must be loaded by then.
pub(super) struct DueKeys<K>(KeyHasher, PhantomData<fn(K)>);

impl<K: Key> Items for DueKeys<K> {
    type Item = K;
    type Rank = ();

    fn combines(&self) -> bool {
        true
    }

    fn order(&self, key: &K) -> u64 {
        self.0.order(key)
    }

    fn rank(&self, _: &K) {}

    fn encode(&self, key: &K, to: &mut StateWriter) -> Result<(), BoxError> {
        to.put::<K>(key)
    }

    fn decode(&self, mut bytes: &[u8], discarded_fields: &[String]) -> Result<K, BoxError> {
        take(&mut bytes, discarded_fields)
    }

    fn combine(&self, key: &mut K, later: K) -> Option<K> {
        Some(later).filter(|later| later != key)
    }
}

pub(super) const EVENT: usize = 0;
pub(super) const CLOCK: usize = 1;

pub(super) struct Tier<K: Key> {
    pub keys: DiskMap,
    /// On each clock.
    pub deadlines: [TimeBuffer<DueKeys<K>>; 2],
    /// By the number of each key in memory.
    pub marks: Vec<u8>,
    /// Where eviction goes on.
    pub hand: u32,
    /// About how many keys are on disk alone.
    pub absent: u64,
    pub may_have_absent: bool,
    /// Whether any key on disk may have something to do when the input ends.
    pub needs_visits: bool,
    pub ending: Ending,
    pub snapshot: Option<Snapshot<K>>,
    /// Set once nothing will read what is written: the input has ended, and there are no checkpoints.
    pub forgets: bool,
    /// A failure where none could be returned.
    pub error: Option<BoxError>,
    hasher: KeyHasher,
    key: StateWriter,
    value: StateWriter,
}

/// When the input ends, the keys on disk are visited in one scan, which is far cheaper than by their
/// deadlines.
pub(super) enum Ending {
    NotYet,
    /// With the keys that were last loaded, and have yet to be visited.
    Scanning(Latest, Vec<u32>),
    Done,
}

/// A checkpoint whose keys are written a few at a time, and each at the latest before it changes.
pub(super) struct Snapshot<K> {
    /// No key with a lower number is owed.
    pub next: u32,
    pub deadlines: [Vec<(Timestamp, K)>; 2],
    pub runs: Vec<ListedRun>,
    pub keys: Keys,
}

impl<K: Key> Tier<K> {
    pub fn new(storage: &Storage, entries: u32) -> Self {
        Self {
            keys: DiskMap::new(storage, Space::Keys),
            deadlines: Self::no_deadlines(storage),
            marks: vec![DIRTY; entries as usize],
            hand: 0,
            absent: 0,
            may_have_absent: false,
            needs_visits: false,
            ending: Ending::NotYet,
            snapshot: None,
            forgets: false,
            error: None,
            hasher: storage.hasher(),
            key: StateWriter::default(),
            value: StateWriter::default(),
        }
    }

    pub fn no_deadlines(storage: &Storage) -> [TimeBuffer<DueKeys<K>>; 2] {
        let items = Arc::new(DueKeys(storage.hasher(), PhantomData));
        [Space::Deadlines, Space::ClockDeadlines]
            .map(|space| TimeBuffer::new(space, &items, storage))
    }

    /// Writes a key's state, or its removal. If it `is_owed`, it goes into the snapshot.
    pub fn write<V: Serialize + DeserializeOwned>(
        &mut self,
        key: &K,
        value: Option<(Deadlines, bool, &V)>,
        is_owed: bool,
    ) -> Result<(), BoxError> {
        if self.forgets {
            return Ok(());
        }
        self.key.bytes.clear();
        self.value.bytes.clear();
        self.key.put::<K>(key)?;
        if let Some((Deadlines { event, clock }, needs_end, state)) = value {
            self.value.put::<Value<V>>(&(event, clock, state))?;
            self.needs_visits |= needs_end;
            let times = [event, clock];
            for (kind, time) in times.into_iter().enumerate() {
                match (time, self.snapshot.as_mut().filter(|_| is_owed)) {
                    (Some(time), Some(owed)) => owed.deadlines[kind].push((time, key.clone())),
                    (Some(time), None) => self.deadlines[kind].push(time, key.clone()),
                    (None, _) => {}
                }
            }
        }
        let (place, value) = ((self.hasher.order(key), 0), value.map(|_| &self.value.bytes[..]));
        let entry = Entry { place, key: &self.key.bytes, value };
        if is_owed { self.keys.put_listed(entry) } else { self.keys.put(entry) }
    }

    /// Writes the snapshot's deadlines, if there are more than `kept`.
    pub fn write_owed_deadlines(&mut self, kept: usize) -> Result<(), BoxError> {
        let Some(Snapshot { deadlines, runs, .. }) = &mut self.snapshot else { return Ok(()) };
        for (owed, buffer) in deadlines.iter_mut().zip(&mut self.deadlines) {
            if owed.len() > kept
                && let Some(earliest) = owed.iter().map(|it| it.0).min()
            {
                buffer.disk.write((earliest, owed.len()), std::mem::take(owed).into_iter())?;
                runs.extend(buffer.disk.list_last());
            }
        }
        Ok(())
    }
}
