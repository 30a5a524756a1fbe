//! What count windows keep for one key.
//!
//! The records are cut into slices wherever a window starts, so each is added once. All the slices
//! held make up the window that fires next.

use std::mem;

use highwater_state::stored_as_tuple;
use highwater_time::{BoxError, Timestamp};

use crate::aggregate::{Aggregate, Queue};

#[derive(Clone, Copy)]
pub(super) struct CountSpec {
    pub size: u64,
    pub slide: u64,
}

impl CountSpec {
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
    /// The slices before the open one.
    closed: Option<Box<Queue<V>>>,
}

stored_as_tuple!(CountState<V>: latest, seen, missing, open, closed);

impl<V: Clone> CountState<V> {
    pub fn new(spec: CountSpec, empty: V) -> Self {
        Self { latest: Timestamp::MIN, seen: 0, missing: spec.slide, open: empty, closed: None }
    }

    /// Works out the total that is not stored. Whether it is kept may have changed with the type.
    pub fn rebuild<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A) {
        self.closed.iter_mut().for_each(|closed| closed.rebuild(aggregate));
    }

    /// Returns whether the record completes a window.
    #[inline]
    pub fn add<T, A>(&mut self, spec: CountSpec, aggregate: &A, record: &T, ts: Timestamp) -> bool
    where
        A: Aggregate<T, Acc = V>,
    {
        let starts_window = || (spec.size - self.missing).is_multiple_of(spec.slide);
        if spec.overlaps() && self.seen > 0 && starts_window() {
            let slice = mem::replace(&mut self.open, aggregate.create());
            self.closed.get_or_insert_default().push(aggregate, slice);
        }
        if self.missing <= spec.size {
            aggregate.add(&mut self.open, record, ts);
        }
        self.seen += 1;
        self.missing -= 1;
        self.missing == 0
    }

    /// The count and value of the window that fires next, unless it has no record that is new.
    pub fn result<T, A: Aggregate<T, Acc = V>>(
        &self,
        spec: CountSpec,
        aggregate: &A,
    ) -> Result<Option<(u64, A::Out)>, BoxError> {
        let count = self.seen.min(spec.size.saturating_sub(self.missing));
        if count == 0 || self.missing == spec.slide {
            return Ok(None);
        }
        let value = match &self.closed {
            None => aggregate.finish(&self.open)?,
            Some(closed) => {
                let mut total = closed.total(aggregate).into_owned();
                aggregate.merge(&mut total, &self.open);
                aggregate.finish(&total)?
            }
        };
        Ok(Some((count, value)))
    }

    /// Moves on from a complete window to the next, which overlaps it.
    pub fn slide<T, A: Aggregate<T, Acc = V>>(&mut self, spec: CountSpec, aggregate: &A) {
        self.missing = spec.slide;
        if self.seen > spec.size - spec.slide
            && let Some(closed) = &mut self.closed
        {
            closed.pop(aggregate);
        }
    }
}
