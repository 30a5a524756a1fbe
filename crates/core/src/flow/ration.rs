//! How many records to hand the user's code at once.

use std::time::Duration;

use super::Build;

const QUICK: Duration = Duration::from_millis(2);
const SLOW: Duration = Duration::from_millis(10);

/// Slow code gets few records at a time, so that its results do not wait for the rest of a batch
/// and its worker soon notices a stop.
pub(crate) struct Ration {
    current: usize,
    most: usize,
}

impl Ration {
    pub fn new(build: &Build<'_>) -> Self {
        let most = build.settings.batch_size;
        Self { current: if build.clock.is_virtual() { most } else { 1 }, most }
    }

    pub fn get(&self) -> usize {
        self.current
    }

    pub fn is_full(&self) -> bool {
        self.current == self.most
    }

    /// Takes the time that some records took, and returns whether that was long.
    pub fn adapt(&mut self, records: usize, took: Duration) -> bool {
        if took > SLOW {
            self.current = self.current.min(records.max(1)).div_ceil(4);
        } else if took < QUICK {
            self.current = self.current.max(2 * records).min(self.most);
        }
        took >= QUICK
    }
}
