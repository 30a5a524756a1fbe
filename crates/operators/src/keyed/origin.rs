//! State that comes from neither records nor a checkpoint of the same operator.

use std::hash::Hash;
use std::mem;
use std::sync::Arc;

use highwater_core::plumbing::Build;
use highwater_state::plumbing::{KeyHasher, SavedRuns, StateReader, owner_of};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::KeySelector;
use super::saved::{Add, Restored};

/// How many keys are dealt at a time.
const CHUNK: usize = 1_024;

/// Reads state that was saved in another type.
pub(crate) type ReadOld<T, S, V> = Arc<
    dyn Fn(
            &S,
            &StateReader<'_>,
            &SavedRuns<'_>,
            Add<'_, <S as KeySelector<T>>::Key, V>,
        ) -> Result<Restored<T, S>, BoxError>
        + Send
        + Sync,
>;

type SharedSeeds<K, V> = Arc<Mutex<Seeds<K, V>>>;

pub(crate) struct Origins<T, S: KeySelector<T>, V> {
    pub seeds: Option<SharedSeeds<S::Key, V>>,
    /// Each with the descriptor of the state that it reads.
    pub migrations: Vec<(String, ReadOld<T, S, V>)>,
}

impl<T, S: KeySelector<T>, V> Default for Origins<T, S, V> {
    fn default() -> Self {
        Self { seeds: None, migrations: Vec::new() }
    }
}

impl<T, S: KeySelector<T>, V> Clone for Origins<T, S, V> {
    fn clone(&self) -> Self {
        Self { seeds: self.seeds.clone(), migrations: self.migrations.clone() }
    }
}

/// One iterator of keys and state, from which all of a process's instances draw.
pub(crate) struct Seeds<K, V> {
    rest: Option<Box<dyn Iterator<Item = (K, V)> + Send>>,
    /// By instance of this process.
    dealt: Vec<Vec<(K, V)>>,
}

/// Where an instance stands among those of its process, and of all.
pub(super) struct Seat {
    hasher: KeyHasher,
    local: (usize, usize),
    place: (usize, usize),
}

impl Seat {
    pub fn new(build: &Build<'_>) -> Self {
        let (place, hasher) = (build.place(), build.settings.hasher());
        Self { hasher, local: (build.instance, build.settings.workers.min(place.1)), place }
    }
}

impl<K: Hash, V> Seeds<K, V> {
    pub fn new(all: impl Iterator<Item = (K, V)> + Send + 'static) -> Self {
        Self { rest: Some(Box::new(all)), dealt: Vec::new() }
    }

    /// Some of an instance's keys, and whether those were the last.
    pub(super) fn draw(&mut self, Seat { hasher, local, place }: &Seat) -> (Vec<(K, V)>, bool) {
        self.dealt.resize_with(local.1, Vec::new);
        // An instance that falls behind holds the others up, so that its share does not pile up.
        if self.dealt.iter().all(|share| share.len() < 16 * CHUNK) {
            for _ in 0..CHUNK {
                let Some((key, state)) = self.rest.as_mut().and_then(Iterator::next) else {
                    self.rest = None;
                    break;
                };
                let owner = (owner_of(hasher.hash(&key), place.1) + local.0).checked_sub(place.0);
                let share = owner.and_then(|owner| self.dealt.get_mut(owner));
                share.into_iter().zip([(key, state)]).for_each(|(share, seed)| share.push(seed));
            }
        }
        (mem::take(&mut self.dealt[local.0]), self.rest.is_none())
    }
}
