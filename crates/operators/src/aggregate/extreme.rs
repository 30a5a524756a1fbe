//! Minimum and maximum.

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use crate::state::Slot;

pub(super) struct Extreme<F, const GREATEST: bool>(pub F);

impl<F, const GREATEST: bool> Extreme<F, GREATEST> {
    #[inline]
    fn offer<V: PartialOrd>(best: &mut Slot<V>, value: V) {
        let is_better = best.get().is_none_or(|best| {
            let is_nan = best.partial_cmp(best).is_none();
            is_nan || if GREATEST { value > *best } else { value < *best }
        });
        if is_better {
            *best = Slot::Full(value);
        }
    }
}

impl<T, V, F, const GREATEST: bool> Aggregate<T> for Extreme<F, GREATEST>
where
    V: Data + PartialOrd,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Slot<V>;
    type Out = V;

    fn create(&self) -> Slot<V> {
        Slot::Empty
    }

    #[inline]
    fn add(&self, best: &mut Slot<V>, item: &T, _: Timestamp) {
        Self::offer(best, (self.0)(item));
    }

    fn merge(&self, best: &mut Slot<V>, other: &Slot<V>) {
        other.get().into_iter().for_each(|value| Self::offer(best, value.clone()));
    }

    fn finish(&self, best: &Slot<V>) -> Result<V, BoxError> {
        best.get().cloned().ok_or_else(|| super::NO_RECORDS.into())
    }
}
