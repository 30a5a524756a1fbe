//! A key's items in order of time: its sessions, slices, timers or records.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::{fmt, mem};

use highwater_time::Timestamp;
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::deep_size::is_measuring;
use crate::prefetching::prefetch;

/// A list becomes a tree rather than move more items than this, so one busy key stays cheap.
const MOST_MOVED: usize = 64;
/// A list grows by two items at a time up to here, as every key may have one.
const SHORT: usize = 16;

pub trait Timed {
    /// It must not change while the item is in a timeline.
    fn time(&self) -> Timestamp;
}

impl Timed for Timestamp {
    #[inline]
    fn time(&self) -> Timestamp {
        *self
    }
}

/// Items with one time keep the order of their insertion. Most keys have one, which needs no allocation.
pub enum Timeline<T> {
    One(T),
    List(VecDeque<T>),
    /// By time, and by a number that orders those of one time.
    Tree(BTreeMap<(Timestamp, u64), T>),
}

impl<T> Default for Timeline<T> {
    fn default() -> Self {
        Self::List(VecDeque::new())
    }
}

/// How many items at the front are `is_before`.
#[inline]
fn count_before<T: Timed>(list: &VecDeque<T>, is_before: impl Fn(Timestamp) -> bool) -> usize {
    // Most searches end near an end, where a search by halves would miss the cache most.
    let (len, is_before_at) = (list.len(), |at: usize| is_before(list[at].time()));
    for near in 0..len.min(3) {
        if is_before_at(len - 1 - near) {
            return len - near;
        } else if !is_before_at(near) {
            return near;
        }
    }
    list.partition_point(|item| is_before(item.time()))
}

macro_rules! range {
    ($timeline:ident, $from:ident, $to:ident, $range:ident) => {{
        let (one, list, tree) = match $timeline {
            _ if $from > $to => (None, None, None),
            Self::One(only) => (($from..=$to).contains(&only.time()).then_some(only), None, None),
            Self::List(list) => {
                let places =
                    count_before(list, |it| it < $from)..count_before(list, |it| it <= $to);
                (None, Some(list.$range(places)), None)
            }
            Self::Tree(tree) => (None, None, Some(tree.$range(($from, 0)..=($to, u64::MAX)))),
        };
        let tree = tree.into_iter().flatten().map(|(_, item)| item);
        one.into_iter().chain(list.into_iter().flatten()).chain(tree)
    }};
}

impl<T: Timed> Timeline<T> {
    pub fn len(&self) -> usize {
        match self {
            Self::One(_) => 1,
            Self::List(list) => list.len(),
            Self::Tree(tree) => tree.len(),
        }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.range(Timestamp::MIN, Timestamp::MAX)
    }

    /// Both bounds are included.
    #[inline]
    pub fn range(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> impl DoubleEndedIterator<Item = &T> + Clone {
        range!(self, from, to, range)
    }

    #[inline]
    pub fn range_mut(
        &mut self,
        from: Timestamp,
        to: Timestamp,
    ) -> impl DoubleEndedIterator<Item = &mut T> {
        range!(self, from, to, range_mut)
    }

    #[inline]
    pub fn first(&self) -> Option<&T> {
        match self {
            Self::One(only) => Some(only),
            Self::List(list) => list.front(),
            Self::Tree(tree) => tree.values().next(),
        }
    }

    /// The first item at `from` or later.
    #[inline]
    pub fn first_from(&self, from: Timestamp) -> Option<&T> {
        match self {
            Self::One(only) => Some(only).filter(|only| only.time() >= from),
            Self::List(list) => list.get(count_before(list, |it| it < from)),
            Self::Tree(tree) => tree.range((from, 0)..).next().map(|(_, item)| item),
        }
    }

    /// The last item at `to` or earlier.
    #[inline]
    pub fn last_until(&mut self, to: Timestamp) -> Option<&mut T> {
        match self {
            Self::One(only) => Some(only).filter(|only| only.time() <= to),
            Self::List(list) => list.get_mut(count_before(list, |it| it <= to).checked_sub(1)?),
            Self::Tree(tree) => tree.range_mut(..=(to, u64::MAX)).next_back().map(|(_, item)| item),
        }
    }

    pub fn insert(&mut self, item: T) {
        let time = item.time();
        match self {
            Self::List(list) if list.is_empty() => *self = Self::One(item),
            Self::One(_) => {
                let Self::One(only) = mem::take(self) else { return };
                let mut list = VecDeque::with_capacity(2);
                list.push_back(only);
                if time < list[0].time() {
                    list.push_front(item)
                } else {
                    list.push_back(item)
                }
                *self = Self::List(list);
            }
            Self::List(list) => {
                let place = count_before(list, |it| it <= time);
                if place.min(list.len() - place) > MOST_MOVED {
                    self.make_tree();
                    return self.insert(item);
                }
                if list.len() == list.capacity() && list.len() < SHORT {
                    list.reserve_exact(2);
                }
                if place == list.len() { list.push_back(item) } else { list.insert(place, item) }
            }
            Self::Tree(tree) => {
                let last = tree.range((time, 0)..=(time, u64::MAX)).next_back();
                tree.insert((time, last.map_or(0, |((_, number), _)| number + 1)), item);
            }
        }
    }

    /// Takes out the first item at `from` or later, if it `is_wanted`.
    #[inline]
    pub fn take_from(&mut self, from: Timestamp, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        self.first_from(from).filter(|item| is_wanted(item))?;
        self.remove_first_from(from)
    }

    #[inline]
    pub fn take_first_if(&mut self, is_wanted: impl FnOnce(&T) -> bool) -> Option<T> {
        self.first().filter(|item| is_wanted(item))?;
        match self {
            Self::List(list) if list.len() > 2 => list.pop_front(),
            _ => self.remove_first_from(Timestamp::MIN),
        }
    }

    fn remove_first_from(&mut self, from: Timestamp) -> Option<T> {
        match self {
            Self::One(_) => {
                let Self::One(only) = mem::take(self) else { return None };
                Some(only)
            }
            Self::List(list) => {
                let place =
                    if from == Timestamp::MIN { 0 } else { count_before(list, |it| it < from) };
                if place.min(list.len() - place) > MOST_MOVED {
                    self.make_tree();
                    return self.remove_first_from(from);
                }
                let item = if place == 0 { list.pop_front() } else { list.remove(place) };
                if list.len() == 1 {
                    *self = Self::One(list.pop_front()?);
                }
                item
            }
            Self::Tree(tree) => {
                let place = *tree.range((from, 0)..).next()?.0;
                let item = tree.remove(&place);
                if tree.len() <= SHORT {
                    *self = Self::List(mem::take(tree).into_values().collect());
                }
                item
            }
        }
    }

    #[cold]
    fn make_tree(&mut self) {
        if let Self::List(list) = self {
            let numbered = mem::take(list).into_iter().zip(0..);
            *self =
                Self::Tree(numbered.map(|(item, number)| ((item.time(), number), item)).collect());
        }
    }

    /// Starts loading the last items, and perhaps the first.
    #[inline]
    pub fn prefetch(&self, with_first: bool) {
        if let Self::List(list) = self {
            list.iter().rev().take(2).for_each(prefetch);
            list.iter().take(if with_first { 2 } else { 0 }).for_each(prefetch);
        }
    }
}

/// A list of the items, in order.
impl<T: Serialize> Serialize for Timeline<T> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::One(only) if is_measuring(&to) => only.serialize(to),
            Self::One(only) => to.collect_seq([only]),
            Self::List(list) => to.collect_seq(list),
            Self::Tree(tree) => to.collect_seq(tree.values()),
        }
    }
}

impl<'de, T: Timed + Deserialize<'de>> Deserialize<'de> for Timeline<T> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        struct Items<T>(PhantomData<T>);

        impl<'de, T: Timed + Deserialize<'de>> Visitor<'de> for Items<T> {
            type Value = Timeline<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a list")
            }

            fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Timeline<T>, A::Error> {
                let mut timeline = Timeline::default();
                while let Some(item) = items.next_element()? {
                    timeline.insert(item);
                }
                Ok(timeline)
            }
        }
        from.deserialize_seq(Items(PhantomData))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Timed for (Timestamp, u32) {
        fn time(&self) -> Timestamp {
            self.0
        }
    }

    #[test]
    fn it_agrees_with_a_sorted_vector_as_it_grows_and_shrinks() {
        for seed in 0..12 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut timeline, mut model) = (Timeline::default(), Vec::<(Timestamp, u32)>::new());
            let mut was_tree = false;
            for step in 0..1_600 {
                let [time, other] = [(); 2].map(|()| Timestamp::from_nanos(random.i64(0..200)));
                if random.u8(..10) < if step < 500 { 8 } else { 2 } {
                    timeline.insert((time, step));
                    model.insert(model.partition_point(|it| it.0 <= time), (time, step));
                } else {
                    let from = if random.bool() { time } else { Timestamp::MIN };
                    let place = model.iter().position(|it| it.0 >= from);
                    assert_eq!(
                        timeline.take_from(from, |_| true),
                        place.map(|at| model.remove(at))
                    );
                }
                let within = model.iter().filter(|it| (time..=other).contains(&it.0));
                assert!(timeline.range(time, other).eq(within), "seed {seed}");
                assert_eq!(
                    timeline.last_until(time).as_deref(),
                    model.iter().rfind(|it| it.0 <= time)
                );
                was_tree |= matches!(timeline, Timeline::Tree(_));
            }
            assert!(was_tree && !matches!(timeline, Timeline::Tree(_)), "seed {seed}");
        }
    }
}
