//! The greatest few values.

use highwater_core::Data;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;
use super::extreme::is_nan;

pub(super) struct Top<F> {
    pub k: usize,
    pub value: F,
}

impl<F> Top<F> {
    #[inline]
    fn admits<V: PartialOrd>(&self, top: &[V], value: &V) -> bool {
        (top.len() < self.k || top.last().is_some_and(|least| value > least)) && !is_nan(value)
    }

    /// Inserts rather than sorts, since sorting may panic on an order that is only partial.
    fn insert<V: PartialOrd>(&self, top: &mut Vec<V>, value: V) {
        top.truncate(self.k - 1);
        top.insert(top.partition_point(|held| *held >= value), value);
    }
}

impl<T, V: Data + PartialOrd, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Top<F> {
    /// Greatest first.
    type Acc = Vec<V>;
    type Out = Vec<V>;

    fn shape(&self) -> String {
        format!("top {}", self.k)
    }

    fn create(&self) -> Vec<V> {
        Vec::new()
    }

    #[inline]
    fn add(&self, top: &mut Vec<V>, item: &T, _: Timestamp) {
        let value = (self.value)(item);
        if self.admits(top, &value) {
            self.insert(top, value);
        }
    }

    fn merge(&self, top: &mut Vec<V>, other: &Vec<V>) {
        for value in other {
            if !self.admits(top, value) {
                break;
            }
            self.insert(top, value.clone());
        }
    }

    fn finish(&self, top: &Vec<V>) -> Result<Vec<V>, BoxError> {
        Ok(top.clone())
    }
}
