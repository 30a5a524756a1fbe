//! Has a file's blocks read, cut and decoded on any thread, and hands them back in order.
//!
//! Where a block's first record starts is a guess. It is checked against the end of the block before,
//! and no record is decoded until then. So the user's code sees only real records.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Helpers, SharedWork};
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::block::{Block, Plain};
use super::frames::FilePosition;

/// Blocks of very long records stop being read ahead at this size in all, and are not reused.
const MOST_BYTES: usize = 16 << 20;
const MOST_BLOCKS: usize = 64;

pub(super) struct Blocks<T> {
    queue: Mutex<Queue<T>>,
    has_changed: Condvar,
    pub plain: Option<Plain>,
    pub block_bytes: usize,
    helpers: Arc<Helpers>,
}

enum Stage {
    Cut,
    Checked,
    Decoded,
}

struct Queue<T> {
    /// A slot is empty while a thread has its block.
    slots: VecDeque<Option<(Stage, Block<T>)>>,
    /// The number of the first slot.
    first: usize,
    /// So many slots at the front have been checked, and they end here.
    checked: usize,
    checked_until: FilePosition,
    next_begin: u64,
    spares: Vec<Block<T>>,
    template: Block<T>,
}

#[expect(clippy::large_enum_variant, reason = "it is taken apart at once")]
pub(super) enum Next<T> {
    Block(Block<T>),
    Later,
    /// What follows must be read in order: the file's end, or a record that is too long for a block.
    Over,
}

impl<T> Queue<T> {
    fn spare(&mut self) -> Block<T> {
        self.spares.pop().unwrap_or_else(|| self.template.fork())
    }

    fn check(&mut self) {
        while let Some(Some((stage @ Stage::Cut, block))) = self.slots.get_mut(self.checked)
            && block.start == (FilePosition { lines: 0, ..self.checked_until })
        {
            (*stage, block.lines_before) = (Stage::Checked, self.checked_until.lines);
            block.end.lines += block.lines_before;
            (self.checked, self.checked_until) = (self.checked + 1, block.end);
        }
    }

    /// Whether the first unchecked block has the place where it must start, if it has been read.
    fn can_cut_again(&self) -> Option<bool> {
        self.slots.get(self.checked)?.as_ref().map(|(_, block)| block.holds(self.checked_until))
    }
}

impl<T: Send> Blocks<T> {
    pub fn new(
        template: Block<T>,
        start: FilePosition,
        plain: Option<Plain>,
        block_bytes: usize,
        helpers: Arc<Helpers>,
    ) -> Self {
        let (slots, first, checked, spares) = Default::default();
        let queue = Queue {
            slots,
            first,
            checked,
            checked_until: start,
            next_begin: start.offset,
            spares,
            template,
        };
        Self { queue: Mutex::new(queue), has_changed: Condvar::new(), plain, block_bytes, helpers }
    }

    fn has_room(&self, queue: &Queue<T>) -> bool {
        queue.slots.len() < (4 * self.helpers.count()).min(MOST_BLOCKS)
    }

    fn unread<'a>(&'a self, queue: &Queue<T>) -> Option<&'a Plain> {
        self.plain
            .as_ref()
            .filter(|plain| queue.next_begin < plain.length && queue.can_cut_again() != Some(false))
    }

    /// A block for the reader to fill and [`add`](Self::add), unless enough are waiting.
    pub fn empty_block(&self) -> Option<Block<T>> {
        let mut queue = self.queue.lock();
        let bytes: usize = queue.slots.iter().flatten().map(|(_, block)| block.bytes().len()).sum();
        (self.has_room(&queue) && bytes < MOST_BYTES).then(|| queue.spare())
    }

    pub fn add(&self, block: Block<T>) {
        let mut queue = self.queue.lock();
        queue.slots.push_back(Some((Stage::Checked, block)));
        queue.checked += 1;
        self.helpers.wake_one();
    }

    pub fn give_back(&self, block: Block<T>) {
        if block.bytes().len() <= 4 * MOST_BYTES / MOST_BLOCKS {
            self.queue.lock().spares.push(block);
        }
    }

    /// The next block, if it has been decoded. Otherwise the reader does a piece of the work itself, or
    /// waits a moment for the thread that has it.
    pub fn next(&self) -> Next<T> {
        let is_decoded = |slot: &mut Option<_>| matches!(slot, Some((Stage::Decoded, _)));
        let mut queue = self.queue.lock();
        if !queue.slots.front_mut().is_some_and(is_decoded) {
            let is_over = queue.slots.is_empty() && self.unread(&queue).is_none();
            if is_over || queue.checked == 0 && queue.can_cut_again() == Some(false) {
                return Next::Over;
            } else if !self.work(&mut queue) {
                self.has_changed.wait_for(&mut queue, Duration::from_millis(1));
            }
        }
        let Some((_, block)) = queue.slots.pop_front_if(is_decoded).flatten() else {
            return Next::Later;
        };
        (queue.first, queue.checked) = (queue.first + 1, queue.checked - 1);
        self.helpers.wake_one();
        Next::Block(block)
    }

    fn work(&self, queue: &mut MutexGuard<'_, Queue<T>>) -> bool {
        let is_checked = |slot: &Option<_>| matches!(slot, Some((Stage::Checked, _)));
        let (until, first) = (queue.checked_until, queue.first);
        let number = if queue.can_cut_again() == Some(true) {
            let number = first + queue.checked;
            self.change(queue, number, Stage::Cut, |block| block.cut_from(until));
            number
        } else if let Some(index) = queue.slots.iter().position(is_checked) {
            first + index
        } else if let Some(plain) = self.unread(queue).filter(|_| self.has_room(queue)) {
            let (number, begin, block) =
                (first + queue.slots.len(), queue.next_begin, queue.spare());
            queue.next_begin += self.block_bytes as u64;
            queue.slots.push_back(Some((Stage::Cut, block)));
            if self.has_room(queue) {
                self.helpers.wake_one();
            }
            let read =
                |block: &mut Block<T>| block.read(plain, begin, self.block_bytes, until.framer);
            self.change(queue, number, Stage::Cut, read);
            number
        } else {
            return false;
        };
        // At once, while its bytes are in this core's cache.
        if is_checked(&queue.slots[number - queue.first]) {
            self.change(queue, number, Stage::Decoded, Block::decode);
        }
        true
    }

    /// Works on a block with the queue unlocked.
    fn change(
        &self,
        queue: &mut MutexGuard<'_, Queue<T>>,
        number: usize,
        stage: Stage,
        work: impl FnOnce(&mut Block<T>),
    ) {
        let index = number - queue.first;
        let Some((_, mut block)) = queue.slots[index].take() else { return };
        MutexGuard::unlocked(queue, || work(&mut block));
        let index = number - queue.first;
        queue.slots[index] = Some((stage, block));
        queue.check();
        self.has_changed.notify_one();
    }
}

impl<T: Send> SharedWork for Blocks<T> {
    fn help(&self) -> bool {
        self.work(&mut self.queue.lock())
    }
}
