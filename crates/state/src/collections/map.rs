//! A map for each key.

use std::borrow::Borrow;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::marker::PhantomData;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::{Bound, RangeBounds};

use highwater_time::Timestamp;
use serde::Serialize;

use super::elements::{Drain, Elements, MeanSize};
use super::lifetime::TimeToLive;
use super::pages::{Page, Pager};
use crate::data::Data;

/// Names a map that each key of a process function has. `ProcessContext::map` opens it.
///
/// Checkpoints find the map by this name.
pub struct MapState<K, V> {
    pub(super) name: &'static str,
    pub(super) time_to_live: Option<TimeToLive>,
    entries: PhantomData<fn() -> (K, V)>,
}

impl<K, V> MapState<K, V> {
    /// A map whose entries stay until they are removed.
    pub const fn new(name: &'static str) -> Self {
        Self { name, time_to_live: None, entries: PhantomData }
    }

    /// Drops each entry this long after it was last inserted.
    #[must_use]
    pub const fn time_to_live(self, time_to_live: TimeToLive) -> Self {
        Self { time_to_live: Some(time_to_live), ..self }
    }
}

pub(super) struct Map<K, V> {
    entries: BTreeMap<K, (Timestamp, V)>,
    /// By their first key, each with the key at which it ends. No entry in memory lies within one.
    pages: BTreeMap<K, (Option<K>, Page)>,
    /// Of the entries in memory and the pages that expire at all.
    expiries: BTreeSet<(Timestamp, K)>,
    in_pages: usize,
    size: MeanSize,
}

impl<K, V> Default for Map<K, V> {
    fn default() -> Self {
        let (entries, pages, expiries, in_pages, size) = Default::default();
        Self { entries, pages, expiries, in_pages, size }
    }
}

impl<K: Data + Ord, V: Data> Map<K, V> {
    fn put(&mut self, (expiry, entry): (Timestamp, (K, V))) {
        self.size.note(&entry);
        self.expiries.extend((expiry < Timestamp::MAX).then(|| (expiry, entry.0.clone())));
        self.entries.insert(entry.0, (expiry, entry.1));
    }

    fn put_page(&mut self, (first, until): (K, Option<K>), page: Page) {
        self.expiries.extend((page.expiry < Timestamp::MAX).then(|| (page.expiry, first.clone())));
        self.in_pages += page.len;
        self.pages.insert(first, (until, page));
    }

    fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<(K, (Timestamp, V))>
    where
        K: Borrow<Q>,
    {
        let (key, (expiry, value)) = self.entries.remove_entry(key)?;
        let due = (expiry, key);
        self.expiries.remove(&due);
        Some((due.1, (expiry, value)))
    }

    /// The first key of the page that would hold this one.
    fn page_of<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&K>
    where
        K: Borrow<Q>,
    {
        let (first, (until, _)) =
            self.pages.range::<Q, _>((Unbounded, Included(key))).next_back()?;
        until.as_ref().is_none_or(|until| key < until.borrow()).then_some(first)
    }

    /// Has the key's entry in memory, if there is one.
    fn load<Q: Ord + ?Sized>(&mut self, key: &Q, pager: Pager<'_>)
    where
        K: Borrow<Q>,
    {
        if let Some(first) = self.page_of(key).cloned()
            && let Some((_, page)) = self.pages.remove::<K>(&first)
        {
            self.expiries.remove(&(page.expiry, first));
            self.in_pages -= page.len;
            pager.take(&page).into_iter().for_each(|entry| self.put(entry));
        }
    }

    /// Writes all entries in memory to pages, if they are too many.
    #[inline]
    fn fit(&mut self, pager: Pager<'_>) {
        if !pager.is_limited(true) || self.entries.len() < 4 {
            return;
        }
        let (length, most) = pager.lengths(true, self.size.bytes);
        if self.entries.len() <= most / 2 {
            return;
        }
        self.expiries.retain(|(_, key)| !self.entries.contains_key(key));
        let mut rest = std::mem::take(&mut self.entries).into_iter().peekable();
        while let Some(first) = rest.peek().map(|(key, _)| key.clone()) {
            let next_page = self.pages.range(&first..).next().map(|(key, _)| key.clone());
            let is_before = |key: &K| next_page.as_ref().is_none_or(|next| key < next);
            let some = std::iter::from_fn(|| rest.next_if(|(key, _)| is_before(key))).take(length);
            let page = pager.write(some.map(|(key, (expiry, value))| (expiry, (key, value))));
            let next = rest.peek().map(|(key, _)| key.clone()).filter(is_before);
            self.put_page((first, next.or(next_page)), page);
        }
    }

    /// The entries in memory from `start` up to the next page, and within `end`.
    fn between_pages(
        &self,
        start: Bound<&K>,
        end: Bound<&K>,
    ) -> impl DoubleEndedIterator<Item = (K, V)> + use<'_, K, V> {
        let next = self.pages.range((start, Unbounded)).next().map(|(first, _)| first);
        let end = next.filter(|&next| (Unbounded, end).contains(next)).map_or(end, Excluded);
        let entries = (!is_empty((start, end))).then(|| self.entries.range((start, end)));
        entries.into_iter().flatten().map(|(key, (_, value))| (key.clone(), value.clone()))
    }
}

/// A tree panics on a range that ends before it starts.
fn is_empty<K: Ord>(range: (Bound<&K>, Bound<&K>)) -> bool {
    match range {
        (Included(start), Included(end)) => start > end,
        (Included(start) | Excluded(start), Included(end) | Excluded(end)) => start >= end,
        _ => false,
    }
}

impl<K: Data + Ord, V: Data> Elements for Map<K, V> {
    type Element = (K, V);
    type Place = (K, Option<K>);
    const IS_MAP: bool = true;

    fn add(&mut self, expiry: Timestamp, entry: (K, V), pager: Pager<'_>) {
        self.load(&entry.0, pager);
        self.put((expiry, entry));
        self.fit(pager);
    }

    fn pop_first(&mut self, pager: Pager<'_>) -> Option<(K, V)> {
        while let Some(first) = self.pages.keys().next()
            && self.entries.keys().next().is_none_or(|key| first < key)
        {
            self.load(&first.clone(), pager);
        }
        let first = self.entries.keys().next()?.clone();
        self.remove(&first).map(|(key, (_, value))| (key, value))
    }

    fn next_expiry(&self) -> Option<Timestamp> {
        let first = self.expiries.first().map_or(Timestamp::MAX, |&(expiry, _)| expiry);
        (!self.entries.is_empty() || !self.pages.is_empty()).then_some(first)
    }

    fn drop_next(&mut self, pager: Pager<'_>) {
        self.fit(pager);
        let Some((expiry, key)) = self.expiries.first().cloned() else { return };
        self.load(&key, pager);
        // Of a page, the entry that expires first has only now come to light.
        if let Some((_, key)) = self.expiries.first().filter(|it| it.0 == expiry).cloned() {
            self.remove(&key);
        }
    }

    fn in_memory(&self) -> impl Iterator<Item = (Timestamp, impl Serialize)> {
        self.entries.iter().map(|(key, (expiry, value))| (*expiry, (key, value)))
    }

    fn pages(&self) -> impl Iterator<Item = (Self::Place, Page)> {
        self.pages.iter().map(|(first, (until, page))| ((first.clone(), until.clone()), *page))
    }

    fn from_parts(in_memory: Vec<(Timestamp, (K, V))>, pages: Vec<(Self::Place, Page)>) -> Self {
        let mut map = Self::default();
        in_memory.into_iter().for_each(|entry| map.put(entry));
        pages.into_iter().for_each(|(place, page)| map.put_page(place, page));
        map
    }

    /// Reordering the fields or variants of a key changes a derived `Ord`.
    fn adopt_pages(&mut self, pager: Pager<'_>) {
        let is_in_order = |(first, (_, page)): (&K, &(_, Page))| {
            page.run == pager.run() || {
                let entries = pager.read::<(K, V)>(page);
                entries.is_sorted_by_key(|(_, (key, _))| key)
                    && entries.iter().all(|(_, (key, _))| self.page_of(key) == Some(first))
            }
        };
        if self.pages.iter().all(is_in_order)
            && self.entries.keys().all(|key| self.page_of(key).is_none())
        {
            return self.pages.values_mut().for_each(|(_, page)| page.run = pager.run());
        }
        let Self { entries, pages, .. } = std::mem::take(self);
        let in_memory = entries.into_iter().map(|(key, (expiry, value))| (expiry, (key, value)));
        let in_pages = pages.into_values().flat_map(|(_, page)| pager.take(&page));
        in_memory.chain(in_pages).for_each(|(expiry, entry)| self.add(expiry, entry, pager));
    }

    /// A tree's nodes are about half full, and have room for eleven.
    fn memory(&self) -> usize {
        let count = 2 * (self.entries.len() + self.expiries.len() + 3 * self.pages.len());
        count.max(11) * self.size.bytes.max(size_of::<(Timestamp, K, V)>())
    }
}

/// One key's map, in the order of its own keys. The cost of a call grows only with the logarithm of
/// its size.
///
/// Most of a large map may be on disk. If that fails, the job does too, and what this call of your
/// function has emitted is dropped.
pub struct KeyMap<'a, K, V> {
    pub(super) map: &'a mut Map<K, V>,
    pub(super) expiry: Timestamp,
    pub(super) pager: Pager<'a>,
}

impl<K: Data + Ord, V: Data> KeyMap<'_, K, V> {
    /// Sets an entry, and returns the value that it had. Its time to live starts again.
    pub fn insert(&mut self, key: K, value: V) -> Option<V> {
        self.map.load(&key, self.pager);
        let old = self.map.remove(&key).map(|(_, old)| old);
        let expiry = old.as_ref().map_or(self.expiry, |&(expiry, _)| expiry.max(self.expiry));
        self.map.add(expiry, (key, value), self.pager);
        old.map(|(_, value)| value)
    }

    /// A copy of an entry's value.
    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let Some(first) = self.map.page_of(key) else {
            return self.map.entries.get(key).map(|(_, value)| value.clone());
        };
        let mut entries = self.pager.read::<(K, V)>(&self.map.pages.get::<K>(first)?.1).into_iter();
        entries.find(|(_, (own, _))| own.borrow() == key).map(|(_, (_, value))| value)
    }

    /// Takes out an entry.
    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.map.load(key, self.pager);
        let removed = self.map.remove(key);
        self.map.fit(self.pager);
        removed.map(|(_, (_, value))| value)
    }

    /// Copies of the entries whose keys are in a range, in order.
    pub fn range(&self, keys: impl RangeBounds<K>) -> impl DoubleEndedIterator<Item = (K, V)> {
        let (map, bounds) = (&*self.map, (keys.start_bound(), keys.end_bound()));
        let first_page = match bounds.0 {
            Included(start) | Excluded(start) => map.page_of(start),
            Unbounded => None,
        };
        let paged = (first_page.map_or(bounds.0, Included), bounds.1);
        let pages = (!is_empty(bounds)).then(|| map.pages.range(paged));
        let before = first_page.is_none().then(|| map.between_pages(bounds.0, bounds.1));
        let keys = (bounds.0.cloned(), bounds.1.cloned());
        let rest = pages.into_iter().flatten().flat_map(move |(first, (_, page))| {
            let mut entries = self.pager.read::<(K, V)>(page);
            entries.retain(|(_, (key, _))| keys.contains(key));
            let after = map.between_pages(Excluded(first), keys.1.as_ref());
            entries.into_iter().map(|(_, entry)| entry).chain(after)
        });
        before.into_iter().flatten().chain(rest)
    }

    /// Copies of the entries, in order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (K, V)> {
        self.range(..)
    }

    /// Takes out all entries, in order.
    pub fn take(&mut self) -> impl Iterator<Item = (K, V)> + use<K, V> {
        Drain::new(self.map, self.pager)
    }

    /// Drops all entries.
    pub fn clear(&mut self) {
        self.map.clear(self.pager);
    }

    /// The number of entries.
    pub fn len(&self) -> usize {
        self.map.entries.len() + self.map.in_pages
    }

    /// Whether it has no entry.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl<K, V> fmt::Debug for MapState<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MapState").field(&self.name).finish()
    }
}

impl<K: Data + Ord + fmt::Debug, V: Data + fmt::Debug> fmt::Debug for KeyMap<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.iter()).finish()
    }
}
