//! The accumulators of tumbling windows on disk. They are written without a read, and merged when
//! their window fires.

use std::marker::PhantomData;
use std::sync::Arc;

use highwater_state::Key;
use highwater_state::plumbing::{AnyItems, DiskQueue, Items, KeyHasher, StateWriter, take};
use highwater_time::BoxError;

use crate::Aggregate;

pub(super) type Spilled<K, V> = DiskQueue<AnyItems<(K, V), ()>>;

pub(super) struct Accumulators<K, T, A> {
    pub aggregate: Arc<A>,
    pub hasher: KeyHasher,
    pub types: PhantomData<fn(K, T)>,
}

impl<K: Key, T: 'static, A: Aggregate<T>> Items for Accumulators<K, T, A> {
    type Item = (K, A::Acc);
    type Rank = ();

    fn combines(&self) -> bool {
        true
    }

    fn order(&self, (key, _): &Self::Item) -> u64 {
        self.hasher.order(key)
    }

    fn rank(&self, _: &Self::Item) {}

    fn encode(&self, entry: &Self::Item, to: &mut StateWriter) -> Result<(), BoxError> {
        to.put::<Self::Item>(entry)
    }

    fn decode(
        &self,
        mut bytes: &[u8],
        discarded_fields: &[String],
    ) -> Result<Self::Item, BoxError> {
        take(&mut bytes, discarded_fields)
    }

    fn combine(&self, (key, acc): &mut Self::Item, later: Self::Item) -> Option<Self::Item> {
        if *key != later.0 {
            return Some(later);
        }
        self.aggregate.merge(acc, &later.1);
        None
    }
}
