//! All the records that share the greatest or the least rank.

use highwater_core::Data;
use highwater_state::plumbing::Slot;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::extreme::{beats, is_nan};

pub(super) struct Ties<R, F, const GREATEST: bool> {
    pub rank: R,
    pub value: F,
}

type Best<K, V> = (Slot<K>, Vec<(Timestamp, V)>);

/// Whether records of this rank belong in `best`, which loses those that they beat.
#[inline]
fn admits<K: PartialOrd + Clone, V, const GREATEST: bool>(best: &mut Best<K, V>, rank: &K) -> bool {
    if !is_nan(rank) && best.0.get().is_none_or(|held| beats::<K, GREATEST>(rank, held)) {
        best.0 = Slot::Full(rank.clone());
        best.1.clear();
    }
    best.0.get() == Some(rank)
}

impl<T, K: Data + PartialOrd, V: Data, R, F, const GREATEST: bool> Aggregate<T>
    for Ties<R, F, GREATEST>
where
    R: Fn(&T) -> K + Send + Sync + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    type Acc = Best<K, V>;
    type Out = Vec<V>;

    fn describe(&self) -> String {
        if GREATEST { "max with ties" } else { "min with ties" }.into()
    }

    fn create(&self) -> Self::Acc {
        Default::default()
    }

    #[inline]
    fn add(&self, best: &mut Self::Acc, record: &T, ts: Timestamp) {
        if admits::<K, V, GREATEST>(best, &(self.rank)(record)) {
            best.1.push((ts, (self.value)(record)));
        }
    }

    fn merge(&self, best: &mut Self::Acc, other: &Self::Acc) {
        if other.0.get().is_some_and(|rank| admits::<K, V, GREATEST>(best, rank)) {
            best.1.extend_from_slice(&other.1);
        }
    }

    fn finish(&self, (_, values): &Self::Acc) -> Result<Vec<V>, BoxError> {
        let mut values: Vec<_> = values.iter().collect();
        values.sort_by_key(|(ts, _)| ts);
        Ok(values.into_iter().map(|(_, value)| value.clone()).collect())
    }
}
