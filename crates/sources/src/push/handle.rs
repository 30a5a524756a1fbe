//! The host program's end of a push source.

use std::fmt;
use std::sync::Arc;
use std::task::{Poll, Waker};

use highwater_time::Timestamp;
use parking_lot::MutexGuard;

use super::error::{Refusal, SendError};
use super::queue::{Intake, Queue, State};

/// How many records [`PushHandle::send_all`] takes from its iterator at a time.
const CHUNK: usize = 256;

/// Feeds one partition of a [`push`](super::push) source. Clone it for other threads or tasks.
///
/// The partition ends when [`end`](Self::end) is called. After that, or once the job has been
/// drained or has stopped, a send fails and hands its record back. A drain or a stop still
/// processes every record that was accepted.
///
/// A send returns the record's number in the partition, counting from 1 in each run.
///
/// Dropping the last clone also ends the partition, unless the job has checkpoints. It then stops
/// the job, so that a later one can carry on. Dropping any clone during a panic fails the job.
pub struct PushHandle<T>(Arc<Sender<T>>);

struct Sender<T>(Arc<Queue<T>>);

impl<T> Drop for Sender<T> {
    fn drop(&mut self) {
        self.0.close(Refusal::Disconnected);
    }
}

impl<T> Drop for PushHandle<T> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.queue().close(Refusal::Panicked);
        }
    }
}

impl<T> PushHandle<T> {
    pub(crate) fn new(capacity: usize) -> (Self, Intake<T>) {
        let queue = Queue::new(capacity);
        (Self(Arc::new(Sender(Arc::clone(&queue)))), Intake(queue))
    }

    pub(crate) fn queue(&self) -> &Queue<T> {
        &self.0.0
    }

    /// Sends a record, blocking the thread while the partition is full. In async code, use
    /// [`send_async`](Self::send_async).
    pub fn send(&self, record: T) -> Result<u64, SendError<T>> {
        self.offer(self.wait_for_room(), None, record)
    }

    /// Sends a record if there is room now, and otherwise hands it back.
    pub fn try_send(&self, record: T) -> Result<u64, SendError<T>> {
        self.offer(self.queue().state.lock(), None, record)
    }

    /// Like [`send`](Self::send), with your own position of the record, such as an offset in a queue.
    /// Positions must rise. Checkpoints store the last, and a record that the restored checkpoint
    /// covers is passed over, so each counts exactly once however far back you start sending again.
    pub fn send_from(&self, position: u64, record: T) -> Result<u64, SendError<T>> {
        self.offer(self.wait_for_room(), Some(position), record)
    }

    /// Like [`send_from`](Self::send_from), waiting as [`send_async`](Self::send_async) does.
    pub async fn send_from_async(&self, position: u64, record: T) -> Result<u64, SendError<T>> {
        self.offer_async(Some(position), record).await
    }

    /// The position of the last record that the restored checkpoint covers, if any. Send from the next.
    /// It waits until the job has started, so call it after `spawn`.
    pub fn restored_position(&self) -> Result<Option<u64>, SendError<()>> {
        let (queue, mut state) = (self.queue(), self.queue().state.lock());
        queue.has_room.wait_while(&mut state, |state| restored(state).is_none());
        restored(&state).unwrap_or(Ok(None))
    }

    /// Like [`restored_position`](Self::restored_position), without blocking the thread.
    pub async fn restored_position_async(&self) -> Result<Option<u64>, SendError<()>> {
        self.until(restored).await
    }

    fn offer(
        &self,
        mut state: MutexGuard<'_, State<T>>,
        position: Option<u64>,
        record: T,
    ) -> Result<u64, SendError<T>> {
        let last = state.positions.last_sent.filter(|&last| position.is_some_and(|it| it <= last));
        let is_full = self.queue().room(&state) == 0;
        if let Some(refusal) =
            state.closed_by.or(last.map(Refusal::Position)).or(is_full.then_some(Refusal::Full))
        {
            return Err(SendError { unsent: record, refusal });
        }
        let number = state.accept([record]);
        position.into_iter().for_each(|position| state.positions.add(number, position));
        Ok(number)
    }

    async fn offer_async(&self, position: Option<u64>, mut record: T) -> Result<u64, SendError<T>> {
        loop {
            match self.offer(self.queue().state.lock(), position, record) {
                Err(error) if error.is_full() => record = error.into_inner(),
                sent => return sent,
            }
            self.until(|state| (self.queue().room(state) > 0 || state.is_closed()).then_some(()))
                .await;
        }
    }

    async fn until<R>(&self, outcome: impl Fn(&State<T>) -> Option<R>) -> R {
        let mut place = Place { queue: self.queue(), ticket: None };
        std::future::poll_fn(|cx| place.poll(&outcome, cx.waker())).await
    }

    /// Sends records that are at hand, faster than one by one, blocking as [`send`](Self::send)
    /// does. Other senders' records may come between them. Returns the number of the last, or else
    /// an iterator over those that were not sent.
    pub fn send_all<I: IntoIterator<Item = T>>(
        &self,
        records: I,
    ) -> Result<u64, SendError<impl Iterator<Item = T> + use<T, I>>> {
        let (mut records, mut chunk) = (records.into_iter().fuse(), Vec::new());
        // The iterator is the user's code, so it runs outside the lock.
        chunk.extend(records.by_ref().take(CHUNK));
        let mut last = self.queue().state.lock().accept([]);
        while !chunk.is_empty() {
            let mut state = self.wait_for_room();
            if let Some(refusal) = state.closed_by {
                return Err(SendError { unsent: chunk.into_iter().chain(records), refusal });
            }
            let count = self.queue().room(&state).min(chunk.len());
            last = state.accept(chunk.drain(..count));
            drop(state);
            chunk.extend(records.by_ref().take(count));
        }
        Ok(last)
    }

    /// Sends a record, waiting without blocking the thread while the partition is full. It works on
    /// any runtime. If the future is dropped before it is ready, the record has not been sent.
    pub async fn send_async(&self, record: T) -> Result<u64, SendError<T>> {
        self.offer_async(None, record).await
    }

    /// Promises that no later record of this partition is earlier than `time`. A rise ends
    /// idleness. If these are the only watermarks, give the source `WatermarkStrategy::none()`.
    /// Like the methods below, it never waits.
    pub fn advance_watermark(&self, time: Timestamp) {
        self.queue().state.lock().raise_watermark(time);
    }

    /// Lets other inputs move on without this partition, until its next record.
    pub fn mark_idle(&self) {
        self.queue().state.lock().mark_idle(true);
    }

    /// Makes other inputs wait for this partition again.
    pub fn mark_active(&self) {
        self.queue().state.lock().mark_idle(false);
    }

    /// The number of the last record of this run that a durable checkpoint covers, or 0. Records
    /// up to it can be acknowledged upstream. Later ones must be sent again after a crash or a
    /// failure. It can still be asked once the job has ended.
    pub fn checkpointed(&self) -> u64 {
        self.queue().state.lock().checkpointed
    }

    /// The same as your own position, which an earlier run may have reached.
    pub fn checkpointed_position(&self) -> Option<u64> {
        self.queue().state.lock().checkpointed_position
    }

    /// Waits until a durable checkpoint covers the record with this number, without blocking the
    /// thread. It fails if the job ends first. To wait less, ask the job for a checkpoint.
    pub async fn wait_for_checkpoint(&self, number: u64) -> Result<(), SendError<()>> {
        let is_over = SendError { unsent: (), refusal: Refusal::JobIsOver };
        let outcome = |state: &State<T>| {
            (state.checkpointed >= number)
                .then_some(Ok(()))
                .or(state.is_over.then(|| Err(is_over.clone())))
        };
        self.until(outcome).await
    }

    /// Ends the partition, for all clones, after the records sent so far.
    pub fn end(&self) {
        self.queue().close(Refusal::Ended);
    }

    fn wait_for_room(&self) -> MutexGuard<'_, State<T>> {
        let (queue, mut state) = (self.queue(), self.queue().state.lock());
        queue.has_room.wait_while(&mut state, |state| queue.room(state) == 0 && !state.is_closed());
        state
    }
}

fn restored<T>(state: &State<T>) -> Option<Result<Option<u64>, SendError<()>>> {
    let refusal = state.closed_by.map(|refusal| Err(SendError { unsent: (), refusal }));
    state.positions.restored.map(Ok).or(refusal)
}

/// An async sender's place among those that wait. It is given up when the future is dropped.
struct Place<'a, T> {
    queue: &'a Queue<T>,
    ticket: Option<u64>,
}

impl<T> Place<'_, T> {
    fn poll<R>(&mut self, outcome: impl Fn(&State<T>) -> Option<R>, waker: &Waker) -> Poll<R> {
        let mut state = self.queue.state.lock();
        if let Some(outcome) = outcome(&state) {
            return Poll::Ready(outcome);
        }
        state.tickets += 1;
        let ticket = *self.ticket.get_or_insert(state.tickets);
        state.waiting_senders.insert(ticket, waker.clone());
        Poll::Pending
    }
}

impl<T> Drop for Place<'_, T> {
    fn drop(&mut self) {
        let waker =
            self.ticket.and_then(|ticket| self.queue.state.lock().waiting_senders.remove(&ticket));
        drop(waker);
    }
}

impl<T> Clone for PushHandle<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<T> fmt::Debug for PushHandle<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PushHandle").finish_non_exhaustive()
    }
}
