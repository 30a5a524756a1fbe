//! The operator for windows that overlap or fire more than once: a row of slices for each key.

use std::sync::Arc;

use highwater_core::plumbing::{Answer, AnswerTypes, Batch, Partials, StateStats};
use highwater_state::Key;
use highwater_state::plumbing::{
    Deadlines, LOOKAHEAD, NO_HINT, OnHeap, Store, is_measuring, prefetch,
};
use highwater_time::{BoxError, Timestamp, Watermark};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::layout::Layout;
use super::pre_aggregator::open_partials;
use super::slice_counts::SliceCounts;
use super::totals::{Slice, Slices, Totals, within};
use crate::Aggregate;
use crate::keyed::{Context, KeyedOperator};
use crate::window::bounds::{Bounds, Nanos, Span, nanos};
use crate::window::result::{mark_partial, open_windows};
use crate::window::rules::EarlyRounds;
use crate::window::setup::Parts;
use crate::window::{Firing, WindowResult};

pub(super) struct SlicedWindows<A> {
    layout: Layout,
    parts: Parts<A>,
    counts: SliceCounts,
    early: EarlyRounds,
}

pub(super) struct History<V> {
    /// The end of the first window that holds a slice and has not fired.
    next: Option<Nanos>,
    slices: Slices<V>,
    totals: Option<Box<Totals<V>>>,
    /// The last instant of the latest window that has had its final result.
    finished: Option<Timestamp>,
}

/// The first release did not store the last final result.
#[derive(Serialize, Deserialize)]
struct Stored<S>(Option<Nanos>, S, #[serde(default)] Option<Timestamp>);

impl<V: Serialize> Serialize for History<V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if self.totals.is_some() && is_measuring(&to) {
            // The totals take about as much as the slices.
            return (&self.slices, &self.slices, OnHeap(size_of::<Totals<V>>())).serialize(to);
        }
        Stored(self.next, &self.slices, self.finished).serialize(to)
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for History<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let Stored(next, slices, finished) = Stored::deserialize(from)?;
        Ok(Self { next, slices, totals: None, finished })
    }
}

impl<V> Default for History<V> {
    fn default() -> Self {
        Self { next: None, slices: Slices::default(), totals: None, finished: None }
    }
}

impl<V> History<V> {
    /// The slice that holds `ts`. If there is none, `create` gives its span and accumulator.
    #[inline]
    fn slice_at(&mut self, ts: Timestamp, create: impl FnOnce() -> (Span, V)) -> &mut Slice<V> {
        if self.slices.last_until(ts).is_none_or(|slice| !slice.span.contains(ts)) {
            let (span, acc) = create();
            self.slices.insert(Slice { span, acc, records: 0, has_changed: false });
        }
        self.slices.last_until(ts).expect("the slice was just found or added")
    }

    fn expect_by(&mut self, window: Bounds) {
        self.next = Some(self.next.map_or(window.end, |next| next.min(window.end)));
    }

    /// The first window from this one on that holds a slice.
    fn first_filled(&self, from: Bounds, layout: &Layout) -> Option<Bounds> {
        let first = self.slices.first_from(Timestamp::clamped(from.start));
        let start = first.map(|slice| nanos(slice.span.start)).filter(|&at| at >= from.start)?;
        Some(if start < from.end { from } else { layout.first_ending_after(start) })
    }
}

type Cx<'a, K, T, A> = Context<'a, K, T, WindowResult<K, <A as Aggregate<T>>::Out>>;

impl<A> SlicedWindows<A> {
    pub fn new(layout: Layout, parts: Parts<A>) -> Self {
        Self {
            layout,
            counts: SliceCounts::default(),
            early: EarlyRounds::new(&parts.rules),
            parts,
        }
    }

    fn lateness(&self) -> Nanos {
        self.parts.rules.lateness.as_nanos() as Nanos
    }

    /// Counts the slices of a key that was stored, and fits them to today's rules for a time zone.
    /// Returns whether any has changed since its last early result.
    fn take_in<V>(&mut self, history: &mut History<V>) -> bool {
        let (layout, mut has_changed) = (&self.layout, false);
        history.next =
            history.next.map(|end| layout.first_ending_after(layout.inside_saved(end)).end);
        let mut saved = std::mem::take(&mut history.slices);
        while let Some(slice) = saved.take_first_if(|_| true) {
            let span = layout.slice_of(layout.inside_saved(nanos(slice.span.last) + 1));
            self.counts.open(span, layout);
            has_changed |= slice.has_changed;
            history.slices.insert(Slice { span, ..slice });
        }
        has_changed
    }

    /// Adds a record that does more than join one of its key's slices.
    #[inline(never)]
    fn place<K: Key, T>(
        &mut self,
        state: &mut Option<History<A::Acc>>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError>
    where
        A: Aggregate<T>,
    {
        let watermark = cx.time.watermark.timestamp().map(nanos);
        let (time, expired_to) =
            (nanos(ts), watermark.map_or(Nanos::MIN, |it| it - self.lateness()));
        let oldest = self.layout.first_ending_after(time.max(expired_to));
        let Some(watermark) = watermark.filter(|_| oldest.start <= time) else {
            // Between two windows, a record that is not late simply belongs to none.
            if watermark.is_none() || time < expired_to {
                cx.out.late(ts, record);
            }
            return Ok(());
        };
        if expired_to > time && oldest != self.layout.first_ending_after(time) {
            cx.out.partly_late += 1;
        }
        cx.wake_at(Bounds { end: oldest.end.max(watermark + 1), ..oldest }.span().last);
        let (layout, aggregate, history) =
            (&self.layout, &*self.parts.aggregate, state.get_or_insert_default());
        let slice = history.slice_at(ts, || {
            let span = layout.slice_of(time);
            self.counts.open(span, layout);
            (span, aggregate.create())
        });
        aggregate.add(&mut slice.acc, &record, ts);
        slice.records = slice.records.wrapping_add(1);
        self.early.note(&mut slice.has_changed, cx);
        Totals::note(&mut history.totals, ts, |total| aggregate.add(total, &record, ts));

        let every = self.parts.rules.early_records;
        let (mut totals, mut records, mut counted) =
            (None, 0, Bounds { start: oldest.start, end: oldest.start });
        for window in layout.between(oldest.end - 1, time) {
            let firing = if window.end <= watermark { Firing::Update } else { Firing::Early };
            if firing == Firing::Early {
                history.expect_by(window);
                let Some(every) = every else { break };
                let count = |start, end| {
                    within(&history.slices, start, end).map(|s| u64::from(s.records)).sum::<u64>()
                };
                records =
                    records + count(counted.end, window.end) - count(counted.start, window.start);
                counted = window;
                if !records.is_multiple_of(every.into()) {
                    continue;
                }
            }
            let value = Totals::finish(&mut totals, &history.slices, window, aggregate)?;
            window.span().emit(cx.key.clone(), value, firing, cx.out);
        }
        Ok(())
    }

    /// Gives the first window that has fired its final result, if its lateness is over, and returns
    /// whether it did. The next may then be due too, and needs its slices.
    fn finish_first<K: Key, T>(
        &self,
        history: &mut History<A::Acc>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<bool, BoxError>
    where
        A: Aggregate<T>,
    {
        let done = history.finished.map_or(Nanos::MIN, |last| nanos(last) + 1);
        let from = self.layout.first_ending_after(done.max(nanos(cx.time.floor) - self.lateness()));
        let has_fired = |window: &Bounds| history.next.is_none_or(|next| window.end < next);
        let first = history.first_filled(from, &self.layout).filter(has_fired);
        let Some(window) = first.filter(|_| done <= nanos(Timestamp::MAX)) else {
            return Ok(false);
        };
        let expiry = Timestamp::clamped(window.end + self.lateness() - 1);
        cx.wake_at(expiry);
        if cx.has_passed(expiry) {
            let value = Totals::finish(&mut None, &history.slices, window, &*self.parts.aggregate)?;
            window.span().emit(cx.key.clone(), value, Firing::Final, cx.out);
            history.finished = Some(window.span().last);
        }
        Ok(cx.has_passed(expiry))
    }
}

impl<K: Key, T, A: Aggregate<T>> KeyedOperator<K, T> for SlicedWindows<A> {
    type State = History<A::Acc>;
    type Out = WindowResult<K, A::Out>;

    const MARKS_PARTIAL: bool = true;

    fn descriptor(&self) -> String {
        let rules = &self.parts.rules;
        // Windows that `Panes` could have computed must differ in descriptor from those it did.
        let reason = match rules.has_early_results() {
            _ if !self.layout.is_end_to_end() || !rules.lateness.is_zero() => "",
            true => " with early results",
            false if rules.is_queryable => " that can be queried",
            false => " declared as sliding",
        };
        self.parts.descriptor(&(self.layout.descriptor() + reason))
    }

    fn is_strict(&self) -> bool {
        self.parts.rules.is_strict
    }

    #[inline]
    fn on_record(
        &mut self,
        state: &mut Option<Self::State>,
        ts: Timestamp,
        record: T,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let watermark = cx.time.watermark;
        if state
            .as_mut()
            .is_some_and(|it| KeyedOperator::<K, T>::add_quickly(self, it, ts, &record, watermark))
        {
            return Ok(());
        }
        cx.apart(|cx| self.place(state, ts, record, cx))
    }

    const ADDS_QUICKLY: bool = true;

    #[inline(always)]
    fn add_quickly(
        &self,
        history: &mut Self::State,
        ts: Timestamp,
        record: &T,
        watermark: Watermark,
    ) -> bool {
        let is_plain = !watermark.has_passed(ts) && !self.parts.rules.has_early_results();
        let slice = is_plain.then(|| history.slices.last_until(ts)).flatten();
        let slice = slice.filter(|slice| slice.span.contains(ts));
        slice.map(|slice| self.parts.aggregate.add(&mut slice.acc, record, ts)).is_some()
    }

    /// Fires the key's next window if it is due, and forgets the slices that have expired.
    fn on_due(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let Some(history) = state else { return Ok(()) };
        let (layout, aggregate) = (&self.layout, &*self.parts.aggregate);
        let mut next = history.next.map(|end| layout.ending_at(end));
        if let Some(window) = next.filter(|window| cx.has_passed(window.span().last)) {
            let value = Totals::finish(&mut history.totals, &history.slices, window, aggregate)?;
            window.span().emit(cx.key.clone(), value, self.parts.rules.on_time(), cx.out);
            let following = layout.after(window);
            Totals::remove_before(&mut history.totals, &history.slices, following.start, aggregate);
            next = history.first_filled(following, layout);
            history.next = next.map(|window| window.end);
        }
        next.into_iter().for_each(|window| cx.wake_at(window.span().last));
        if self.parts.rules.fires_at_expiry() && self.finish_first(history, cx)? {
            return Ok(());
        }
        while let Some(start) = history.slices.first().map(|slice| nanos(slice.span.start))
            && next.is_none_or(|window| start < window.start)
        {
            let expiry =
                Timestamp::clamped(layout.last_starting_by(start).end + self.lateness() - 1);
            if history.slices.take_first_if(|_| cx.has_passed(expiry)).is_none() {
                next.is_none().then(|| cx.wake_at(expiry));
                break;
            }
            self.counts.slices -= 1;
        }
        state.take_if(|history| history.slices.is_empty());
        Ok(())
    }

    /// Emits the key's open windows that have changed.
    fn on_clock(
        &mut self,
        state: &mut Option<Self::State>,
        cx: &mut Cx<'_, K, T, A>,
    ) -> Result<(), BoxError> {
        let Some(History { slices, next, .. }) = state else { return Ok(()) };
        let changed = slices.range_mut(Timestamp::MIN, Timestamp::MAX).filter_map(|slice| {
            std::mem::take(&mut slice.has_changed).then_some(nanos(slice.span.start))
        });
        let (changed, mut totals) = (changed.collect::<Vec<_>>(), None);
        let Some(mut emitted_to) = next.map(|end| end - 1) else { return Ok(()) };
        for time in changed {
            for window in self.layout.between(emitted_to.max(time), time) {
                let value = Totals::finish(&mut totals, slices, window, &*self.parts.aggregate)?;
                window.span().emit(cx.key.clone(), value, Firing::Early, cx.out);
                emitted_to = window.end;
            }
        }
        Ok(())
    }

    fn absorb(
        &mut self,
        partials: Partials,
        store: &mut Store<K, Self::State>,
    ) -> Result<(), BoxError> {
        let (aggregate, mut hints) = (Arc::clone(&self.parts.aggregate), [NO_HINT; LOOKAHEAD]);
        let aggregate = &*aggregate;
        for (span, partials) in open_partials::<K, A::Acc>(partials) {
            let first = self.layout.first_ending_after(nanos(span.start));
            let wanted = Deadlines { event: Some(first.span().last), clock: None };
            store.count(partials.len());
            for run in partials.chunks(LOOKAHEAD) {
                store.locate(run, |(key, _)| key, &mut hints);
                for (index, (key, acc)) in run.iter().enumerate() {
                    store.prefetch_after(&hints, index);
                    let later = hints.get(index + 5).and_then(|&hint| store.peek(hint));
                    later
                        .into_iter()
                        .for_each(|it| <Self as KeyedOperator<K, T>>::prefetch(it, false));
                    if store.is_tiered() {
                        store.fetch::<K>(hints[index], key, &mut |history| {
                            _ = self.take_in(history)
                        })?;
                    }
                    let at = store.entry::<K>(hints[index], key);
                    let history = store.get_mut(at).1.get_or_insert_default();
                    let slice = history.slice_at(span.start, || {
                        self.counts.open(span, &self.layout);
                        (span, aggregate.create())
                    });
                    aggregate.merge(&mut slice.acc, acc);
                    Totals::note(&mut history.totals, span.start, |total| {
                        aggregate.merge(total, acc)
                    });
                    history.expect_by(first);
                    store.settle(at, wanted);
                }
            }
        }
        Ok(())
    }

    fn restored(&mut self, history: &mut Self::State, now: Timestamp) -> Deadlines {
        let has_changed = self.take_in(history);
        let clock = self.early.next_round(now).filter(|_| has_changed);
        Deadlines { event: history.slices.first().map(|first| first.span.last), clock }
    }

    fn evicted(&mut self, history: &Self::State) {
        self.counts.slices -= history.slices.len();
    }

    fn deadline_settings(&self) -> String {
        format!("{} {:?}", self.layout.rules(), self.parts.rules.early_interval)
    }

    fn entry<'a>(key: &'a K, history: &'a Self::State) -> impl Serialize {
        (key, &history.next, &history.slices, &history.finished)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.counts.advance(watermark);
    }

    fn view_types() -> Option<AnswerTypes> {
        Some(AnswerTypes::of::<K, Vec<Self::Out>>())
    }

    fn view(&self, key: &K, history: &Self::State) -> Result<Answer, BoxError> {
        let (layout, mut totals) = (&self.layout, None);
        let first = history.next.map(|end| layout.ending_at(end));
        let open =
            std::iter::successors(first, |it| history.first_filled(layout.after(*it), layout));
        let mut finish =
            |it| Totals::finish(&mut totals, &history.slices, it, &*self.parts.aggregate);
        open_windows(key, open.map(|it| (it.span().start, it.span().end(), finish(it))))
    }

    fn state_stats(&self, usual: StateStats, watermark: Watermark) -> StateStats {
        StateStats {
            waits_for: self.counts.waits_for(watermark, &self.layout),
            open_windows: self.counts.slices,
            ..usual
        }
    }

    fn prefetches_when_due(&self) -> bool {
        true
    }

    #[inline]
    fn prefetch(history: &Self::State, soon: bool) {
        match &history.totals {
            Some(totals) if soon => totals.prefetch(),
            _ if soon => {}
            totals => {
                history.slices.prefetch(true);
                totals.as_deref().into_iter().for_each(prefetch);
            }
        }
    }

    fn mark_partial(&self, results: &mut Batch<Self::Out>, until: Timestamp) -> Timestamp {
        mark_partial(results, |window| window.start <= until);
        self.layout.last_starting_by(nanos(until)).span().last
    }
}
