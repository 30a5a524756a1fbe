//! The order of a queue's items, and the merge of its sorted runs.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::Arc;

use highwater_time::{BoxError, Timestamp};

use super::Storage;
use super::block::{Entry, Place};
use super::scan::Scan;
use super::segment::Segment;
use crate::hashing::KeyRange;
use crate::saving::StateWriter;
use crate::time_order::sort_by_time;

/// What a queue on disk holds.
pub trait Items: Send + Sync + 'static {
    type Item: Send + 'static;
    /// Orders items of one time and key. Those of equal rank keep the order in which they came.
    type Rank: Ord + Send + 'static;

    /// Whether items of one time and key can become one.
    fn combines(&self) -> bool {
        false
    }

    /// The [order](crate::hashing::KeyHasher::order) of its key, or zero if all have one instance.
    fn order(&self, item: &Self::Item) -> u64;
    fn rank(&self, item: &Self::Item) -> Self::Rank;

    /// Sorts by time and rank. It must be replaced unless all items have one rank.
    fn sort(&self, items: &mut [(Timestamp, Self::Item)]) {
        sort_by_time(items, |_| 0);
    }

    fn encode(&self, item: &Self::Item, to: &mut StateWriter) -> Result<(), BoxError>;
    fn decode(&self, bytes: &[u8], discarded_fields: &[String]) -> Result<Self::Item, BoxError>;

    /// Adds the `later` item to the other, or hands it back if their keys differ.
    fn combine(&self, _: &mut Self::Item, later: Self::Item) -> Option<Self::Item> {
        Some(later)
    }
}

/// Any kind of these items. Through it, the code of a queue is compiled once for each type of item,
/// and not for each closure.
pub type AnyItems<T, R> = Box<dyn Items<Item = T, Rank = R>>;

impl<T: Send + 'static, R: Ord + Send + 'static> Items for AnyItems<T, R> {
    type Item = T;
    type Rank = R;

    fn combines(&self) -> bool {
        (**self).combines()
    }

    fn order(&self, item: &T) -> u64 {
        (**self).order(item)
    }

    fn rank(&self, item: &T) -> R {
        (**self).rank(item)
    }

    fn sort(&self, items: &mut [(Timestamp, T)]) {
        (**self).sort(items);
    }

    fn encode(&self, item: &T, to: &mut StateWriter) -> Result<(), BoxError> {
        (**self).encode(item, to)
    }

    fn decode(&self, bytes: &[u8], discarded_fields: &[String]) -> Result<T, BoxError> {
        (**self).decode(bytes, discarded_fields)
    }

    fn combine(&self, item: &mut T, later: T) -> Option<T> {
        (**self).combine(item, later)
    }
}

pub(super) fn place_of<I: Items>(items: &I, time: Timestamp, item: &I::Item) -> Place {
    (time.as_nanos().cast_unsigned() ^ 1 << 63, items.order(item))
}

pub(super) fn time_of(place: Place) -> Timestamp {
    Timestamp::from_nanos((place.0 ^ 1 << 63).cast_signed())
}

pub(super) type Sorted<I> = VecDeque<(Place, <I as Items>::Item)>;

pub(super) fn sort<I: Items>(
    items: &I,
    all: impl Iterator<Item = (Timestamp, I::Item)>,
) -> Sorted<I> {
    let mut all: Vec<_> = all.map(|(time, item)| (place_of(items, time, &item), item)).collect();
    all.sort_by_cached_key(|(place, item)| (*place, items.rank(item)));
    all.into()
}

pub(super) enum Source<I: Items> {
    /// Being written, with its earliest time.
    Writing(Timestamp),
    Disk(Arc<Segment>, Scan, KeyRange),
    Memory(Sorted<I>),
}

/// Takes the least item from several sources. Of equal ones, the oldest source's comes first.
pub(super) struct Merger<I: Items> {
    pub items: Arc<I>,
    pub storage: Storage,
    /// Each with its next item, which is decoded but not yet passed.
    pub sources: Vec<(Source<I>, Option<I::Item>)>,
    heads: BinaryHeap<Reverse<(Place, I::Rank, usize)>>,
    /// The rest of the items that were combined last.
    pub group: VecDeque<(Place, I::Item)>,
}

impl<I: Items> Merger<I> {
    pub fn new(items: &Arc<I>, storage: &Storage) -> Self {
        let (items, storage) = (Arc::clone(items), storage.clone());
        Self {
            items,
            storage,
            sources: Vec::new(),
            heads: BinaryHeap::new(),
            group: VecDeque::new(),
        }
    }

    pub fn add(&mut self, source: Source<I>) -> Result<(), BoxError> {
        self.sources.push((source, None));
        self.read_head(self.sources.len() - 1)
    }

    pub fn read_head(&mut self, at: usize) -> Result<(), BoxError> {
        let (source, head) = &mut self.sources[at];
        let next = match source {
            Source::Writing(_) => None,
            Source::Memory(rest) => rest.pop_front(),
            Source::Disk(_, scan, range) => {
                while scan.place.is_some_and(|place| !range.contains(place.1)) {
                    scan.advance()?;
                }
                let decode = |it: Entry<'_>| {
                    let fields = self.storage.discarded_fields();
                    self.items
                        .decode(it.value.unwrap_or_default(), fields)
                        .map(|item| (it.place, item))
                };
                scan.entry().map(decode).transpose()?
            }
        };
        if let Some((place, item)) = next {
            self.heads.push(Reverse((place, self.items.rank(&item), at)));
            *head = Some(item);
        }
        Ok(())
    }

    /// After the sources have changed their places. None of those in memory may have an item left.
    pub fn renumber(&mut self) {
        let (items, mut heads) = (&self.items, Vec::new());
        for (at, (source, head)) in self.sources.iter().enumerate() {
            if let (Source::Disk(_, scan, _), Some(item)) = (source, head) {
                heads.extend(scan.place.map(|place| Reverse((place, items.rank(item), at))));
            }
        }
        self.heads = heads.into();
    }

    /// The items that are not on disk, in no order.
    pub fn take_memory(&mut self) -> impl Iterator<Item = (Place, I::Item)> {
        let mut all = std::mem::take(&mut self.group);
        self.heads.retain(|Reverse((place, _, at))| {
            let (Source::Memory(rest), head) = &mut self.sources[*at] else { return true };
            all.extend(head.take().map(|item| (*place, item)).into_iter().chain(rest.drain(..)));
            false
        });
        all.into_iter()
    }

    pub fn place(&self) -> Option<Place> {
        self.group.front().map(|it| it.0).or_else(|| self.heads.peek().map(|it| it.0.0))
    }

    /// Also says which source the item is from.
    fn take_head(&mut self) -> Result<Option<(Place, I::Item, usize)>, BoxError> {
        let Some(Reverse((place, _, at))) = self.heads.pop() else { return Ok(None) };
        let (source, head) = &mut self.sources[at];
        let item = head.take();
        if let Source::Disk(_, scan, _) = source {
            scan.advance()?;
        }
        self.read_head(at).map(|()| item.map(|item| (place, item, at)))
    }

    /// Tells `taken` the source of each item that it uses.
    pub fn pop(
        &mut self,
        mut taken: impl FnMut(Place, usize),
    ) -> Result<Option<(Place, I::Item)>, BoxError> {
        while self.group.is_empty()
            || self.items.combines()
                && self.heads.peek().is_some_and(|it| Some(it.0.0) == self.place())
        {
            let Some((place, item, at)) = self.take_head()? else { break };
            taken(place, at);
            let mut held = self.group.iter_mut();
            let other = held.try_fold(item, |item, (_, held)| self.items.combine(held, item));
            self.group.extend(other.map(|item| (place, item)));
        }
        Ok(self.group.pop_front())
    }
}
