//! A queue of accumulators whose total costs two merges, as it is made of two stacks.

use std::borrow::Cow;
use std::collections::VecDeque;

use highwater_state::plumbing::Slot;
use highwater_state::stored_as_tuple;

use super::Aggregate;

/// An accumulator that grows would be held many times by the stacks. The queue then keeps one running
/// total if the aggregate can remove from that, and otherwise none.
#[derive(Clone)]
pub(crate) struct Queue<V> {
    /// Oldest first.
    slices: VecDeque<V>,
    /// Each of the first `summed` slices includes the later ones among them.
    summed: usize,
    /// The total of the others.
    rest: Slot<V>,
}

stored_as_tuple!(Queue<V>: slices, summed; rebuilt rest);

impl<V> Default for Queue<V> {
    fn default() -> Self {
        Self { slices: VecDeque::new(), summed: 0, rest: Slot::Empty }
    }
}

impl<V: Clone> Queue<V> {
    pub fn len(&self) -> usize {
        self.slices.len()
    }

    /// Works out the total that is not stored. Whether it is kept may have changed with the type.
    pub fn rebuild<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A) {
        let others = self.slices.split_off(self.summed.min(self.slices.len()));
        others.into_iter().for_each(|slice| self.push(aggregate, slice));
    }

    pub fn push<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A, slice: V) {
        match &mut self.rest {
            _ if A::GROWS && !A::REMOVES => {}
            Slot::Full(rest) => aggregate.merge(rest, &slice),
            Slot::Empty => self.rest = Slot::Full(slice.clone()),
        }
        self.slices.push_back(slice);
    }

    pub fn pop<T, A: Aggregate<T, Acc = V>>(&mut self, aggregate: &A) {
        if !A::GROWS && self.summed == 0 {
            self.slices.iter_mut().rev().reduce(|later, slice| {
                aggregate.merge(slice, later);
                slice
            });
            (self.summed, self.rest) = (self.slices.len(), Slot::Empty);
        }
        match (self.slices.pop_front(), &mut self.rest) {
            (Some(oldest), Slot::Full(rest)) if self.summed == 0 => {
                aggregate.remove(rest, &oldest, self.slices.iter());
            }
            _ => self.summed = self.summed.saturating_sub(1),
        }
    }

    pub fn total<T, A: Aggregate<T, Acc = V>>(&self, aggregate: &A) -> Cow<'_, V> {
        let summed = self.slices.iter().take(self.summed.min(1));
        let unsummed = if A::GROWS && !A::REMOVES { self.summed } else { self.slices.len() };
        let others = self.slices.range(unsummed.min(self.slices.len())..);
        let mut parts = summed.chain(others).chain(self.rest.get());
        let mut total = parts.next().map_or_else(|| Cow::Owned(aggregate.create()), Cow::Borrowed);
        parts.for_each(|part| aggregate.merge(total.to_mut(), part));
        total
    }
}
