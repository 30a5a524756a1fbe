//! Which of a task's partitions to read next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::{Wake, Waker};
use std::time::Duration;

use highwater_time::MinTree;

use crate::sync::{AtomicBool, Receiver, Sender, unbounded};

/// The partitions that may have something to read, in turn.
pub(crate) struct ReadyQueue {
    queue: VecDeque<usize>,
    queued: Vec<bool>,
    /// The slots of partitions that have ended.
    free: Vec<usize>,
    retries: MinTree<(Duration, usize)>,
    /// Holds each partition once at most.
    woken: (Sender<Arc<PartitionWaker>>, Receiver<Arc<PartitionWaker>>),
    worker: Waker,
}

struct PartitionWaker {
    slot: usize,
    announced: AtomicBool,
    woken: Sender<Arc<PartitionWaker>>,
    worker: Waker,
}

impl Wake for PartitionWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.announced.swap(true, Ordering::AcqRel) && self.woken.send(Arc::clone(self)).is_ok()
        {
            self.worker.wake_by_ref();
        }
    }
}

impl ReadyQueue {
    pub fn new(worker: Waker) -> Self {
        let (queue, retries) = (VecDeque::new(), MinTree::default());
        Self { queue, queued: Vec::new(), free: Vec::new(), retries, woken: unbounded(), worker }
    }

    /// Adds a partition, ready, and returns its slot and the waker for its reader.
    pub fn add(&mut self) -> (usize, Waker) {
        let slot = self.free.pop().unwrap_or_else(|| {
            self.queued.push(false);
            self.queued.len() - 1
        });
        self.push(slot);
        let (woken, worker) = (self.woken.0.clone(), self.worker.clone());
        let waker = PartitionWaker { slot, announced: AtomicBool::new(false), woken, worker };
        (slot, Arc::new(waker).into())
    }

    /// Lets another partition have the slot.
    pub fn remove(&mut self, slot: usize) {
        self.free.push(slot);
    }

    pub fn len(&self) -> usize {
        self.queue.len()
    }

    pub fn contains(&self, slot: usize) -> bool {
        self.queued[slot]
    }

    pub fn push(&mut self, slot: usize) {
        if !std::mem::replace(&mut self.queued[slot], true) {
            self.retries.set(slot, None);
            self.queue.push_back(slot);
        }
    }

    pub fn push_at(&mut self, slot: usize, at: Duration) {
        self.retries.set(slot, Some((at, slot)));
    }

    pub fn pop(&mut self) -> Option<usize> {
        let slot = self.queue.pop_front()?;
        self.queued[slot] = false;
        Some(slot)
    }

    pub fn upcoming(&self) -> impl Iterator<Item = usize> {
        self.queue.iter().copied()
    }

    pub fn next_retry(&self) -> Option<Duration> {
        self.retries.min().map(|(at, _)| at)
    }

    /// Queues the partitions that were woken, and those whose retry is due.
    pub fn refresh(&mut self, elapsed: Duration) {
        for _ in 0..self.woken.1.len() {
            let Ok(waker) = self.woken.1.try_recv() else { break };
            // A swap, so that the read sees all that came before a wake-up that found this set.
            waker.announced.swap(false, Ordering::AcqRel);
            self.push(waker.slot);
        }
        while let Some((_, slot)) = self.retries.min().filter(|&(at, _)| at <= elapsed) {
            self.push(slot);
        }
    }
}
