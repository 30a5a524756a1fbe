//! How many records to hand the user's code at once.

use std::time::Duration;

use super::Build;

const QUICK: Duration = Duration::from_millis(2);
const SLOW: Duration = Duration::from_millis(10);

/// Slow code gets few records at a time, so that its results do not wait for the rest of a batch
/// and its worker soon notices a stop.
pub(crate) struct BatchLimit {
    current: usize,
    most: usize,
}

impl BatchLimit {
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
            // Behind a filter no batch is full, so the limit also grows by the time for a record.
            let affordable = QUICK.as_nanos() * records as u128 / took.as_nanos().max(1);
            let doubled = affordable.min(2 * self.current as u128) as usize;
            self.current = self.current.max(2 * records).max(doubled).min(self.most);
        }
        took >= QUICK
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_batches_raise_the_limit_only_as_far_as_their_speed_allows() {
        for (each, expected) in [(Duration::from_nanos(20), 2048), (Duration::from_micros(20), 100)]
        {
            let mut limit = BatchLimit { current: 1, most: 2048 };
            for _ in 0..20 {
                let records = limit.get().min(10);
                limit.adapt(records, each * records as u32);
            }
            assert_eq!(limit.get(), expected);
        }
    }
}
