//! The few greatest values of a sequence.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Greatest<V: Ord>(BinaryHeap<Reverse<V>>);

impl<V: Ord + Copy> Greatest<V> {
    /// Adds `value`, and returns the `rank`th greatest so far, counted from 1, if there are that
    /// many. Only `rank` values are kept.
    #[inline]
    pub fn add(&mut self, value: V, rank: usize) -> Option<V> {
        if self.0.len() < rank {
            self.0.push(Reverse(value));
        } else if let Some(mut least) = self.0.peek_mut()
            && value > least.0
        {
            least.0 = value;
        }
        // The state may have been saved under a higher rank.
        while self.0.len() > rank {
            self.0.pop();
        }
        self.0.peek().filter(|_| self.0.len() == rank).map(|least| least.0)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl<V: Ord> Default for Greatest<V> {
    fn default() -> Self {
        Self(BinaryHeap::new())
    }
}
