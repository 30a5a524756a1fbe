//! The contents of one checkpoint.

use highwater_state::plumbing::Manifest;

use crate::observe::Totals;

/// The kinds of the parts with an exactly-once sink's transactions: process 0's, and the others'.
pub(crate) const SINK: &str = "sink";
pub(crate) const OTHER_SINKS: &str = "other sinks";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Checkpoint {
    /// Counts from 1, and is never used twice in one directory.
    pub number: u64,
    pub totals: Totals,
    pub parts: Vec<Part>,
}

impl Checkpoint {
    pub fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.parts.iter().flat_map(|part| &part.manifests)
    }

    /// Adds the chunks of one or more instances.
    pub fn add(&mut self, mut new: Part) {
        match self.parts.iter_mut().find(|part| (&part.id, &part.kind) == (&new.id, &new.kind)) {
            Some(part) => {
                part.chunks.append(&mut new.chunks);
                part.manifests.append(&mut new.manifests);
            }
            None => self.parts.push(new),
        }
    }
}

/// One kind of state of one operator.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Part {
    pub id: String,
    pub kind: String,
    /// The settings that the state depends on, in words. A restore needs the same.
    pub descriptor: String,
    /// One for each instance. Each is a run of encoded entries.
    pub chunks: Vec<Vec<u8>>,
    /// One for each instance that also has state in segments.
    pub manifests: Vec<Manifest>,
}
