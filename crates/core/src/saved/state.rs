//! How an operator's instance writes its entries, and picks its own from those of all instances.

use std::hash::Hash;

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::codec;
use crate::hashing::{KeyHasher, owner_of};

/// The first entries are all read back, and after that one in this many.
const SAMPLE: u64 = 64;

#[derive(Default)]
pub struct StateWriter {
    pub(crate) bytes: Vec<u8>,
    entries: u64,
}

impl StateWriter {
    /// Writes an entry that a restore will read as `Stored`. It may be a borrowed form of that.
    #[inline]
    pub fn put<Stored: DeserializeOwned>(
        &mut self,
        entry: &impl Serialize,
    ) -> Result<(), BoxError> {
        let start = self.bytes.len();
        codec::encode(entry, &mut self.bytes)
            .map_err(|cause| unusable::<Stored>("saved", &cause))?;
        self.entries += 1;
        // A type that cannot be read back must fail now, and not at the restore.
        if self.entries <= SAMPLE || self.entries.is_multiple_of(SAMPLE) {
            let read_back = codec::decode::<Stored>(&mut &self.bytes[start..]);
            read_back.map_err(|cause| unusable::<Stored>("read back from a checkpoint", &cause))?;
        }
        Ok(())
    }
}

#[cold]
fn unusable<Stored>(what: &str, cause: &BoxError) -> BoxError {
    let name = std::any::type_name::<Stored>();
    format!(
        "its state cannot be {what}: {cause}; change the type or its serde attributes (in {name})"
    )
    .into()
}

/// The entries that all of an operator's instances wrote.
pub struct StateReader<'a> {
    pub(crate) chunks: &'a [Vec<u8>],
    pub(crate) hasher: KeyHasher,
    pub(crate) instance: usize,
    pub(crate) instances: usize,
}

impl StateReader<'_> {
    /// Every instance's entries. Each instance's are in the order in which it wrote them.
    pub fn entries<Stored: DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<Stored, BoxError>> {
        self.chunks.iter().flat_map(|chunk| {
            let mut rest = chunk.as_slice();
            std::iter::from_fn(move || {
                let entry = (!rest.is_empty()).then(|| take(&mut rest))?;
                Some(entry.inspect_err(|_| rest = &[]))
            })
        })
    }

    /// Whether records with this key now come to this instance.
    pub fn owns<K: Hash + ?Sized>(&self, key: &K) -> bool {
        owner_of(self.hasher.hash(key), self.instances) == self.instance
    }
}

/// Reads the next entry of a checkpoint.
pub(crate) fn take<Stored: DeserializeOwned>(bytes: &mut &[u8]) -> Result<Stored, BoxError> {
    codec::decode(bytes).map_err(|cause| {
        format!(
            "the checkpoint's state no longer fits its type: {cause}; give new fields a serde \
             default, change the type back, or allow `Checkpoints::discard_state` for this id"
        )
        .into()
    })
}
