//! Where the watermarks on a channel come from.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;

/// A maker of watermarks, or an exchange that merges those of its parents.
pub(crate) enum Lineage {
    Root((usize, usize)),
    Merged(Mutex<Vec<Arc<Lineage>>>),
}

impl Lineage {
    pub fn add_parent(&self, parent: &Arc<Self>) {
        if let Self::Merged(parents) = self {
            let mut parents = parents.lock();
            if !parents.iter().any(|known| Arc::ptr_eq(known, parent)) {
                parents.push(Arc::clone(parent));
            }
        }
    }

    /// Complete only once every task has been built.
    pub fn roots(&self) -> BTreeSet<(usize, usize)> {
        match self {
            Self::Root(id) => [*id].into(),
            Self::Merged(parents) => {
                parents.lock().iter().flat_map(|parent| parent.roots()).collect()
            }
        }
    }
}

/// One way from a task into an exchange. Each instance of the task has a channel on it.
#[derive(Clone)]
pub(crate) struct Path {
    pub id: (usize, usize),
    pub lineage: Arc<Lineage>,
}
