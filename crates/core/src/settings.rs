//! The settings of a job, and their limits.

use std::hash::{BuildHasher, RandomState};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use highwater_state::plumbing::{Files, KeyHasher};
use highwater_time::TimeCharacteristic;

use crate::checkpoint::Checkpoints;
use crate::network::Network;
use crate::shortcuts::Shortcuts;

/// Every worker has a channel to every other, so memory grows with the square of this.
const MAX_WORKERS: usize = 256;
const MAX_BATCH_SIZE: usize = 1 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub workers: usize,
    pub batch_size: usize,
    /// Messages that one sender may have in flight to one receiver.
    pub(crate) channel_capacity: usize,
    /// Zero turns ticks off.
    pub watermark_interval: Duration,
    pub stall_after: Duration,
    pub time: TimeCharacteristic,
    pub checkpoints: Option<Checkpoints>,
    /// For state, in bytes.
    pub memory: Option<u64>,
    pub spill_directory: Option<PathBuf>,
    /// Stands in for that directory in a test job.
    pub test_files: Option<Arc<dyn Files>>,
    pub network: Option<Arc<dyn Network>>,
    /// Seeds every hash of a key.
    pub(crate) seed: u64,
    pub shortcuts: Shortcuts,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            workers: std::thread::available_parallelism().map_or(1, NonZero::get).min(MAX_WORKERS),
            batch_size: 2048,
            channel_capacity: 16,
            watermark_interval: Duration::from_millis(200),
            stall_after: Duration::from_secs(5),
            time: TimeCharacteristic::Event,
            checkpoints: None,
            memory: None,
            spill_directory: None,
            test_files: None,
            network: None,
            seed: RandomState::new().hash_one(()),
            shortcuts: Shortcuts::default(),
        }
    }
}

impl Settings {
    pub fn process(&self) -> usize {
        self.network.as_ref().map_or(0, |network| network.process())
    }

    pub fn processes(&self) -> usize {
        self.network.as_ref().map_or(1, |network| network.processes())
    }

    pub fn hasher(&self) -> KeyHasher {
        KeyHasher::new(self.seed)
    }

    pub fn discarded_fields(&self) -> &[String] {
        self.checkpoints.as_ref().map_or(&[], |config| &config.discarded_fields)
    }

    pub(crate) fn check(&self) -> Result<(), String> {
        if self.time != TimeCharacteristic::Event && self.watermark_interval.is_zero() {
            return Err(
                "the watermark interval is zero, so the wall clock would close no window; \
                        set a longer one, or use event time"
                    .into(),
            );
        }
        let limits = [
            ("workers", self.workers, MAX_WORKERS),
            ("batch_size", self.batch_size, MAX_BATCH_SIZE),
        ];
        match limits.into_iter().find(|&(_, value, most)| !(1..=most).contains(&value)) {
            Some((name, value, most)) => Err(format!("{name} is {value}; choose from 1 to {most}")),
            None => Ok(()),
        }
    }
}
