//! Keeps parts of large lists and maps on disk, so that one key's may outgrow the memory.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicUsize};

use highwater_time::{BoxError, Timestamp};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::codec;
use crate::data::{Data, Key};
use crate::disk::{DiskMap, Entry, Listing, SavedRuns, Space, Storage, put_number, take_number};
use crate::hashing::KeyHasher;
use crate::saving::{StateWriter, take};

/// What a page's elements take in memory.
const PAGE: usize = 8 << 10;

/// What a list or a map knows of a page. The names are stored.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Page {
    id: u64,
    pub len: usize,
    /// When its next element expires, and its last.
    pub expiry: Timestamp,
    pub last_expiry: Timestamp,
    /// The run that wrote it, or last checked the order of its keys.
    #[serde(default)]
    pub run: u64,
}

/// The pages of all keys of one instance.
#[doc(hidden)]
pub struct Pages {
    disk: Mutex<(DiskMap, StateWriter)>,
    storage: Storage,
    /// How much a list, and a map, may hold in memory.
    limits: [AtomicUsize; 2],
    /// The calls of users' functions cannot return one.
    error: Mutex<Option<BoxError>>,
    has_error: AtomicBool,
    /// About how many there are.
    live: AtomicI64,
    run: u64,
}

impl Pages {
    pub fn new(storage: &Storage) -> Arc<Self> {
        Arc::new(Self {
            disk: Mutex::new((DiskMap::new(storage, Space::Pages), StateWriter::default())),
            storage: storage.clone(),
            limits: [usize::MAX, usize::MAX].map(AtomicUsize::new),
            error: Mutex::new(None),
            has_error: false.into(),
            live: 0.into(),
            run: storage.new_id(),
        })
    }

    /// Fails if a page could not be read or written. The call that met this must have no results.
    #[inline]
    pub fn check(&self) -> Result<(), BoxError> {
        if self.has_error.load(Relaxed) {
            self.error.lock().take().map_or(Ok(()), Err)
        } else {
            Ok(())
        }
    }

    /// From now on lists have pages, as those cost little. Maps do only if memory `is_short`.
    /// Returns the memory that it needs, with buffers of this `size`.
    pub fn tend(&self, size: usize, is_short: bool) -> Result<usize, BoxError> {
        self.limits[0].store(size.min(4 * PAGE), Relaxed);
        self.limits[1].store(if is_short { size } else { usize::MAX }, Relaxed);
        let disk = &mut self.disk.lock().0;
        disk.tend(size / 2, self.live.load(Relaxed).max(0) as u64).map(|()| disk.memory())
    }

    pub fn list(&self, listing: &mut Listing) -> Result<(), BoxError> {
        let disk = &mut self.disk.lock().0;
        disk.begin_listing();
        disk.end_listing().map(|runs| listing.runs.extend(runs))
    }

    /// Unless the runs are usable as they are, it puts each page where its key now belongs.
    pub fn restore<K: Key>(&self, saved: &SavedRuns<'_>, is_usable: bool) -> Result<(), BoxError> {
        let (disk, hasher) = (&mut self.disk.lock().0, self.storage.hasher());
        if is_usable {
            return disk.reopen(saved).map(|()| self.live.store(disk.entries() as i64, Relaxed));
        }
        DiskMap::read_all(saved, Space::Pages, |(_, id), _, value| {
            let key: K = take(&mut split(value).0, self.storage.discarded_fields())?;
            let place = place_of(hasher.order(&key), id);
            self.live.fetch_add(self.storage.range.contains(place.0).into(), Relaxed);
            let entry = Entry { place, key: &[], value: Some(value) };
            if self.storage.range.contains(place.0) { disk.put(entry) } else { Ok(()) }
        })
    }

    pub fn is_in_use(&self) -> bool {
        !self.disk.lock().0.is_empty()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.disk.lock().0.disk_bytes()
    }

    fn or_note<R: Default>(&self, outcome: Result<R, BoxError>) -> R {
        outcome.unwrap_or_else(|error| {
            self.error.lock().get_or_insert(error);
            self.has_error.store(true, Relaxed);
            R::default()
        })
    }
}

/// It lies in its key's range, but apart from that key's other pages.
fn place_of(order: u64, id: u64) -> (u64, u64) {
    (order ^ id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32, id)
}

/// A page's key, and its elements.
fn split(mut value: &[u8]) -> (&[u8], &[u8]) {
    let length = take_number(&mut value).unwrap_or(0) as usize;
    value.split_at(length.min(value.len()))
}

/// A key, whatever its type.
#[doc(hidden)]
pub trait Owner {
    fn order(&self, hasher: &KeyHasher) -> u64;
    fn encode(&self) -> Result<Vec<u8>, BoxError>;
}

impl<K: Key> Owner for K {
    fn order(&self, hasher: &KeyHasher) -> u64 {
        hasher.order(self)
    }

    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        let mut bytes = Vec::new();
        codec::encode(self, &mut bytes).map(|()| bytes)
    }
}

/// One key's way to its pages.
#[derive(Clone, Copy)]
pub(super) struct Pager<'a> {
    pub pages: &'a Arc<Pages>,
    pub owner: &'a dyn Owner,
}

impl Pager<'_> {
    fn place(&self, page: &Page) -> (u64, u64) {
        place_of(self.owner.order(&self.pages.storage.hasher()), page.id)
    }

    pub fn run(&self) -> u64 {
        self.pages.run
    }

    /// Whether a list or a map may ever have to write pages.
    #[inline]
    pub fn is_limited(&self, is_map: bool) -> bool {
        self.pages.limits[usize::from(is_map)].load(Relaxed) < usize::MAX
    }

    /// For elements of this size: how many make a page, and how many may stay in memory.
    pub fn lengths(&self, is_map: bool, size: usize) -> (usize, usize) {
        let limit = self.pages.limits[usize::from(is_map)].load(Relaxed);
        let page = (PAGE.min(limit / 4) / size).max(2);
        (page, (limit / size).max(2 * page))
    }

    pub fn write<E: Data>(&self, elements: impl Iterator<Item = (Timestamp, E)>) -> Page {
        let (disk, value) = &mut *self.pages.disk.lock();
        let (id, expiry, last_expiry) =
            (self.pages.storage.new_id(), Timestamp::MAX, Timestamp::MIN);
        let mut page = Page { id, len: 0, expiry, last_expiry, run: self.run() };
        let write = || {
            let key = self.owner.encode()?;
            value.bytes.clear();
            put_number(key.len() as u64, &mut value.bytes);
            value.bytes.extend(key);
            for element in elements {
                (page.len, page.expiry) = (page.len + 1, page.expiry.min(element.0));
                page.last_expiry = page.last_expiry.max(element.0);
                value.put::<(Timestamp, E)>(&element)?;
            }
            disk.put(Entry { place: self.place(&page), key: &[], value: Some(&value.bytes) })
        };
        self.pages.or_note({ write }());
        self.pages.live.fetch_add(1, Relaxed);
        page
    }

    /// It has no elements if it cannot be read.
    pub fn read<E: Data>(&self, page: &Page) -> Vec<(Timestamp, E)> {
        let read = || {
            let disk = &mut self.pages.disk.lock().0;
            let value = disk.get(self.place(page), |_| Ok(true))?;
            let mut rest = split(value.ok_or("a page of a list or map is missing")?).1;
            (0..page.len).map(|_| take(&mut rest, self.pages.storage.discarded_fields())).collect()
        };
        self.pages.or_note(read())
    }

    pub fn remove(&self, page: &Page) {
        let entry = Entry { place: self.place(page), key: &[], value: None };
        let removed = self.pages.disk.lock().0.put(entry);
        self.pages.or_note(removed);
        self.pages.live.fetch_sub(1, Relaxed);
    }

    pub fn take<E: Data>(&self, page: &Page) -> Vec<(Timestamp, E)> {
        let elements = self.read(page);
        self.remove(page);
        elements
    }

    /// For a collection that has been taken out of its key, and so writes no more pages.
    pub fn detached(&self) -> Detached {
        Detached(Arc::clone(self.pages), Order(self.owner.order(&self.pages.storage.hasher())))
    }
}

pub(super) struct Detached(Arc<Pages>, Order);

struct Order(u64);

impl Owner for Order {
    fn order(&self, _: &KeyHasher) -> u64 {
        self.0
    }

    fn encode(&self) -> Result<Vec<u8>, BoxError> {
        Err("a list or map that was taken out cannot be written".into())
    }
}

impl Detached {
    pub fn pager(&self) -> Pager<'_> {
        Pager { pages: &self.0, owner: &self.1 }
    }
}
