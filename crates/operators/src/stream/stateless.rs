//! The operators that remember nothing about earlier records.

use std::alloc::Layout;
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::mem;
use std::sync::Arc;

use highwater_core::plumbing::{Batch, Operator, Output};
use highwater_time::{BoxError, Timestamp, Watermark};

/// Takes the items of [`Stream::flat_map_with`](crate::Stream::flat_map_with).
#[derive(Debug)]
pub struct Emitter<'a, T> {
    batch: &'a mut Batch<T>,
    ts: Timestamp,
}

impl<'a, T> Emitter<'a, T> {
    pub(crate) fn new(batch: &'a mut Batch<T>, ts: Timestamp) -> Self {
        Self { batch, ts }
    }

    /// Sends an item on.
    #[inline]
    pub fn emit(&mut self, item: T) {
        self.batch.push((self.ts, item));
    }
}

impl<T> Extend<T> for Emitter<'_, T> {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        items.into_iter().for_each(|item| self.emit(item));
    }
}

/// An operator that is one function of a batch.
pub(crate) struct PerBatch<T, U, F>(Arc<F>, PhantomData<fn(T) -> U>);

impl<T, U, F> PerBatch<T, U, F> {
    pub fn new(f: Arc<F>) -> Self {
        Self(f, PhantomData)
    }
}

impl<T: Send + 'static, U: Send + 'static, F> Operator for PerBatch<T, U, F>
where
    F: Fn(&mut Batch<T>, &mut Output<U, ()>) -> Result<(), BoxError> + Send + Sync + 'static,
{
    type In = T;
    type Out = U;
    type Late = ();

    fn ignores_watermarks(&self) -> bool {
        true
    }

    fn process(&mut self, input: &mut Batch<T>, out: &mut Output<U, ()>) -> Result<(), BoxError> {
        (self.0)(input, out)
    }
}

#[inline]
pub(crate) fn map_into<T, U>(input: &mut Batch<T>, out: &mut Batch<U>, f: impl Fn(T) -> U) {
    let apply = |(ts, record)| (ts, f(record));
    if Layout::new::<(Timestamp, T)>() != Layout::new::<(Timestamp, U)>() || !out.is_empty() {
        return out.extend(input.drain(..).map(apply));
    }
    // Collecting works in place, so the buffers swap roles and only what changes is written.
    let emptied = mem::replace(out, mem::take(input).into_iter().map(apply).collect());
    *input = emptied.into_iter().filter_map(|_| None).collect();
}

#[inline]
pub(crate) fn keep_if<T>(batch: &mut Batch<T>, keep: impl Fn(&T) -> bool) {
    // For small records, moving every one costs less than the branches that would be mispredicted.
    if size_of::<T>() > 56 || mem::needs_drop::<T>() {
        return batch.retain(|(_, record)| keep(record));
    }
    #[expect(unsafe_code, reason = "twice as fast as swapping")]
    // SAFETY: `kept <= index < length`, so every slot touched is initialised. Each kept record ends
    // up once among the first `kept` slots; those overwritten or left behind need no drop. The
    // length is zero meanwhile, so a panic in `keep` exposes no duplicate.
    unsafe {
        let (length, mut kept) = (batch.len(), 0);
        batch.set_len(0);
        let slots = batch.as_mut_ptr();
        for index in 0..length {
            let item = slots.add(index).read();
            let is_kept = keep(&item.1);
            slots.add(kept).write(item);
            kept += usize::from(is_kept);
        }
        batch.set_len(kept);
    }
}

pub(crate) struct FlatMap<T, I: IntoIterator, F> {
    f: Arc<F>,
    waiting: VecDeque<(Timestamp, T)>,
    current: Option<(Timestamp, I::IntoIter)>,
}

impl<T, I: IntoIterator, F> FlatMap<T, I, F> {
    pub fn new(f: Arc<F>) -> Self {
        Self { f, waiting: VecDeque::new(), current: None }
    }
}

impl<T: Send + 'static, I, F> Operator for FlatMap<T, I, F>
where
    I: IntoIterator<Item: Send, IntoIter: Send> + 'static,
    F: Fn(T) -> I + Send + Sync + 'static,
{
    type In = T;
    type Out = I::Item;
    type Late = ();

    fn ignores_watermarks(&self) -> bool {
        true
    }

    fn process(
        &mut self,
        input: &mut Batch<T>,
        _: &mut Output<I::Item, ()>,
    ) -> Result<(), BoxError> {
        *input = mem::replace(&mut self.waiting, mem::take(input).into()).into();
        Ok(())
    }

    fn resume(&mut self, out: &mut Output<I::Item, ()>) -> Result<bool, BoxError> {
        let mut open =
            || self.waiting.pop_front().map(|(ts, record)| (ts, (self.f)(record).into_iter()));
        while let Some((ts, mut items)) = self.current.take().or_else(&mut open) {
            out.records.extend(items.by_ref().take(out.room()).map(|item| (ts, item)));
            if out.room() == 0 {
                self.current = Some((ts, items));
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(crate) struct SplitLate<T>(Option<Watermark>, PhantomData<fn(T)>);

impl<T> Default for SplitLate<T> {
    fn default() -> Self {
        Self(None, PhantomData)
    }
}

impl<T: Send + 'static> Operator for SplitLate<T> {
    type In = T;
    type Out = T;
    type Late = T;

    fn process(&mut self, input: &mut Batch<T>, out: &mut Output<T, T>) -> Result<(), BoxError> {
        let is_late = |(ts, _): &mut (Timestamp, T)| self.0.is_some_and(|w| w.has_passed(*ts));
        input.extract_if(.., is_late).for_each(|(ts, record)| out.late(ts, record));
        mem::swap(input, &mut out.records);
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.0 = Some(watermark);
    }
}

/// Replaces timestamps, unless the pipeline follows the wall clock and there is no function.
pub(crate) struct Restamp<T, F> {
    time: Option<Arc<F>>,
    has_timestamps: bool,
    records: PhantomData<fn(T)>,
}

impl<T, F> Restamp<T, F> {
    pub fn new(time: Option<Arc<F>>, has_timestamps: bool) -> Self {
        Self { time, has_timestamps, records: PhantomData }
    }
}

impl<T: Send + 'static, F> Operator for Restamp<T, F>
where
    F: Fn(&T, Option<Timestamp>) -> Result<Timestamp, BoxError> + Send + Sync + 'static,
{
    type In = T;
    type Out = T;
    type Late = ();

    fn process(&mut self, input: &mut Batch<T>, out: &mut Output<T, ()>) -> Result<(), BoxError> {
        if let Some(time) = &self.time {
            for (ts, record) in &mut *input {
                *ts = time(record, self.has_timestamps.then_some(*ts))?;
            }
        }
        mem::swap(input, &mut out.records);
        Ok(())
    }
}
