//! A locked directory of checkpoints.

use highwater_time::BoxError;

use super::Checkpoints;
use crate::saved::Snapshot;

pub(crate) struct Store {
    /// The number for the next checkpoint: higher than any in the directory, damaged or not.
    pub next_number: u64,
    /// The damaged checkpoints that were passed over, with the user's consent.
    pub skipped: Vec<u64>,
}

impl Store {
    /// Takes the lock, which lasts until the store is dropped, and reads the latest checkpoint.
    pub fn open(config: &Checkpoints) -> Result<(Self, Option<Snapshot>), BoxError> {
        Err(format!("cannot open {:?}", config.directory).into())
    }

    /// Returns once the checkpoint is durable.
    pub fn write(&mut self, snapshot: &Snapshot) -> Result<(), BoxError> {
        Err(format!("cannot write checkpoint {}", snapshot.number).into())
    }
}
