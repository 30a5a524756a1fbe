//! The least of many changing values.

/// A tournament tree over numbered slots, each empty or holding a value. Updates cost O(log n).
#[derive(Clone, Debug)]
pub struct MinTree<V> {
    /// Node `i` holds the lesser of nodes `2i` and `2i + 1`; the slots are the second half.
    nodes: Vec<Option<V>>,
}

impl<V> Default for MinTree<V> {
    fn default() -> Self {
        Self { nodes: vec![None, None] }
    }
}

impl<V: Copy + Ord> MinTree<V> {
    /// The least value in any slot.
    pub fn min(&self) -> Option<V> {
        self.nodes[1]
    }

    /// Fills or empties a slot.
    pub fn set(&mut self, slot: usize, value: Option<V>) {
        while slot >= self.nodes.len() / 2 {
            self.double();
        }
        let mut node = self.nodes.len() / 2 + slot;
        let mut value = value;
        while self.nodes[node] != value {
            self.nodes[node] = value;
            if node == 1 {
                break;
            }
            node /= 2;
            value = self.lesser_child(node);
        }
    }

    fn lesser_child(&self, node: usize) -> Option<V> {
        match (self.nodes[2 * node], self.nodes[2 * node + 1]) {
            (Some(left), Some(right)) => Some(left.min(right)),
            (left, right) => left.or(right),
        }
    }

    fn double(&mut self) {
        let slots = self.nodes.len() / 2;
        self.nodes.extend_from_within(slots..);
        self.nodes.resize(4 * slots, None);
        for node in (1..2 * slots).rev() {
            self.nodes[node] = self.lesser_child(node);
        }
    }
}
