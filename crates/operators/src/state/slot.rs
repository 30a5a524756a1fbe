//! A place for one of the user's values.

use serde::{Deserialize, Serialize};

/// Stands in for `Option` in state, since most formats store `Some(None)` as `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub enum Slot<V> {
    #[default]
    Empty,
    Full(V),
}

impl<V> Slot<V> {
    #[inline]
    pub fn get(&self) -> Option<&V> {
        match self {
            Self::Empty => None,
            Self::Full(value) => Some(value),
        }
    }
}
