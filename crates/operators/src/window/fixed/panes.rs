//! The operator for windows that do not overlap and fire once: one table of keys for each open window.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{
    Batch, Build, Operator, Output, Partials, StateStats, Switch, set_bits,
};
use highwater_state::Data;
use highwater_state::plumbing::{
    AnyItems, CACHED_KEYS, DiskQueue, Indexed, KeyHasher, LOOKAHEAD, Listing, NO_HINT,
    QueueAccount, SavedRuns, StateReader, StateWriter, Storage, heap_size, wait_for,
};
use highwater_time::{BoxError, Clock, Timestamp, Watermark};

use super::layout::Layout;
use super::open_spans::OpenSpans;
use super::pre_aggregator::open_partials;
use super::spilled::{Accumulators, Spilled};
use crate::aggregate::{in_places, places};
use crate::keyed::reject_behind;
use crate::window::WindowResult;
use crate::window::bounds::{Span, nanos};
use crate::window::result::mark_partial;
use crate::window::setup::Parts;
use crate::{Aggregate, KeySelector};

pub(super) struct Panes<T: 'static, S: KeySelector<T>, A: Aggregate<T>> {
    selector: Arc<S>,
    parts: Parts<A>,
    hasher: KeyHasher,
    storage: Storage,
    /// What came before all that is in `open`.
    disk: Spilled<S::Key, A::Acc>,
    account: QueueAccount,
    /// At most what records have added to accumulators that grow, and the entries at that time.
    grown: (usize, usize),
    look_ahead: Switch,
    watermark: Watermark,
    open: OpenSpans<Indexed<(S::Key, A::Acc)>>,
    /// What is left of the window that is being emitted.
    firing: VecDeque<(S::Key, A::Acc)>,
    firing_span: Span,
    records: PhantomData<fn(T)>,
}

/// The memory of a window without its entries.
const TABLE: usize = 320;

/// Stored for each key of each window, with the window's last instant.
type Entry<K, V> = (K, Timestamp, V);

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Panes<T, S, A> {
    /// An entry with its place in the index, and its order while it is sorted.
    const ENTRY: usize = size_of::<(S::Key, A::Acc)>() + 24;

    pub fn new(layout: Layout, selector: Arc<S>, parts: Parts<A>, build: &Build<'_>) -> Self {
        let (storage, aggregate) = (build.storage(), Arc::clone(&parts.aggregate));
        let accumulators: AnyItems<_, _> = Box::new(Accumulators {
            aggregate,
            hasher: storage.hasher(),
            types: PhantomData::<fn(S::Key, T)>,
        });
        Self {
            selector,
            disk: DiskQueue::new(&Arc::new(accumulators), &storage),
            account: QueueAccount::new(&storage),
            storage,
            grown: (0, 0),
            hasher: build.settings.hasher(),
            look_ahead: build.settings.shortcuts.look_ahead,
            parts,
            watermark: Watermark::at(Timestamp::MIN),
            open: OpenSpans::new(layout),
            firing: VecDeque::new(),
            firing_span: Span { start: Timestamp::MIN, last: Timestamp::MIN },
            records: PhantomData,
        }
    }

    #[inline(never)]
    fn add_run(
        (selector, aggregate, look_ahead): (&S, &A, Switch),
        span: Span,
        table: &mut Indexed<(S::Key, A::Acc)>,
        records: &[(Timestamp, S::Routed)],
        others: &mut Vec<u32>,
    ) {
        for (number, run) in records.chunks(LOOKAHEAD).enumerate() {
            // The keys that are quickly found come first, so that their waits for memory overlap.
            let left =
                look_ahead.is_on(table.len() > CACHED_KEYS && records.len() > 1).then(|| {
                    let (mut hints, mut left) = ([NO_HINT; LOOKAHEAD], 0);
                    table.locate(run, |(_, routed)| selector.key(routed), &mut hints);
                    for (index, (&hint, (ts, routed))) in hints.iter().zip(run).enumerate() {
                        table.prefetch_after(&hints, index);
                        match table
                            .hinted::<S::View>(hint, selector.key(routed))
                            .filter(|_| span.contains(*ts))
                        {
                            Some((_, acc)) => aggregate.add(acc, S::record(routed), *ts),
                            None => left |= 1 << index,
                        }
                    }
                    left
                });
            // A macro, since the compiler would not copy a closure into both loops.
            macro_rules! add {
                ($indices:expr) => {
                    for index in $indices {
                        let (ts, routed) = &run[index];
                        if span.contains(*ts) {
                            let acc =
                                table.entry::<S::View>(selector.key(routed), || aggregate.create());
                            aggregate.add(acc, S::record(routed), *ts);
                        } else {
                            others.push((number * LOOKAHEAD + index) as u32);
                        }
                    }
                };
            }
            match left {
                Some(left) => add!(set_bits(left)),
                None => add!(0..run.len()),
            }
        }
    }

    /// Moves all open windows to disk, if they take too much memory.
    #[inline(never)]
    fn fit(&mut self) -> Result<(), BoxError> {
        self.disk.tend()?;
        let tables: Vec<_> = self.open.iter().map(|(_, table)| table).collect();
        let mut ends = Vec::with_capacity(tables.len());
        let entries = tables.iter().fold(0, |before, table| *ends.push_mut(before + table.len()));
        self.account.sizer.sample(entries, None, |at| {
            let table = ends.partition_point(|&end| end <= at as usize);
            tables[table].get((ends[table] - 1 - at as usize) as u32).map(heap_size)
        });
        if entries < self.grown.1 {
            self.grown.0 = self.grown.0 / self.grown.1 * entries;
        }
        self.grown.1 = entries;
        let bytes = entries * (Self::ENTRY + self.account.sizer.mean())
            + TABLE * tables.len()
            + self.grown.0;
        if self.account.must_spill(bytes, self.disk.is_writing()) { self.spill() } else { Ok(()) }
    }

    /// Measuring walks the windows, so it waits for as many records.
    #[inline]
    fn fit_if_due(&mut self) -> Result<(), BoxError> {
        let is_due = self.account.is_due(Self::ENTRY)
            && self.account.sizer.counted() >= self.open.iter().len() / 8;
        if is_due || self.account.is_over() { self.fit() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<(), BoxError> {
        self.account.note_spill();
        self.grown = (0, 0);
        let Some(earliest) = self.open.iter().next().map(|(span, _)| span.last) else {
            return Ok(());
        };
        let count = self.open.iter().map(|(_, table)| table.len()).sum();
        let entries = |(span, table): (Span, Indexed<_>)| {
            table.into_entries().into_iter().map(move |entry| (span.last, entry))
        };
        self.disk.write((earliest, count), self.open.take_all().flat_map(entries))
    }

    /// Fires the windows that have a part on disk, while there is room. Returns whether none is left.
    #[cold]
    fn fire_with_disk(
        &mut self,
        out: &mut Output<WindowResult<S::Key, A::Out>, T>,
    ) -> Result<bool, BoxError> {
        let watermark = self.watermark;
        let due = std::iter::from_fn(|| self.open.take_passed(watermark));
        let mut due = due
            .flat_map(|(span, table)| {
                table.into_entries().into_iter().map(move |it| (span.last, it))
            })
            .peekable();
        if due.peek().is_some() {
            self.disk.add_due(due)?;
        }
        while out.room() > 0 {
            let Some((last, (key, acc))) = self.disk.pop(|last| watermark.has_passed(last))? else {
                return self.disk.tend().map(|()| true);
            };
            if self.firing_span.last != last || last == Timestamp::MIN {
                self.firing_span = self.open.layout.slice_of(nanos(last));
            }
            let value = self.parts.aggregate.finish(&acc)?;
            self.firing_span.emit(key, value, self.parts.rules.on_time(), out);
        }
        Ok(false)
    }

    fn layout(&self) -> u64 {
        self.storage.layout::<Self>((Operator::descriptor(self), self.open.layout.rules()))
    }

    /// The table of a window that cannot have fired.
    fn table_at(&mut self, ts: Timestamp) -> &mut Indexed<(S::Key, A::Acc)> {
        let create = || Indexed::new(self.hasher.clone());
        let pane = self.open.at(ts, Watermark::at(Timestamp::MIN), create);
        &mut pane.expect("the lowest watermark has passed nothing").1
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Operator for Panes<T, S, A> {
    type In = S::Routed;
    type Out = WindowResult<S::Key, A::Out>;
    type Late = T;

    fn marks_partial(&self) -> bool {
        true
    }

    fn process(
        &mut self,
        input: &mut Batch<S::Routed>,
        out: &mut Output<Self::Out, T>,
    ) -> Result<(), BoxError> {
        if self.parts.rules.is_strict {
            reject_behind(self.watermark, input, S::into_record, out);
        }
        self.account.sizer.count(input.len());
        if A::GROWS
            && let Some((_, last)) = input.last()
        {
            self.grown.0 +=
                input.len() * (size_of::<(Timestamp, T)>() + heap_size(S::record(last)));
        }
        let parts = (&*self.selector, &*self.parts.aggregate, self.look_ahead);
        let create = || Indexed::new(self.hasher.clone());
        self.open.deal(input, self.watermark, create, |span, table, records, others| {
            Self::add_run(parts, span, table, records, others);
        });
        out.all_late(input.drain(..).map(|(ts, routed)| (ts, S::into_record(routed))));
        Ok(())
    }

    fn absorb(&mut self, partials: Partials) -> Result<(), BoxError> {
        let aggregate = Arc::clone(&self.parts.aggregate);
        for (span, partials) in open_partials::<S::Key, A::Acc>(partials) {
            debug_assert!(!self.watermark.has_passed(span.last));
            self.account.sizer.count(partials.len());
            let table = self.table_at(span.last);
            for (key, acc) in partials {
                table.merge(key, acc, |held, acc| aggregate.merge(held, acc));
            }
        }
        self.fit_if_due()
    }

    fn state_stats(&self) -> StateStats {
        let sizes = || self.open.iter().map(|(_, table)| table.len()).chain([self.firing.len()]);
        let first = self.open.iter().next().map(|(span, _)| span.last);
        StateStats {
            waits_for: first
                .into_iter()
                .chain(self.disk.earliest())
                .min()
                .and_then(|last| wait_for(last, self.watermark)),
            memory_bytes: sizes().sum::<usize>() * (Self::ENTRY + self.account.sizer.mean())
                + self.grown.0,
            disk_bytes: self.disk.disk_bytes(),
            disk_wait: self.storage.waited(),
            open_windows: sizes().sum(),
            keys: sizes().max().unwrap_or(0),
            ..StateStats::default()
        }
    }

    fn descriptor(&self) -> Option<String> {
        Some(self.parts.descriptor(&self.open.layout.descriptor()))
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<Option<Listing>, BoxError> {
        self.fit()?;
        // What comes afterwards is then all that the next checkpoint must write.
        if self.storage.is_large(self.account.bytes) {
            self.spill()?;
        }
        for (span, table) in self.open.iter() {
            for (key, acc) in table.iter() {
                state.put::<Entry<S::Key, A::Acc>>(&(key, span.last, acc))?;
            }
        }
        Ok((!self.disk.is_empty()).then(|| {
            let mut listing = Listing::new(&self.storage).with_layout(self.layout());
            self.disk.list_in(&mut listing);
            listing
        }))
    }

    fn due_in(&self, _: &Clock) -> Option<Duration> {
        self.account.is_over().then_some(Duration::ZERO)
    }

    fn accepts(&self, saved: &str) -> bool {
        self.descriptor().is_some_and(|now| places(saved, &now).is_some())
    }

    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        mark_partial(results, |window| window.start <= until);
        self.open.layout.last_starting_by(nanos(until)).span().last
    }

    fn restore(&mut self, state: &StateReader<'_>) -> Result<(), BoxError> {
        let (storage, items) = (self.storage.clone(), Arc::clone(self.disk.items()));
        let runs = SavedRuns { manifests: state.manifests, storage: &storage };
        let is_usable = state.manifests.is_empty()
            || runs.have_layout(self.layout()) && self.disk.agrees_with(&runs)?;
        if is_usable {
            self.disk.reopen(&runs)?;
        }
        let descriptor = self.parts.descriptor(&self.open.layout.descriptor());
        let aggregate = Arc::clone(&self.parts.aggregate);
        let mut add = |last, (key, acc)| {
            let inside = self.open.layout.inside_saved(nanos(last) + 1);
            let table = self.table_at(Timestamp::clamped(inside));
            table.merge(key, acc, |held, acc| aggregate.merge(held, acc));
            self.account.sizer.count(1);
            if !self.account.is_due(Self::ENTRY) {
                return Ok(());
            }
            // What this reads from disk was written just now, in today's places.
            in_places(&descriptor, &descriptor, || self.fit_if_due())
        };
        in_places(state.descriptor, &descriptor, || {
            if !is_usable {
                DiskQueue::read_all(&runs, &*items, &mut add)?;
            }
            state.entries::<Entry<S::Key, A::Acc>>().try_for_each(|entry| {
                let (key, last, acc) = entry?;
                if state.owns(&key) { add(last, (key, acc)) } else { Ok(()) }
            })
        })
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn resume(&mut self, out: &mut Output<Self::Out, T>) -> Result<bool, BoxError> {
        loop {
            let (span, entries) = (self.firing_span, &mut self.firing);
            for (key, acc) in entries.drain(..out.room().min(entries.len())) {
                let value = self.parts.aggregate.finish(&acc)?;
                span.emit(key, value, self.parts.rules.on_time(), out);
            }
            if !entries.is_empty() {
                return Ok(false);
            }
            let emptied = mem::take(entries).into();
            if let Some(spare) = &mut self.open.spare {
                spare.recycle(emptied);
            }
            let is_on_disk =
                self.disk.earliest().is_some_and(|last| self.watermark.has_passed(last));
            if is_on_disk && !self.fire_with_disk(out)? {
                return Ok(false);
            }
            let Some((span, mut table)) = self.open.take_passed(self.watermark) else {
                return self.fit_if_due().map(|()| true);
            };
            self.account.sizer.count(table.len());
            self.firing = table.take_entries().into();
            self.firing_span = span;
            self.open.spare = Some(table);
        }
    }
}
