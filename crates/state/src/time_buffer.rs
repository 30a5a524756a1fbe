//! Items that wait for the watermark, and then leave in order of time.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;

use highwater_time::{BoxError, Timestamp, Watermark};

use crate::disk::{DiskQueue, Items, Space, Storage};
use crate::timer_wheel::TimerWheel;

/// Items with one timestamp keep the order of their arrival, as far as their rank allows.
pub struct TimeBuffer<I: Items> {
    waiting: TimerWheel<I::Item>,
    /// What is left of those that the watermark has passed, in their final order.
    passed: VecDeque<(Timestamp, I::Item)>,
    /// The items that came before all in memory.
    pub(crate) disk: DiskQueue<I>,
}

impl<I: Items> TimeBuffer<I> {
    pub(crate) fn new(space: Space, items: &Arc<I>, storage: &Storage) -> Self {
        let disk = DiskQueue::in_space(space, items, storage);
        Self { waiting: TimerWheel::new(), passed: VecDeque::new(), disk }
    }

    #[inline]
    pub fn push(&mut self, ts: Timestamp, item: I::Item) {
        self.waiting.set(ts, item);
    }

    /// Those that can still be moved to disk.
    pub fn in_memory(&self) -> usize {
        self.waiting.len()
    }

    pub fn len(&self) -> usize {
        self.waiting.len() + self.passed.len() + self.disk.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.waiting.len() == 0 && self.passed.is_empty() && self.disk.is_empty()
    }

    pub fn earliest(&self) -> Option<Timestamp> {
        let passed = self.passed.front().map(|&(ts, _)| ts);
        [passed, self.waiting.earliest(), self.disk.earliest()].into_iter().flatten().min()
    }

    /// Whether any item can be released.
    pub fn has_passed(&self, watermark: Watermark) -> bool {
        self.earliest().is_some_and(|ts| watermark.has_passed(ts))
    }

    /// Moves up to `most` of the earliest items that the watermark has passed to `out`, and returns
    /// how many.
    pub fn release(
        &mut self,
        watermark: Watermark,
        most: usize,
        out: &mut Vec<(Timestamp, I::Item)>,
    ) -> Result<usize, BoxError> {
        if self.passed.is_empty() {
            if self.disk.earliest().is_some_and(|ts| watermark.has_passed(ts)) {
                return self.release_with_disk(watermark, most, out);
            }
            let mut passed = Vec::new();
            self.waiting.take_passed(watermark, &mut passed);
            self.disk.items().sort(&mut passed);
            if out.is_empty() && passed.len() <= most {
                *out = passed;
                return Ok(out.len());
            }
            self.passed = passed.into();
        }
        let count = most.min(self.passed.len());
        out.extend(self.passed.drain(..count));
        Ok(count)
    }

    #[cold]
    fn release_with_disk(
        &mut self,
        watermark: Watermark,
        most: usize,
        out: &mut Vec<(Timestamp, I::Item)>,
    ) -> Result<usize, BoxError> {
        if self.waiting.earliest().is_some_and(|ts| watermark.has_passed(ts)) {
            self.disk.add_due(passed(&mut self.waiting, watermark))?;
        }
        let before = out.len();
        while out.len() - before < most
            && let Some(next) = self.disk.pop(|ts| watermark.has_passed(ts))?
        {
            out.push(next);
        }
        Ok(out.len() - before)
    }

    /// Has the items in memory written to disk.
    pub(crate) fn spill(&mut self) -> Result<(), BoxError> {
        let Some(earliest) = self.waiting.earliest() else { return Ok(()) };
        let all = mem::replace(&mut self.waiting, TimerWheel::new());
        self.disk.write((earliest, all.len()), all.into_timers())
    }

    /// The same, also for those that the watermark has passed.
    pub(crate) fn spill_all(&mut self) -> Result<(), BoxError> {
        let passed = self.passed.drain(..).chain(self.disk.take_due());
        passed.for_each(|(ts, item)| self.waiting.set(ts, item));
        self.spill()
    }

    /// Each item in memory with its timestamp, and a number that orders those of one timestamp.
    pub fn numbered(&self) -> impl Iterator<Item = (Timestamp, u64, &I::Item)> {
        let items = self.passed.iter().chain(self.waiting.iter());
        items.zip(0..).map(|((ts, item), number)| (*ts, number, item))
    }
}

fn passed<T: Send + 'static>(
    wheel: &mut TimerWheel<T>,
    watermark: Watermark,
) -> impl Iterator<Item = (Timestamp, T)> {
    let next = move || {
        let mut some = Vec::new();
        wheel.take_passed(watermark, &mut some);
        Some(some).filter(|some| !some.is_empty())
    };
    std::iter::from_fn(next).flatten()
}
