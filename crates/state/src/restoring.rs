//! How an operator's instance picks its own entries from those that all instances have saved.

use std::hash::Hash;

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use crate::codec;
use crate::disk::Manifest;
use crate::hashing::{KeyHasher, owner_of};
use crate::saving::take;

/// The entries that all of an operator's instances wrote.
pub struct StateReader<'a> {
    /// The descriptor under which they were saved.
    pub descriptor: &'a str,
    pub chunks: &'a [Vec<u8>],
    /// Of the instances that had state in segments.
    pub manifests: &'a [Manifest],
    pub discarded_fields: &'a [String],
    pub hasher: KeyHasher,
    pub instance: usize,
    pub instances: usize,
}

impl StateReader<'_> {
    /// Every instance's entries. Each instance's are in the order in which it wrote them.
    pub fn entries<Stored: Serialize + DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<Stored, BoxError>> {
        self.read_each(|rest| take(rest, self.discarded_fields))
    }

    /// The same where some entries are lists and the others are variants of an enum.
    pub fn lists_or_variants<List, Enum>(
        &self,
        wrap: fn(List) -> Enum,
    ) -> impl Iterator<Item = Result<Enum, BoxError>>
    where
        List: Serialize + DeserializeOwned,
        Enum: Serialize + DeserializeOwned,
    {
        self.read_each(move |rest| match codec::starts_with_list(rest) {
            true => take(rest, self.discarded_fields).map(wrap),
            false => take(rest, self.discarded_fields),
        })
    }

    /// Only the entries that are lists.
    pub fn lists<List: Serialize + DeserializeOwned>(
        &self,
    ) -> impl Iterator<Item = Result<List, BoxError>> {
        let entries = self.read_each(move |rest| match codec::starts_with_list(rest) {
            true => take(rest, self.discarded_fields).map(Some),
            false => codec::decode::<IgnoredAny>(rest).map(|_| None),
        });
        entries.filter_map(Result::transpose)
    }

    fn read_each<V>(
        &self,
        read: impl Fn(&mut &[u8]) -> Result<V, BoxError> + Copy,
    ) -> impl Iterator<Item = Result<V, BoxError>> {
        self.chunks.iter().flat_map(move |chunk| {
            let mut rest = chunk.as_slice();
            std::iter::from_fn(move || {
                let entry = (!rest.is_empty()).then(|| read(&mut rest))?;
                Some(entry.inspect_err(|_| rest = &[]))
            })
        })
    }

    /// Whether records with this key now come to this instance.
    pub fn owns<K: Hash + ?Sized>(&self, key: &K) -> bool {
        owner_of(self.hasher.hash(key), self.instances) == self.instance
    }
}
