//! Which receiver gets a record.

use std::hash::{BuildHasher, Hash};

use crate::flow::Batch;
use crate::settings::Settings;

pub trait Router<T>: Send + 'static {
    /// Moves every record of `batch` to the buffer of its receiver.
    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<T>]);
}

/// Sends everything to the receiver with this number, or to the only one.
pub struct SameWorker(pub usize);

impl<T> Router<T> for SameWorker {
    fn route(&mut self, batch: &mut Batch<T>, buffers: &mut [Batch<T>]) {
        let buffer = &mut buffers[self.0 % buffers.len()];
        if buffer.is_empty() { std::mem::swap(buffer, batch) } else { buffer.append(batch) }
    }
}

/// Hashes keys, differently in every job. No stored state may depend on its values.
#[derive(Clone, Debug)]
pub struct KeyHasher(foldhash::fast::FixedState);

impl KeyHasher {
    pub fn new(settings: &Settings) -> Self {
        Self(foldhash::fast::FixedState::with_seed(settings.seed))
    }

    #[inline]
    pub fn hash<K: Hash + ?Sized>(&self, key: &K) -> u64 {
        self.0.hash_one(key)
    }
}

/// The worker that owns a key.
#[inline]
pub fn owner_of(hash: u64, workers: usize) -> usize {
    // A hash table looks at the lowest bits and the top seven. Those must stay evenly spread among
    // one worker's keys, so the choice rests on the bits between.
    ((u64::from((hash >> 24) as u32) * workers as u64) >> 32) as usize
}
