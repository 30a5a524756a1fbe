//! Aggregates made of the user's closures.

use std::mem;

use highwater_core::Data;
use highwater_state::plumbing::Slot;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;

pub(super) struct Reduce<F>(pub F);

impl<F> Reduce<F> {
    #[inline]
    fn combine<T>(&self, acc: &mut Slot<T>, next: T)
    where
        F: Fn(T, T) -> T,
    {
        *acc = Slot::Full(match mem::take(acc) {
            Slot::Empty => next,
            Slot::Full(held) => (self.0)(held, next),
        });
    }
}

impl<T: Data, F: Fn(T, T) -> T + Send + Sync + 'static> Aggregate<T> for Reduce<F> {
    type Acc = Slot<T>;
    type Out = T;

    fn describe(&self) -> String {
        "reduce".into()
    }

    fn create(&self) -> Slot<T> {
        Slot::Empty
    }

    #[inline]
    fn add(&self, acc: &mut Slot<T>, item: &T, _: Timestamp) {
        self.combine(acc, item.clone());
    }

    fn merge(&self, acc: &mut Slot<T>, other: &Slot<T>) {
        if let Some(other) = other.get() {
            self.combine(acc, other.clone());
        }
    }

    fn finish(&self, acc: &Slot<T>) -> Result<T, BoxError> {
        acc.get().cloned().ok_or_else(|| super::NO_RECORDS.into())
    }
}

pub(super) struct Fold<C, F, M> {
    pub create: C,
    pub add: F,
    pub merge: M,
}

impl<T, V: Data, C, F, M> Aggregate<T> for Fold<C, F, M>
where
    C: Fn() -> V + Send + Sync + 'static,
    F: Fn(&mut V, &T) + Send + Sync + 'static,
    M: Fn(&mut V, &V) + Send + Sync + 'static,
{
    type Acc = V;
    type Out = V;

    /// A value that owns memory is most likely a collection.
    const GROWS: bool = mem::needs_drop::<V>();

    fn create(&self) -> V {
        (self.create)()
    }

    #[inline]
    fn add(&self, acc: &mut V, item: &T, _: Timestamp) {
        (self.add)(acc, item);
    }

    fn merge(&self, acc: &mut V, other: &V) {
        (self.merge)(acc, other);
    }

    fn finish(&self, acc: &V) -> Result<V, BoxError> {
        Ok(acc.clone())
    }
}
