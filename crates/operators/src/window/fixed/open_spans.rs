//! Stretches of time that do not overlap, each with a table of keys, and how a batch is dealt to them.

use highwater_core::plumbing::{Batch, set_bits};
use highwater_state::plumbing::TimeMap;
use highwater_time::{Timestamp, Watermark};

use super::layout::Layout;
use crate::window::bounds::{Span, nanos};

/// The slices of a layout that hold records and that the watermark has not passed.
pub(super) struct OpenSpans<P> {
    pub layout: Layout,
    /// By their last instant.
    open: TimeMap<(Span, P)>,
    /// An emptied table, kept for its memory.
    pub spare: Option<P>,
    /// Empty between batches.
    indices: Vec<u32>,
}

impl<P: Send + 'static> OpenSpans<P> {
    pub fn new(layout: Layout) -> Self {
        Self { layout, open: TimeMap::default(), spare: None, indices: Vec::new() }
    }

    /// The span that holds `ts`, and its table, unless the watermark has passed it.
    #[inline]
    pub fn at(
        &mut self,
        ts: Timestamp,
        watermark: Watermark,
        create: impl FnOnce() -> P,
    ) -> Option<&mut (Span, P)> {
        let known = self.open.first_from(ts).map(|&mut (span, _)| span);
        let span = known
            .filter(|span| span.start <= ts)
            .unwrap_or_else(|| self.layout.slice_of(nanos(ts)));
        (!watermark.has_passed(span.last)).then(|| self.open_span(span, create))
    }

    fn open_span(&mut self, span: Span, create: impl FnOnce() -> P) -> &mut (Span, P) {
        self.open.get_or_insert_with(span.last, || (span, self.spare.take().unwrap_or_else(create)))
    }

    /// Leaves in `batch` only the records of spans that the watermark has passed. `add` takes those
    /// of some records that lie in a span, and lists where the others are.
    #[inline]
    pub fn deal<T>(
        &mut self,
        batch: &mut Batch<T>,
        watermark: Watermark,
        create: impl Fn() -> P,
        mut add: impl FnMut(Span, &mut P, &[(Timestamp, T)], &mut Vec<u32>),
    ) {
        // Most batches lie in one span or two, so each of those gets a pass of its own.
        let mut others = std::mem::take(&mut self.indices);
        for _ in 0..2 {
            let first = batch.iter().find(|(ts, _)| !watermark.has_passed(*ts)).or(batch.first());
            let first = first.and_then(|&(ts, _)| self.at(ts, watermark, &create));
            let Some((span, table)) = first else { break };
            // Most of what comes later would have to be moved aside.
            if batch.last().is_some_and(|&(ts, _)| span.is_far_before(ts)) {
                break;
            }
            add(*span, table, batch, &mut others);
            keep_only(batch, &mut others);
        }
        let mut next = 0;
        let first_open = if batch.is_empty() { None } else { self.first_open_at(watermark) };
        while let Some(first_open) = first_open
            && let Some(passed) = batch[next..].iter().position(|&(ts, _)| ts >= first_open)
        {
            others.extend(next as u32..(next + passed) as u32);
            next += passed;
            let mut add_run = |(span, table): &mut (Span, P)| {
                let run = batch[next..].iter().take_while(|(ts, _)| span.contains(*ts)).count();
                add(*span, table, &batch[next..next + run], &mut others);
                run
            };
            let ts = batch[next].0;
            next += match self.open.first_from(ts).filter(|(span, _)| span.start <= ts) {
                Some(known) => add_run(known),
                None => add_run(self.open_span(self.layout.slice_of(nanos(ts)), &create)),
            };
        }
        if next > 0 {
            others.extend(next as u32..batch.len() as u32);
            keep_only(batch, &mut others);
        }
        self.indices = others;
    }

    /// The start of the first span that the watermark has not passed.
    fn first_open_at(&self, watermark: Watermark) -> Option<Timestamp> {
        watermark.timestamp().map(|time| self.layout.slice_of(nanos(time)).start)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &(Span, P)> {
        self.open.values()
    }

    pub fn take_all(&mut self) -> impl Iterator<Item = (Span, P)> + use<P> {
        self.spare = None;
        std::mem::take(&mut self.open).into_values()
    }

    /// Takes out the earliest span, if the watermark has passed it.
    pub fn take_passed(&mut self, watermark: Watermark) -> Option<(Span, P)> {
        self.open.first_time().filter(|&last| watermark.has_passed(last))?;
        self.open.pop_first()
    }
}

impl Span {
    /// Hands `add` the records from `next` on that lie in this span, and lists where the others are.
    /// Around a span's end no branch can foresee the side, so they are sorted without one.
    #[inline(always)]
    pub fn for_each_within<T>(
        self,
        records: &[(Timestamp, T)],
        mut next: usize,
        others: &mut Vec<u32>,
        mut add: impl FnMut(&(Timestamp, T)),
    ) {
        for chunk in records[next..].chunks(64) {
            let bit =
                |bits: u64, (ts, _): &(Timestamp, T)| bits << 1 | u64::from(self.contains(*ts));
            let inside = chunk.iter().rev().fold(0, bit);
            set_bits(inside).for_each(|at| add(&chunk[at]));
            let outside = !inside & (u64::MAX >> (64 - chunk.len()));
            others.extend(set_bits(outside).map(|at| (next + at) as u32));
            next += chunk.len();
        }
    }
}

/// Keeps only the records at the ascending `indices`.
fn keep_only<T>(batch: &mut Batch<T>, indices: &mut Vec<u32>) {
    indices.iter().enumerate().for_each(|(to, &from)| batch.swap(to, from as usize));
    batch.truncate(indices.len());
    indices.clear();
}
