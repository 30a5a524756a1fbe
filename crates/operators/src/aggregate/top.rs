//! The greatest few values.

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::extreme::is_nan;

pub(super) struct Top<F> {
    pub k: usize,
    pub value: F,
}

pub(super) struct TopBy<R, F> {
    pub k: usize,
    pub rank: R,
    pub value: F,
}

/// Where an item of this rank goes among the `k` greatest, if it is one of them.
///
/// Items are inserted rather than sorted, since sorting may panic on an order that is only partial.
#[inline]
fn make_room<I, R: PartialOrd>(
    top: &mut Vec<I>,
    k: usize,
    rank: &R,
    rank_of: impl Fn(&I) -> &R,
) -> Option<usize> {
    if !(top.len() < k || top.last().is_some_and(|least| rank > rank_of(least))) || is_nan(rank) {
        return None;
    }
    top.truncate(k - 1);
    Some(top.partition_point(|held| rank_of(held) >= rank))
}

fn merge<I: Clone, R: PartialOrd>(
    top: &mut Vec<I>,
    k: usize,
    other: &[I],
    rank_of: impl Fn(&I) -> &R,
) {
    for item in other {
        let Some(place) = make_room(top, k, rank_of(item), &rank_of) else { break };
        top.insert(place, item.clone());
    }
}

impl<T, V: Data + PartialOrd, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Top<F> {
    /// Greatest first.
    type Acc = Vec<V>;
    type Out = Vec<V>;

    fn describe(&self) -> String {
        format!("top {}", self.k)
    }

    fn create(&self) -> Vec<V> {
        Vec::new()
    }

    #[inline]
    fn add(&self, top: &mut Vec<V>, item: &T, _: Timestamp) {
        let value = (self.value)(item);
        if let Some(place) = make_room(top, self.k, &value, |held| held) {
            top.insert(place, value);
        }
    }

    fn merge(&self, top: &mut Vec<V>, other: &Vec<V>) {
        merge(top, self.k, other, |held| held);
    }

    fn finish(&self, top: &Vec<V>) -> Result<Vec<V>, BoxError> {
        Ok(top.clone())
    }
}

impl<T, K: Data + PartialOrd, V: Data, R, F> Aggregate<T> for TopBy<R, F>
where
    R: Fn(&T) -> K + Send + Sync + 'static,
    F: Fn(&T) -> V + Send + Sync + 'static,
{
    /// Greatest first.
    type Acc = Vec<(K, V)>;
    type Out = Vec<V>;

    fn describe(&self) -> String {
        format!("top {} by a rank", self.k)
    }

    fn create(&self) -> Self::Acc {
        Vec::new()
    }

    #[inline]
    fn add(&self, top: &mut Self::Acc, item: &T, _: Timestamp) {
        let rank = (self.rank)(item);
        if let Some(place) = make_room(top, self.k, &rank, |held| &held.0) {
            top.insert(place, (rank, (self.value)(item)));
        }
    }

    fn merge(&self, top: &mut Self::Acc, other: &Self::Acc) {
        merge(top, self.k, other, |held| &held.0);
    }

    fn finish(&self, top: &Self::Acc) -> Result<Vec<V>, BoxError> {
        Ok(top.iter().map(|(_, value)| value.clone()).collect())
    }
}
