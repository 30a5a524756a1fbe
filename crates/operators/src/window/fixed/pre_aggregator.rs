//! Aggregates records before the exchange, for as long as that pays.

use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use highwater_core::plumbing::{Batch, Build, Combiner, Partials, StateStats, Switch};
use highwater_state::plumbing::{Indexed, KeyHasher, owner_of};
use highwater_time::{Timestamp, Watermark};

use super::layout::Layout;
use super::open_spans::OpenSpans;
use crate::window::bounds::{Span, nanos};
use crate::{Aggregate, KeySelector};

/// Folding pays if it leaves at most one partial result for this many records.
const LEAST_GAIN: usize = 3;
/// The most partial results to hold, in batches. Beyond that, they no longer fit in cache.
const MOST_HELD: usize = 32;
/// A slice costs about as much as this many partial results.
const SLICE_COST: usize = 8;
/// The first and the longest rest after folding has not paid, in batches of records.
const RESTS: (usize, usize) = (512, 16_384);

/// The partial results of some slices, the earliest first.
pub(super) type SlicePartials<K, V> = Vec<(Span, Vec<(K, V)>)>;

pub(super) fn open_partials<K: 'static, V: 'static>(partials: Partials) -> SlicePartials<K, V> {
    *partials.downcast().expect("a window and its combiner are made with the same types")
}

pub(super) struct PreAggregator<T, S: KeySelector<T>, A: Aggregate<T>> {
    selector: Arc<S>,
    aggregate: Arc<A>,
    hasher: KeyHasher,
    slices: OpenSpans<Table<S::Key, A::Acc>>,
    has_lateness: bool,
    held: usize,
    gain: Gain,
    records: PhantomData<fn(T)>,
}

struct Table<K, V> {
    entries: Indexed<(K, V)>,
    records: usize,
}

/// Decides when to fold.
struct Gain {
    switch: Switch,
    batch_size: usize,
    /// Since the last verdict.
    folded: usize,
    released: usize,
    /// Records to let by before trying again.
    resting: usize,
    next_rest: usize,
}

impl Gain {
    /// Counts released partial results, and gives a verdict once there are enough.
    fn note_released(&mut self, records: usize, partials: usize) {
        self.folded += records;
        self.released += partials;
        if self.released >= 2 * self.batch_size {
            if self.switch.is_on(self.folded >= LEAST_GAIN * self.released) {
                self.next_rest = RESTS.0;
            } else {
                self.resting = self.next_rest.saturating_mul(self.batch_size);
                self.next_rest = RESTS.1.min(2 * self.next_rest);
            }
            (self.folded, self.released) = (0, 0);
        }
    }
}

impl<T, S: KeySelector<T>, A: Aggregate<T>> PreAggregator<T, S, A> {
    pub fn new(
        layout: Layout,
        has_lateness: bool,
        selector: Arc<S>,
        aggregate: Arc<A>,
        build: &Build<'_>,
    ) -> Self {
        let (switch, batch_size) = (build.settings.shortcuts.combine, build.settings.batch_size);
        Self {
            selector,
            aggregate,
            hasher: build.settings.hasher(),
            slices: OpenSpans::new(layout),
            has_lateness,
            held: 0,
            gain: Gain {
                switch,
                batch_size,
                folded: 0,
                released: 0,
                resting: 0,
                next_rest: RESTS.0,
            },
            records: PhantomData,
        }
    }

    /// Adds the records that lie in the span, and lists where the others are.
    #[inline(never)]
    fn add_run(
        (selector, aggregate, hasher): (&S, &A, KeyHasher),
        span: Span,
        table: &mut Table<S::Key, A::Acc>,
        records: &[(Timestamp, S::Input)],
        others: &mut Vec<u32>,
    ) {
        let mut next = 0;
        loop {
            let parts = (selector, aggregate, hasher.clone());
            let (added, new) = Self::add_while_known(parts, span, table, &records[next..]);
            next += added;
            let Some(key) = new else { break };
            Self::add_new(aggregate, table, key, &records[next]);
            next += 1;
        }
        span.for_each_within(
            records,
            next,
            others,
            #[inline(always)]
            |record| {
                let key = selector.input_key(&record.1);
                if !Self::add_if_known(aggregate, table, (hasher.hash(&*key), &key), record) {
                    Self::add_new(aggregate, table, key, record);
                }
            },
        );
    }

    /// Returns how many records it added, and the next one's key if that is new. With no call in
    /// it, the loop keeps all in registers.
    #[inline(never)]
    fn add_while_known<'a>(
        (selector, aggregate, hasher): (&S, &A, KeyHasher),
        span: Span,
        table: &mut Table<S::Key, A::Acc>,
        records: &'a [(Timestamp, S::Input)],
    ) -> (usize, Option<Cow<'a, S::View>>) {
        let mut new = None;
        let is_added = |record: &&'a (Timestamp, S::Input)| {
            span.contains(record.0) && {
                let key = selector.input_key(&record.1);
                Self::add_if_known(aggregate, table, (hasher.hash(&*key), &key), record) || {
                    new = Some(key);
                    false
                }
            }
        };
        (records.iter().take_while(is_added).count(), new)
    }

    #[inline(always)]
    fn add_if_known(
        aggregate: &A,
        table: &mut Table<S::Key, A::Acc>,
        (hash, key): (u64, &S::View),
        (ts, input): &(Timestamp, S::Input),
    ) -> bool {
        let found = table.entries.value_mut::<S::View>(hash, key);
        found.map(|acc| aggregate.add(acc, S::input_record(input), *ts)).is_some()
    }

    #[cold]
    fn add_new(
        aggregate: &A,
        table: &mut Table<S::Key, A::Acc>,
        key: Cow<'_, S::View>,
        (ts, input): &(Timestamp, S::Input),
    ) {
        let mut acc = aggregate.create();
        aggregate.add(&mut acc, S::input_record(input), *ts);
        table.entries.add(key.into_owned(), acc);
    }
}

impl<K: std::hash::Hash, V> Table<K, V> {
    /// Empties the table into a share for each receiver.
    fn share_out(&mut self, receivers: usize, hasher: &KeyHasher) -> Vec<Vec<(K, V)>> {
        let count = self.entries.len();
        let share = |_| Vec::with_capacity(count / receivers + count / (8 * receivers));
        let mut shares: Vec<_> = (0..receivers).map(share).collect();
        let mut entries = self.entries.take_entries();
        entries
            .drain(..)
            .for_each(|entry| shares[owner_of(hasher.hash(&entry.0), receivers)].push(entry));
        self.entries.recycle(entries);
        shares
    }
}

impl<T: 'static, S: KeySelector<T>, A: Aggregate<T>> Combiner<S::Input> for PreAggregator<T, S, A> {
    fn fold(&mut self, batch: &mut Batch<S::Input>, watermark: Watermark) -> bool {
        let Self { selector, aggregate, hasher, slices, held, gain, .. } = self;
        if gain.resting > 0 {
            gain.resting = gain.resting.saturating_sub(batch.len());
            return false;
        }
        let create = || Table { entries: Indexed::new(hasher.clone()), records: 0 };
        slices.deal(batch, watermark, create, |span, table, records, others| {
            let (before, passed_over) = (table.entries.len(), others.len());
            let parts = (&**selector, &**aggregate, hasher.clone());
            Self::add_run(parts, span, table, records, others);
            *held += table.entries.len() - before;
            table.records += records.len() - (others.len() - passed_over);
        });
        *held + SLICE_COST * slices.iter().len() > MOST_HELD * gain.batch_size
    }

    fn state_stats(&self) -> StateStats {
        let first_window =
            |(slice, _): &(Span, _)| self.slices.layout.first_ending_after(nanos(slice.start));
        StateStats {
            waits_for: self.slices.iter().next().map(|first| first_window(first).span().end()),
            open_windows: self.held,
            ..StateStats::default()
        }
    }

    fn tells_apart(&self, earlier: Watermark, later: Watermark) -> bool {
        let passes_slice = |time| later.has_passed(self.slices.layout.slice_of(nanos(time)).last);
        self.has_lateness || earlier.timestamp().is_none_or(passes_slice)
    }

    fn release(&mut self, watermark: Watermark, shares: &mut [Option<Partials>]) {
        let mut all = Vec::<SlicePartials<S::Key, A::Acc>>::new();
        // Nothing stays behind during a rest, or later records would overtake it.
        while let Some((span, mut table)) =
            self.slices.take_passed(if self.gain.resting > 0 { Watermark::END } else { watermark })
        {
            self.held -= table.entries.len();
            if self.gain.resting == 0 {
                self.gain.note_released(
                    std::mem::take(&mut table.records),
                    table.entries.len() + SLICE_COST,
                );
            }
            all.resize_with(shares.len(), Vec::new);
            for (partials, share) in all.iter_mut().zip(table.share_out(shares.len(), &self.hasher))
            {
                partials.extend((!share.is_empty()).then_some((span, share)));
            }
            self.slices.spare = Some(table).filter(|_| self.gain.resting == 0);
        }
        for (slot, partials) in shares.iter_mut().zip(all) {
            *slot = (!partials.is_empty()).then(|| Box::new(partials) as Partials);
        }
    }
}
