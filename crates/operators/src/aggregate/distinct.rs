//! The exact number of different values.

use std::collections::HashSet;

use highwater_core::Key;
use highwater_time::{BoxError, Timestamp};

use super::Aggregate;

pub(super) struct Distinct<F>(pub F);

impl<T, V: Key, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Distinct<F> {
    type Acc = HashSet<V>;
    type Out = u64;

    const GROWS: bool = true;

    fn shape(&self) -> String {
        "count_distinct".into()
    }

    fn create(&self) -> HashSet<V> {
        HashSet::new()
    }

    #[inline]
    fn add(&self, seen: &mut HashSet<V>, item: &T, _: Timestamp) {
        seen.insert((self.0)(item));
    }

    fn merge(&self, seen: &mut HashSet<V>, other: &HashSet<V>) {
        for value in other {
            if !seen.contains(value) {
                seen.insert(value.clone());
            }
        }
    }

    fn finish(&self, seen: &HashSet<V>) -> Result<u64, BoxError> {
        Ok(seen.len() as u64)
    }
}
