//! The operator for windows that do not overlap: one table of keys for each open window.

use std::collections::{BTreeMap, VecDeque};
use std::marker::PhantomData;
use std::mem;

use highwater_core::Data;
use highwater_core::plumbing::{Batch, Operator, Output};
use highwater_time::{BoxError, Timestamp, Watermark};

use super::WindowResult;
use super::grid::{Grid, Span};
use super::setup::Parts;
use crate::state::KeyTable;
use crate::{Aggregate, KeySelector};

pub(super) struct Panes<T, S: KeySelector<T>, A: Aggregate<T>> {
    grid: Grid,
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

impl<T, S: KeySelector<T>, A: Aggregate<T>> Panes<T, S, A> {
    pub fn new(grid: Grid, parts: Parts<S, A>) -> Self {
        Self {
            grid,
            parts,
            watermark: Watermark::at(Timestamp::MIN),
            open: BTreeMap::new(),
            firing: VecDeque::new(),
            firing_span: Span::clamped(0, 0),
            spare: None,
            records: PhantomData,
        }
    }

    /// Opens the window that holds `ts`, unless it has fired.
    #[cold]
    fn open_pane(&mut self, ts: Timestamp) -> bool {
        let span = self.grid.span_of(ts);
        let is_open = !self.watermark.has_passed(span.last);
        if is_open {
            let table =
                self.spare.take().unwrap_or_else(|| KeyTable::new(self.parts.hasher.clone()));
            self.open.insert(span.last, Pane { span, table });
        }
        is_open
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
        let mut records = input.drain(..);
        while let Some(&(ts, _)) = records.as_slice().first() {
            let pane = self.open.range_mut(ts..).next().map(|(_, pane)| pane);
            if let Some(Pane { span, table }) = pane.filter(|pane| pane.span.start <= ts) {
                let (selector, aggregate, span) =
                    (&*self.parts.selector, &*self.parts.aggregate, *span);
                while records.as_slice().first().is_some_and(|&(ts, _)| span.contains(ts))
                    && let Some((ts, record)) = records.next()
                {
                    let acc = table.entry(selector.key(&record), || aggregate.create());
                    aggregate.add(acc, &record, ts);
                }
            } else if !self.open_pane(ts)
                && let Some((ts, record)) = records.next()
            {
                out.late(ts, record);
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
            let (start, end) = (span.start, span.end());
            for (key, acc) in entries.drain(..out.room().min(entries.len())) {
                let value = self.parts.aggregate.finish(&acc)?;
                out.push(span.last, WindowResult { key, start, end, value });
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
