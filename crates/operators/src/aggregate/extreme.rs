//! Minimum and maximum.

use highwater_core::Data;
use highwater_state::plumbing::Slot;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;

/// Whether a value is, or holds, a NaN.
#[inline]
pub(super) fn is_nan<V: PartialOrd>(value: &V) -> bool {
    value.partial_cmp(value).is_none()
}

/// Whether `value` takes the place of `best`. Anything beats a NaN, and a NaN beats nothing else.
#[inline]
pub(super) fn beats<V: PartialOrd, const GREATEST: bool>(value: &V, best: &V) -> bool {
    is_nan(best) || (if GREATEST { value > best } else { value < best } && !is_nan(value))
}

pub(super) struct Extreme<F, const GREATEST: bool>(pub F);

impl<F, const GREATEST: bool> Extreme<F, GREATEST> {
    #[inline]
    fn offer<V: PartialOrd + Clone>(best: &mut Slot<V>, value: V) {
        let Slot::Full(best) = best else { return *best = Slot::Full(value) };
        let is_better = beats::<V, GREATEST>(&value, best);
        if size_of::<V>() <= 8 && !std::mem::needs_drop::<V>() {
            // Among a few dozen values one in ten is a new best, which no branch can foresee.
            *best = std::hint::select_unpredictable(is_better, value, best.clone());
        } else if is_better {
            *best = value;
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

    fn describe(&self) -> String {
        if GREATEST { "max" } else { "min" }.into()
    }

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

    fn remove<'a>(
        &self,
        best: &mut Slot<V>,
        oldest: &Slot<V>,
        rest: impl Iterator<Item = &'a Slot<V>>,
    ) {
        let is_beaten = |old| best.get().is_some_and(|best| beats::<V, GREATEST>(best, old));
        let Some(old) = oldest.get().filter(|old| is_nan(*old) || !is_beaten(old)) else { return };
        *best = Slot::Empty;
        for other in rest {
            Aggregate::<T>::merge(self, best, other);
            if best.get() == Some(old) {
                break;
            }
        }
    }

    fn finish(&self, best: &Slot<V>) -> Result<V, BoxError> {
        best.get().cloned().ok_or_else(|| super::NO_RECORDS.into())
    }
}
