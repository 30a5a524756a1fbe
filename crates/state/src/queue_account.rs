//! The use of the budget by items that leave memory all at once, for a queue on disk.

use crate::budget::Account;
use crate::disk::Storage;
use crate::sizer::Sizer;

pub struct QueueAccount {
    account: Account,
    pub sizer: Sizer,
    /// What the items in memory take.
    pub bytes: usize,
    /// And those that were last handed to the background.
    spilled: usize,
}

impl QueueAccount {
    pub fn new(storage: &Storage) -> Self {
        Self { account: storage.account(), sizer: Sizer::default(), bytes: 0, spilled: 0 }
    }

    /// Whether it is time to measure items that have this size in themselves.
    #[inline]
    pub fn is_due(&self, size: usize) -> bool {
        self.sizer.is_due(size, self.account.allowance()) || self.is_over()
    }

    #[inline]
    pub fn is_over(&self) -> bool {
        self.account.is_over() && self.bytes > 0
    }

    /// Returns whether items that take so many `bytes` must go to disk.
    pub fn must_spill(&mut self, bytes: usize, is_writing: bool) -> bool {
        // Writing them takes a sorted copy, and meanwhile the next ones gather.
        let writing = if is_writing { 2 * self.spilled } else { 0 };
        self.account.report((3 * bytes).max(bytes + writing));
        self.bytes = bytes;
        bytes > 0 && 3 * bytes > self.account.allowance()
    }

    pub fn note_spill(&mut self) {
        self.spilled = std::mem::take(&mut self.bytes);
        self.account.report(2 * self.spilled);
    }
}
