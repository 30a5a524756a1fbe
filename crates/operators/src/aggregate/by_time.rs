//! The first value, the last value and all records, by event time.

use std::cmp::Ordering;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::extreme::beats;

/// Of records at one time, the first or the last to arrive.
pub(super) struct Edge<F, const LAST: bool>(pub F);

/// Of records at one time, the least or the greatest by `order`.
pub(super) struct EdgeBy<O, F, const LAST: bool> {
    pub order: O,
    pub value: F,
}

/// Makes the value only if it wins.
#[inline]
fn offer<V, const LAST: bool>(
    best: &mut Option<(Timestamp, V)>,
    ts: Timestamp,
    wins_tie: impl FnOnce(&V) -> bool,
    value: impl FnOnce() -> V,
) {
    let wins = |(time, held): &(Timestamp, V)| match ts.cmp(time) {
        Ordering::Equal => wins_tie(held),
        order => order.is_gt() == LAST,
    };
    if best.as_ref().is_none_or(wins) {
        *best = Some((ts, value()));
    }
}

impl<T, V: Data, F, const LAST: bool> Aggregate<T> for Edge<F, LAST>
where
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Option<(Timestamp, V)>;
    type Out = V;

    fn describe(&self) -> String {
        if LAST { "last" } else { "first" }.into()
    }

    fn create(&self) -> Self::Acc {
        None
    }

    #[inline]
    fn add(&self, best: &mut Self::Acc, item: &T, ts: Timestamp) {
        offer::<V, LAST>(best, ts, |_| LAST, || (self.0)(item));
    }

    fn merge(&self, best: &mut Self::Acc, later: &Self::Acc) {
        if let Some((ts, value)) = later {
            offer::<V, LAST>(best, *ts, |_| LAST, || value.clone());
        }
    }

    fn finish(&self, best: &Self::Acc) -> Result<V, BoxError> {
        best.as_ref().map(|(_, value)| value.clone()).ok_or_else(|| super::NO_RECORDS.into())
    }
}

impl<O, F, const LAST: bool> EdgeBy<O, F, LAST> {
    /// Equal ones keep the order of arrival.
    fn wins_tie<K: PartialOrd>(new: &K, held: &K) -> bool {
        if LAST { !beats::<K, true>(held, new) } else { beats::<K, false>(new, held) }
    }
}

impl<T, K: Data + PartialOrd, V: Data, O, F, const LAST: bool> Aggregate<T> for EdgeBy<O, F, LAST>
where
    O: Fn(&T) -> K + Send + Sync + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Option<(Timestamp, (K, V))>;
    type Out = V;

    fn describe(&self) -> String {
        if LAST { "last by an order" } else { "first by an order" }.into()
    }

    fn create(&self) -> Self::Acc {
        None
    }

    #[inline]
    fn add(&self, best: &mut Self::Acc, item: &T, ts: Timestamp) {
        let wins_tie = |(held, _): &(K, V)| Self::wins_tie(&(self.order)(item), held);
        offer::<_, LAST>(best, ts, wins_tie, || ((self.order)(item), (self.value)(item)));
    }

    fn merge(&self, best: &mut Self::Acc, later: &Self::Acc) {
        if let Some((ts, new)) = later {
            offer::<_, LAST>(best, *ts, |held| Self::wins_tie(&new.0, &held.0), || new.clone());
        }
    }

    fn finish(&self, best: &Self::Acc) -> Result<V, BoxError> {
        best.as_ref().map(|(_, (_, value))| value.clone()).ok_or_else(|| super::NO_RECORDS.into())
    }
}

/// Keeps every record, and gives them to `then` in order.
pub(crate) struct Records<B, F> {
    pub tie_break: B,
    pub then: F,
}

impl<T: Data, K: Ord, V: Send + 'static, B, F> Aggregate<T> for Records<B, F>
where
    B: Fn(&T) -> K + Send + Sync + 'static,
    F: Fn(Vec<T>) -> V + Send + Sync + 'static,
{
    type Acc = Vec<(Timestamp, T)>;
    type Out = V;

    const GROWS: bool = true;

    fn describe(&self) -> String {
        "records".into()
    }

    fn create(&self) -> Self::Acc {
        Vec::new()
    }

    #[inline]
    fn add(&self, records: &mut Self::Acc, item: &T, ts: Timestamp) {
        records.push((ts, item.clone()));
    }

    fn merge(&self, records: &mut Self::Acc, other: &Self::Acc) {
        records.extend_from_slice(other);
    }

    fn finish(&self, records: &Self::Acc) -> Result<V, BoxError> {
        let mut ordered: Vec<_> = records.iter().collect();
        ordered.sort_by(|a, b| {
            a.0.cmp(&b.0).then_with(|| (self.tie_break)(&a.1).cmp(&(self.tie_break)(&b.1)))
        });
        Ok((self.then)(ordered.into_iter().map(|(_, record)| record.clone()).collect()))
    }
}
