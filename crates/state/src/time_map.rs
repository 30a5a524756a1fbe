//! A map by time for a few large values, whose tree is compiled once for all their types.

use std::any::Any;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use highwater_time::Timestamp;

type Held = Box<dyn Any + Send>;

const ONE_TYPE: &str = "a map holds values of one type";

pub struct TimeMap<V>(BTreeMap<Timestamp, Held>, PhantomData<V>);

impl<V> Default for TimeMap<V> {
    fn default() -> Self {
        Self(BTreeMap::new(), PhantomData)
    }
}

impl<V: Send + 'static> TimeMap<V> {
    #[inline]
    pub fn first_time(&self) -> Option<Timestamp> {
        self.0.first_key_value().map(|(&time, _)| time)
    }

    /// The first value at `time` or later.
    #[inline]
    pub fn first_from(&mut self, time: Timestamp) -> Option<&mut V> {
        Some(self.0.range_mut(time..).next()?.1.downcast_mut().expect(ONE_TYPE))
    }

    #[expect(clippy::map_entry, reason = "that would be compiled for each closure")]
    pub fn get_or_insert_with(&mut self, time: Timestamp, create: impl FnOnce() -> V) -> &mut V {
        if !self.0.contains_key(&time) {
            self.0.insert(time, Box::new(create()));
        }
        self.first_from(time).expect("it is there by now")
    }

    pub fn pop_first(&mut self) -> Option<V> {
        Some(*self.0.pop_first()?.1.downcast().expect(ONE_TYPE))
    }

    pub fn values(&self) -> impl ExactSizeIterator<Item = &V> {
        self.0.values().map(|held| held.downcast_ref().expect(ONE_TYPE))
    }

    pub fn into_values(mut self) -> impl Iterator<Item = V> {
        std::iter::from_fn(move || self.pop_first())
    }
}
