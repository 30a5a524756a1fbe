//! Records that wait for the watermark, within the budget and through checkpoints.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use highwater_time::{BoxError, Timestamp, Watermark};
use serde::Serialize;

use crate::deep_size::heap_size;
use crate::disk::{DiskQueue, Items, Listing, SavedRuns, Space, Storage};
use crate::queue_account::QueueAccount;
use crate::time_buffer::TimeBuffer;
use crate::time_order::{permute, sorted_places};

pub struct Waiting<I: Items> {
    buffer: TimeBuffer<I>,
    pub account: QueueAccount,
    storage: Storage,
}

impl<I: Items<Item: Serialize>> Waiting<I> {
    const SIZE: usize = size_of::<(Timestamp, I::Item)>();

    pub fn new(items: I, storage: &Storage) -> Self {
        let buffer = TimeBuffer::new(Space::Queue, &Arc::new(items), storage);
        Self { buffer, account: QueueAccount::new(storage), storage: storage.clone() }
    }

    /// Sees the records that are about to be pushed.
    pub fn expect(&mut self, records: &[(Timestamp, I::Item)]) {
        self.account.sizer.count(records.len());
        if self.account.is_due(Self::SIZE) {
            let size_of = |at: u32| Some(heap_size(&records[at as usize].1));
            self.account.sizer.sample_alike(records.len(), size_of);
        }
    }

    /// Takes the records that the watermark has not passed, and leaves the rest.
    pub fn hold_on_time(&mut self, records: &mut Vec<(Timestamp, I::Item)>, watermark: Watermark) {
        self.expect(records);
        let mut late = Vec::new();
        for (ts, record) in records.drain(..) {
            if watermark.has_passed(ts) { late.push((ts, record)) } else { self.push(ts, record) }
        }
        records.append(&mut late);
    }

    /// Moves the records to disk if they take too much memory.
    pub fn fit(&mut self) -> Result<(), BoxError> {
        self.buffer.disk.tend()?;
        // The sorted copy also has each record's place and rank.
        let bytes = self.buffer.in_memory() * (Self::SIZE + 32 + self.account.sizer.mean());
        if self.account.must_spill(bytes, self.buffer.disk.is_writing()) {
            self.spill()
        } else {
            Ok(())
        }
    }

    fn spill(&mut self) -> Result<(), BoxError> {
        self.account.note_spill();
        self.buffer.spill()
    }

    /// Lists the records on disk. Those that it leaves in memory are few enough to be saved whole.
    pub fn list(&mut self, listing: &mut Listing) -> Result<(), BoxError> {
        self.fit()?;
        if self.storage.is_large(self.account.bytes) {
            self.spill()?;
        }
        self.buffer.disk.list_in(listing);
        Ok(())
    }

    pub fn agrees_with(&self, saved: &SavedRuns<'_>) -> Result<bool, BoxError> {
        self.buffer.disk.agrees_with(saved)
    }

    /// Takes back the records on disk, and then those that were [numbered](TimeBuffer::numbered).
    pub fn restore(
        &mut self,
        (saved, is_usable): (&SavedRuns<'_>, bool),
        mut numbered: Vec<(Timestamp, u64, I::Item)>,
    ) -> Result<(), BoxError> {
        if is_usable {
            self.buffer.disk.reopen(saved)?;
        } else {
            let items = Arc::clone(self.buffer.disk.items());
            DiskQueue::read_all(saved, &*items, |ts, record| self.put_back((ts, record)))?;
        }
        let keys = Vec::from_iter(numbered.iter().map(|&(ts, number, _)| (ts, number)));
        permute(&mut numbered, sorted_places(&keys));
        numbered.into_iter().try_for_each(|(ts, _, record)| self.put_back((ts, record)))
    }

    fn put_back(&mut self, record: (Timestamp, I::Item)) -> Result<(), BoxError> {
        self.expect(std::slice::from_ref(&record));
        self.buffer.push(record.0, record.1);
        self.fit()
    }

    pub fn disk_bytes(&self) -> u64 {
        self.buffer.disk.disk_bytes()
    }
}

impl<I: Items> Deref for Waiting<I> {
    type Target = TimeBuffer<I>;

    fn deref(&self) -> &TimeBuffer<I> {
        &self.buffer
    }
}

impl<I: Items> DerefMut for Waiting<I> {
    fn deref_mut(&mut self) -> &mut TimeBuffer<I> {
        &mut self.buffer
    }
}
