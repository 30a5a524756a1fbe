//! What count windows keep for one key.
//!
//! The records are cut into slices wherever a window starts, so each is added once. All the slices
//! held make up the window that fires next.

use std::collections::VecDeque;
use std::mem;

use highwater_time::{BoxError, Timestamp};

use crate::Aggregate;
use crate::state::{Slot, stored_as_tuple};

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub size: u64,
    pub slide: u64,
}

impl Shape {
    pub fn overlaps(self) -> bool {
        self.size > self.slide
    }
}

#[derive(Clone)]
pub(super) struct CountState<V> {
    /// The latest timestamp, with each taken to be at least the watermark it arrived under.
    pub latest: Timestamp,
    seen: u64,
    /// The number of records up to the next firing.
    missing: u64,
    open: V,
    closed: Option<Box<Closed<V>>>,
}

/// The slices before the open one: a queue made of two stacks, whose total costs two merges.
#[derive(Clone)]
struct Closed<V> {
    /// Oldest first.
    slices: VecDeque<V>,
    /// Each of the first `summed` slices includes the later ones among them.
    summed: usize,
    /// The total of the others. It is not kept for an accumulator that grows.
    rest: Slot<V>,
}

stored_as_tuple!(CountState<V>: latest, seen, missing, open, closed);
stored_as_tuple!(Closed<V>: slices, summed; rebuilt rest);

impl<V: Clone> CountState<V> {
    pub fn new(shape: Shape, empty: V) -> Self {
        Self { latest: Timestamp::MIN, seen: 0, missing: shape.slide, open: empty, closed: None }
    }

    /// Works out the total that is not stored. Whether it is kept may have changed with the type.
    pub fn rebuild<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A) {
        if let Some(closed) = &mut self.closed {
            let others = closed.slices.split_off(closed.summed.min(closed.slices.len()));
            others.into_iter().for_each(|slice| closed.push(aggregate, slice));
        }
    }

    /// Returns whether the record completes a window.
    #[inline]
    pub fn add<T, A>(&mut self, shape: Shape, aggregate: &A, record: &T, ts: Timestamp) -> bool
    where
        A: Aggregate<T, Acc = V>,
    {
        let starts_window = || (shape.size - self.missing).is_multiple_of(shape.slide);
        if shape.overlaps() && self.seen > 0 && starts_window() {
            let slice = mem::replace(&mut self.open, aggregate.create());
            self.closed.get_or_insert_with(Closed::new).push(aggregate, slice);
        }
        if self.missing <= shape.size {
            aggregate.add(&mut self.open, record, ts);
        }
        self.seen += 1;
        self.missing -= 1;
        self.missing == 0
    }

    /// The count and value of the window that fires next, unless it has no record that is new.
    pub fn result<T, A: Aggregate<T, Acc = V>>(
        &self,
        shape: Shape,
        aggregate: &A,
    ) -> Result<Option<(u64, A::Out)>, BoxError> {
        let count = self.seen.min(shape.size.saturating_sub(self.missing));
        if count == 0 || self.missing == shape.slide {
            return Ok(None);
        }
        let value = match &self.closed {
            None => aggregate.finish(&self.open)?,
            Some(closed) => {
                let mut total = closed.total(aggregate);
                aggregate.merge(&mut total, &self.open);
                aggregate.finish(&total)?
            }
        };
        Ok(Some((count, value)))
    }

    /// Moves on from a complete window to the next, which overlaps it.
    pub fn slide<T, A: Aggregate<T, Acc = V>>(&mut self, shape: Shape, aggregate: &A) {
        self.missing = shape.slide;
        if self.seen > shape.size - shape.slide
            && let Some(closed) = &mut self.closed
        {
            closed.pop(aggregate);
        }
    }
}

impl<V: Clone> Closed<V> {
    fn new() -> Box<Self> {
        Box::new(Self { slices: VecDeque::new(), summed: 0, rest: Slot::Empty })
    }

    fn push<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A, slice: V) {
        match &mut self.rest {
            _ if A::GROWS => {}
            Slot::Full(rest) => aggregate.merge(rest, &slice),
            Slot::Empty => self.rest = Slot::Full(slice.clone()),
        }
        self.slices.push_back(slice);
    }

    fn pop<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A) {
        if !A::GROWS && self.summed == 0 {
            self.slices.iter_mut().rev().reduce(|later, slice| {
                aggregate.merge(slice, later);
                slice
            });
            (self.summed, self.rest) = (self.slices.len(), Slot::Empty);
        }
        self.slices.pop_front();
        self.summed = self.summed.saturating_sub(1);
    }

    fn total<T, A: Aggregate<T, Acc = V>>(&self, aggregate: &A) -> V {
        let summed = self.slices.iter().take(self.summed.min(1));
        let others = self.slices.iter().skip(if A::GROWS { self.summed } else { usize::MAX });
        let mut parts = summed.chain(others).chain(self.rest.get());
        let mut total = parts.next().map_or_else(|| aggregate.create(), V::clone);
        parts.for_each(|part| aggregate.merge(&mut total, part));
        total
    }
}
