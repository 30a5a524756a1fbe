//! A place for one of the user's values.

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::deep_size::is_measuring;

/// Stands in for `Option` in state, so that the stored form never depends on the value inside. It is
/// stored as a list of at most one value.
#[derive(Clone, Debug, Default)]
pub enum Slot<V> {
    #[default]
    Empty,
    Full(V),
}

impl<V> Slot<V> {
    pub fn into_option(self) -> Option<V> {
        match self {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }

    #[inline]
    pub fn get_or_insert_with(&mut self, make: impl FnOnce() -> V) -> &mut V {
        if let Self::Empty = self {
            *self = Self::Full(make());
        }
        let Self::Full(value) = self else { unreachable!("it was just filled") };
        value
    }

    #[inline]
    pub fn get(&self) -> Option<&V> {
        match self {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }
}

impl<V: Serialize> Serialize for Slot<V> {
    #[inline]
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        if is_measuring(&to) { self.get().serialize(to) } else { to.collect_seq(self.get()) }
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Slot<V> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut values = SmallVec::<[V; 1]>::deserialize(from)?;
        if values.len() > 1 {
            return Err(serde::de::Error::invalid_length(values.len(), &"at most one value"));
        }
        Ok(values.pop().map_or(Self::Empty, Self::Full))
    }
}
