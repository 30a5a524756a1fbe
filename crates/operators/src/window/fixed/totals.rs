//! The totals of one overlapping window after another, at a constant number of merges each.
//!
//! This is the two-stack queue of Tangwongsan, Hirzel and Schneider. The older slices of a window
//! are held as totals from each to the middle, and the newer ones as one running total. An aggregate
//! that can remove a slice from a total needs only the running one.

use highwater_state::plumbing::{Timed, Timeline, prefetch};
use highwater_state::stored_as_tuple;
use highwater_time::{BoxError, Timestamp};

use crate::Aggregate;
use crate::window::bounds::{Bounds, Nanos, Span, nanos};

/// One key's records in a stretch of time that no window's bound cuts.
pub(crate) struct Slice<V> {
    pub span: Span,
    pub acc: V,
    /// Counted only where there are early results. A wrap would only shift one of those.
    pub records: u32,
    pub has_changed: bool,
}

stored_as_tuple!(Slice<V>: span, acc, records, has_changed);

impl<V> Timed for Slice<V> {
    #[inline]
    fn time(&self) -> Timestamp {
        self.span.start
    }
}

pub(super) type Slices<V> = Timeline<Slice<V>>;

/// The slices that start in `[start, end)`.
pub(super) fn within<V>(
    slices: &Slices<V>,
    start: Nanos,
    end: Nanos,
) -> impl DoubleEndedIterator<Item = &Slice<V>> + Clone {
    let is_empty = start >= end || start > nanos(Timestamp::MAX) || end <= nanos(Timestamp::MIN);
    let Span { start, last } = Bounds { start, end }.span();
    if is_empty { slices.range(Timestamp::MAX, Timestamp::MIN) } else { slices.range(start, last) }
}

/// Only a cache: it can be dropped at any time.
pub(super) struct Totals<V> {
    /// Newest first, each with its slice's start.
    older: Vec<(Timestamp, V)>,
    middle: Nanos,
    /// The slices in `[middle, reached)`.
    newer: V,
    reached: Nanos,
}

impl<V: Clone> Totals<V> {
    /// The result of a window that holds a slice and is later than those asked for before.
    pub fn finish<T, A: Aggregate<T, Acc = V>>(
        cache: &mut Option<Box<Self>>,
        slices: &Slices<V>,
        window: Bounds,
        aggregate: &A,
    ) -> Result<A::Out, BoxError> {
        let add_all = |total: &mut V, start| {
            within(slices, start, window.end).for_each(|slice| aggregate.merge(total, &slice.acc));
        };
        if A::REMOVES {
            Self::remove_before(cache, slices, window.start, aggregate);
            let totals = cache
                .get_or_insert_with(|| Self::new(Vec::new(), window.start, aggregate.create()));
            add_all(&mut totals.newer, std::mem::replace(&mut totals.reached, window.end));
            return aggregate.finish(&totals.newer);
        }
        if let Some(totals) = cache {
            while totals.older.pop_if(|(start, _)| nanos(*start) < window.start).is_some() {}
            if let Some((_, older)) = totals.older.last() {
                add_all(&mut totals.newer, std::mem::replace(&mut totals.reached, window.end));
                let mut total = older.clone();
                aggregate.merge(&mut total, &totals.newer);
                return aggregate.finish(&total);
            }
        }
        *cache = None;
        let mut inside = within(slices, window.start, window.end);
        let count = inside.clone().count();
        // Partial totals of a growing accumulator would take more memory than they save time.
        let middle = match inside.nth(count / 2) {
            Some(only) if count == 1 => return aggregate.finish(&only.acc),
            Some(middle) if count > 2 && !A::GROWS => nanos(middle.span.start),
            _ => {
                let mut total = aggregate.create();
                add_all(&mut total, window.start);
                return aggregate.finish(&total);
            }
        };
        // Half stays in the running total, where a record that is a little behind can be added.
        let (mut older, mut running) = (Vec::with_capacity(count / 2), aggregate.create());
        within(slices, window.start, middle).rev().for_each(|slice| {
            aggregate.merge(&mut running, &slice.acc);
            older.push((slice.span.start, running.clone()));
        });
        *cache = Some(Self::new(older, middle, aggregate.create()));
        Self::finish(cache, slices, window, aggregate)
    }

    fn new(older: Vec<(Timestamp, V)>, middle: Nanos, newer: V) -> Box<Self> {
        Box::new(Self { older, middle, newer, reached: middle })
    }

    /// Takes the slices before `start` out of the running total, which must be done before they go.
    pub fn remove_before<T, A: Aggregate<T, Acc = V>>(
        cache: &mut Option<Box<Self>>,
        slices: &Slices<V>,
        start: Nanos,
        aggregate: &A,
    ) {
        cache.take_if(|totals| A::REMOVES && totals.reached <= start);
        let Some(totals) = cache.as_mut().filter(|totals| A::REMOVES && totals.middle < start)
        else {
            return;
        };
        for slice in within(slices, std::mem::replace(&mut totals.middle, start), start) {
            let rest =
                within(slices, nanos(slice.span.start) + 1, totals.reached).map(|it| &it.acc);
            aggregate.remove(&mut totals.newer, &slice.acc, rest);
        }
    }

    #[inline]
    pub fn prefetch(&self) {
        self.older.iter().rev().take(2).for_each(prefetch);
    }

    /// Follows a record that was added to a slice.
    pub fn note(cache: &mut Option<Box<Self>>, ts: Timestamp, add: impl FnOnce(&mut V)) {
        match cache {
            Some(totals) if nanos(ts) < totals.middle => *cache = None,
            Some(totals) if nanos(ts) < totals.reached => add(&mut totals.newer),
            _ => {}
        }
    }
}
