//! The exact number of different values.

use std::collections::HashMap;

use highwater_state::Key;
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Aggregate;

pub(super) struct Distinct<F>(pub F);

/// Each value with a count, so that it can be removed. Only the values are stored.
#[derive(Clone)]
pub(super) struct Seen<V>(HashMap<V, u64, foldhash::fast::RandomState>);

impl<T, V: Key, F: Fn(&T) -> V + Send + Sync + 'static> Aggregate<T> for Distinct<F> {
    type Acc = Seen<V>;
    type Out = u64;

    const GROWS: bool = true;
    const REMOVES: bool = true;

    fn describe(&self) -> String {
        "count_distinct".into()
    }

    fn create(&self) -> Seen<V> {
        Seen(HashMap::default())
    }

    #[inline]
    fn add(&self, seen: &mut Seen<V>, item: &T, _: Timestamp) {
        *seen.0.entry((self.0)(item)).or_default() += 1;
    }

    fn merge(&self, seen: &mut Seen<V>, other: &Seen<V>) {
        for (value, &more) in &other.0 {
            match seen.0.get_mut(value) {
                Some(count) => *count += more,
                None => _ = seen.0.insert(value.clone(), more),
            }
        }
    }

    fn remove<'a>(
        &self,
        seen: &mut Seen<V>,
        oldest: &Seen<V>,
        _: impl Iterator<Item = &'a Seen<V>>,
    ) {
        for (value, &fewer) in &oldest.0 {
            match seen.0.get_mut(value) {
                Some(count) if *count != fewer => *count -= fewer,
                _ => _ = seen.0.remove(value),
            }
        }
    }

    fn finish(&self, seen: &Seen<V>) -> Result<u64, BoxError> {
        Ok(seen.0.len() as u64)
    }
}

impl<V: Serialize> Serialize for Seen<V> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(self.0.keys())
    }
}

impl<'de, V: Key> Deserialize<'de> for Seen<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Ok(Self(Vec::deserialize(from)?.into_iter().map(|value| (value, 1)).collect()))
    }
}
