//! The first value, the last value and all records, by event time.

use std::cmp::Ordering;

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::extreme::beats;

pub(super) struct Edge<F, const LAST: bool>(pub F);

impl<F, const LAST: bool> Edge<F, LAST> {
    /// Makes the value only if its time gives it a chance.
    #[inline]
    fn offer<V: PartialOrd>(
        best: &mut Option<(Timestamp, V)>,
        ts: Timestamp,
        value: impl FnOnce() -> V,
    ) {
        let Some(best) = best else { return *best = Some((ts, value())) };
        match if LAST { ts.cmp(&best.0) } else { best.0.cmp(&ts) } {
            Ordering::Less => {}
            Ordering::Greater => *best = (ts, value()),
            Ordering::Equal => {
                let value = value();
                if beats::<V, LAST>(&value, &best.1) {
                    best.1 = value;
                }
            }
        }
    }
}

impl<T, V, F, const LAST: bool> Aggregate<T> for Edge<F, LAST>
where
    V: Data + PartialOrd,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Option<(Timestamp, V)>;
    type Out = V;

    fn shape(&self) -> String {
        if LAST { "last" } else { "first" }.into()
    }

    fn create(&self) -> Self::Acc {
        None
    }

    #[inline]
    fn add(&self, best: &mut Self::Acc, item: &T, ts: Timestamp) {
        Self::offer(best, ts, || (self.0)(item));
    }

    fn merge(&self, best: &mut Self::Acc, other: &Self::Acc) {
        if let Some((ts, value)) = other {
            Self::offer(best, *ts, || value.clone());
        }
    }

    fn finish(&self, best: &Self::Acc) -> Result<V, BoxError> {
        best.as_ref().map(|(_, value)| value.clone()).ok_or_else(|| super::NO_RECORDS.into())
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

    fn shape(&self) -> String {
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
