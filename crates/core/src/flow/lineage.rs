//! Where the watermarks on a channel come from.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;

/// A maker of watermarks, or an exchange that merges those of its parents.
pub(crate) enum Lineage {
    /// Each of its instances makes watermarks of its own.
    Root((usize, usize)),
    /// A source, whose instances follow one merge. In a cluster it has no [`Wakes`], so its instances
    /// go idle only together.
    Source((usize, usize), Option<Arc<Wakes>>),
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

    /// Whether each instance of the task goes idle by itself.
    pub fn idles_by_instance(&self) -> bool {
        matches!(self, Self::Root(_) | Self::Source(_, Some(_)))
    }

    /// Complete only once every task has been built.
    pub fn roots(&self) -> BTreeSet<(usize, usize)> {
        match self {
            Self::Root(id) | Self::Source(id, _) => [*id].into(),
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
    /// Which of its process's instances this channel comes from.
    pub instance: usize,
}

/// How often each instance of a source has stopped being idle.
///
/// The news travels on the instance's own channels, and another instance's watermark can overtake
/// it. A receiver that has read of fewer wakes than are counted here therefore waits for the channel.
pub(crate) struct Wakes {
    total: AtomicU64,
    by_instance: Box<[AtomicU64]>,
}

impl Wakes {
    pub fn new(instances: usize) -> Self {
        Self { total: 0.into(), by_instance: (0..instances).map(|_| 0.into()).collect() }
    }

    pub fn add(&self, instance: usize) {
        self.by_instance[instance].fetch_add(1, Ordering::Release);
        self.total.fetch_add(1, Ordering::Release);
    }

    pub fn total(&self) -> u64 {
        self.total.load(Ordering::Acquire)
    }

    pub fn of(&self, instance: usize) -> u64 {
        self.by_instance[instance].load(Ordering::Acquire)
    }
}
