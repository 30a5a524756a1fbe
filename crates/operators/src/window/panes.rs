//! The operator for windows that do not overlap and fire once: one table of keys for each open window.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::mem;

use highwater_core::Data;
use highwater_core::plumbing::{Batch, Operator, Output, StateReader, StateWriter, take_out};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::layout::{Layout, Span, nanos};
use super::setup::Parts;
use super::{Firing, WindowResult};
use crate::state::{KeyTable, LOOKAHEAD};
use crate::{Aggregate, KeySelector};

pub(super) struct Panes<T, S: KeySelector<T>, A: Aggregate<T>> {
    layout: Layout,
    parts: Parts<S, A>,
    watermark: Watermark,
    /// By their last instant.
    open: BTreeMap<Timestamp, Pane<S::Key, A::Acc>>,
    /// What is left of the window that is being emitted.
    firing: VecDeque<(S::Key, A::Acc)>,
    firing_span: Span,
    spare: Option<KeyTable<S::Key, A::Acc>>,
    records: PhantomData<fn(T)>,
}

struct Pane<K, V> {
    span: Span,
    table: KeyTable<K, V>,
}

/// Stored for each key of each window, with the window's last instant.
type Entry<K, V> = (K, Timestamp, V);

impl<T, S: KeySelector<T>, A: Aggregate<T>> Panes<T, S, A> {
    pub fn new(layout: Layout, parts: Parts<S, A>) -> Self {
        Self {
            layout,
            parts,
            watermark: Watermark::at(Timestamp::MIN),
            open: BTreeMap::new(),
            firing: VecDeque::new(),
            firing_span: Span { start: Timestamp::MIN, last: Timestamp::MIN },
            spare: None,
            records: PhantomData,
        }
    }

    /// Adds those of the records that share a window with the first, and notes where the others are.
    /// Returns `false`, having done nothing, if that window has fired.
    #[inline(always)]
    fn add_run(&mut self, records: &[(Timestamp, T)], mut skip: impl FnMut(usize)) -> bool {
        let ts = records[0].0;
        let pane = match self.open.range_mut(ts..).next().filter(|(_, pane)| pane.span.start <= ts)
        {
            Some((_, pane)) => pane,
            None => {
                let span = self.layout.first_ending_after(nanos(ts)).span();
                if self.watermark.has_passed(span.last) {
                    return false;
                }
                let table =
                    self.spare.take().unwrap_or_else(|| KeyTable::new(self.parts.hasher.clone()));
                self.open.entry(span.last).or_insert(Pane { span, table })
            }
        };
        let (selector, aggregate) = (&*self.parts.selector, &*self.parts.aggregate);
        let (span, table) = (pane.span, &mut pane.table);
        for (number, chunk) in records.chunks(LOOKAHEAD).enumerate() {
            if table.is_large() && records.len() > 1 {
                chunk.iter().for_each(|(_, record)| table.prefetch_key(&*selector.key(record)));
            }
            for (index, (ts, record)) in chunk.iter().enumerate() {
                if span.contains(*ts) {
                    let acc = table.entry(selector.key(record), || aggregate.create());
                    aggregate.add(acc, record, *ts);
                } else {
                    skip(number * LOOKAHEAD + index);
                }
            }
        }
        true
    }
}

impl<T: Data, S: KeySelector<T>, A: Aggregate<T>> Operator for Panes<T, S, A> {
    type In = T;
    type Out = WindowResult<S::Key, A::Out>;
    type Late = T;

    fn process(
        &mut self,
        input: &mut Batch<T>,
        out: &mut Output<Self::Out, T>,
    ) -> Result<(), BoxError> {
        self.parts.rules.reject_behind(self.watermark, input, out);
        // Most batches lie in one window or two, so each of those gets a pass of its own.
        let (mut others, mut rest) = (Vec::new(), Vec::new());
        for _ in 0..2 {
            if input.is_empty() || !self.add_run(input, |index| others.push(index)) {
                break;
            }
            take_out(input, others.drain(..), |item| rest.push(item));
            input.clear();
            input.append(&mut rest);
        }
        for item in input.drain(..) {
            if !self.add_run(std::slice::from_ref(&item), |_| {}) {
                out.late(item.0, item.1);
            }
        }
        Ok(())
    }

    fn shape(&self) -> Option<String> {
        Some(self.parts.shape(&self.layout.shape()))
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        for (last, pane) in &self.open {
            for (key, acc) in pane.table.entries() {
                state.put::<Entry<S::Key, A::Acc>>(&(key, last, acc))?;
            }
        }
        Ok(())
    }

    fn restore(&mut self, state: &StateReader<'_>) -> Result<(), BoxError> {
        for entry in state.entries::<Entry<S::Key, A::Acc>>() {
            let (key, last, acc) = entry?;
            if state.owns(&key) {
                let pane = self.open.entry(last).or_insert_with(|| Pane {
                    span: self.layout.first_ending_after(nanos(last)).span(),
                    table: KeyTable::new(self.parts.hasher.clone()),
                });
                pane.table.push(key, acc);
            }
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn resume(&mut self, out: &mut Output<Self::Out, T>) -> Result<bool, BoxError> {
        loop {
            let (span, entries) = (self.firing_span, &mut self.firing);
            for (key, acc) in entries.drain(..out.room().min(entries.len())) {
                let value = self.parts.aggregate.finish(&acc)?;
                span.emit(key, value, Firing::OnTime, out);
            }
            if !entries.is_empty() {
                return Ok(false);
            }
            let due =
                self.open.first_entry().filter(|first| self.watermark.has_passed(*first.key()));
            let Some(Pane { span, mut table }) = due.map(|first| first.remove()) else {
                return Ok(true);
            };
            self.firing = table.take_entries(mem::take(entries).into()).into();
            self.firing_span = span;
            self.spare = Some(table);
        }
    }
}
