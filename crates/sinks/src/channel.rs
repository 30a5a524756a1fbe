//! A sink that hands records to the host program, with back-pressure.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, TryRecvError};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use highwater_core::plumbing::Receipt;
use highwater_core::{Sink, SinkContext};
use highwater_time::BoxError;
use parking_lot::{Condvar, Mutex, MutexGuard};

/// A sink, and the receiver of its records. While `capacity` records (at least one) wait to be
/// received, the pipeline waits too, so receive them before you join the job. A stop or a drain does
/// not wait: it leaves all the records that were on their way in the channel.
///
/// A checkpoint counts only once its records have been received, so those that were not come again
/// after a restart. That holds for a job's last checkpoint too, whose records can be received after
/// the job has ended. Taking the last of those then writes to the checkpoint directory.
pub fn channel<T>(capacity: usize) -> (ChannelSink<T>, Receiver<T>) {
    let state = State {
        records: VecDeque::new(),
        received: 0,
        receipts: VecDeque::new(),
        waiting_sink: None,
        waiting_receiver: None,
        is_closed: false,
    };
    let (state, capacity) = (Mutex::new(state), capacity.max(1));
    let shared = Arc::new(Shared { state, changed: Condvar::new(), capacity });
    (ChannelSink(Arc::clone(&shared)), Receiver(shared))
}

struct Shared<T> {
    state: Mutex<State<T>>,
    changed: Condvar,
    capacity: usize,
}

struct State<T> {
    records: VecDeque<T>,
    received: u64,
    /// Each is due once that many records have been received.
    receipts: VecDeque<(u64, Receipt)>,
    waiting_sink: Option<Waker>,
    waiting_receiver: Option<Waker>,
    /// Set when either end is dropped.
    is_closed: bool,
}

impl<T> Shared<T> {
    fn take(&self, mut state: MutexGuard<'_, State<T>>) -> Option<T> {
        let record = state.records.pop_front();
        state.received += u64::from(record.is_some());
        // Waking at half full rather than for every record saves a system call for each.
        if state.records.len() <= self.capacity / 2 {
            state.waiting_sink.take().into_iter().for_each(Waker::wake);
        }
        let received = state.received;
        let due = state.receipts.pop_front_if(|(count, _)| *count <= received);
        drop(state);
        due.into_iter().for_each(|(_, receipt)| receipt.confirm());
        record
    }

    fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        state.waiting_sink.take().into_iter().for_each(Waker::wake);
        self.wake_receiver(state);
    }

    // Outside the lock, since a waker may run the host's code.
    fn wake_receiver(&self, mut state: MutexGuard<'_, State<T>>) {
        let waiting = state.waiting_receiver.take();
        drop(state);
        self.changed.notify_all();
        waiting.into_iter().for_each(Waker::wake);
    }
}

/// The pipeline's end of a [`channel`].
pub struct ChannelSink<T>(Arc<Shared<T>>);

impl<T: Send + 'static> Sink<T> for ChannelSink<T> {
    fn is_ready(&mut self, cx: &SinkContext<'_>) -> Result<bool, BoxError> {
        let mut state = self.0.state.lock();
        if state.is_closed {
            return Err("the channel's receiver was dropped while records were still coming; \
                        keep it, or cancel the job first"
                .into());
        }
        let is_full = state.records.len() >= self.0.capacity && !cx.is_ending();
        if is_full {
            state.waiting_sink = Some(cx.waker().clone());
        }
        Ok(!is_full)
    }

    fn write(&mut self, record: T, _: &SinkContext<'_>) -> Result<(), BoxError> {
        let mut state = self.0.state.lock();
        state.records.push_back(record);
        self.0.wake_receiver(state);
        Ok(())
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        if cx.is_checkpoint() {
            let mut state = self.0.state.lock();
            let written = state.received + state.records.len() as u64;
            let covered = state.receipts.back().map_or(state.received, |&(count, _)| count);
            if written > covered {
                // Without a receiver it is dropped, which tells that the records are lost.
                let receipt = cx.receipt().filter(|_| !state.is_closed);
                state.receipts.extend(receipt.map(|receipt| (written, receipt)));
            }
        }
        Ok(())
    }
}

impl<T> Drop for ChannelSink<T> {
    fn drop(&mut self) {
        self.0.close();
    }
}

/// The host program's end of a [`channel`]. As an iterator, it waits for each record.
///
/// It ends when the stream has ended or the job has stopped; join the job to learn which. A record
/// that comes after the receiver was dropped fails the job.
pub struct Receiver<T>(Arc<Shared<T>>);

impl<T> Receiver<T> {
    /// Waits for the next record. Returns `None` at the end.
    pub fn recv(&self) -> Option<T> {
        let mut state = self.0.state.lock();
        self.0.changed.wait_while(&mut state, |state| state.records.is_empty() && !state.is_closed);
        self.0.take(state)
    }

    /// Waits for the next record without blocking the thread, on any runtime. Returns `None` at the
    /// end. If the future is dropped before it is ready, no record is lost.
    pub async fn recv_async(&mut self) -> Option<T> {
        std::future::poll_fn(|cx| self.poll_recv(cx)).await
    }

    /// The records as a `futures` stream. This needs the feature `futures`, which is on by default.
    #[cfg(feature = "futures")]
    pub fn into_stream(self) -> impl futures_core::Stream<Item = T> + Unpin {
        AsStream(self)
    }

    fn poll_recv(&mut self, cx: &Context<'_>) -> Poll<Option<T>> {
        let mut state = self.0.state.lock();
        if state.records.is_empty() && !state.is_closed {
            state.waiting_receiver = Some(cx.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.0.take(state))
    }

    /// Returns the next record if there is one now.
    pub fn try_recv(&self) -> Result<T, TryRecvError> {
        let state = self.0.state.lock();
        let lack = if state.is_closed { TryRecvError::Disconnected } else { TryRecvError::Empty };
        self.0.take(state).ok_or(lack)
    }

    /// Waits at most `timeout` for the next record.
    pub fn recv_timeout(&self, timeout: Duration) -> Result<T, RecvTimeoutError> {
        let mut state = self.0.state.lock();
        let is_silent = |state: &mut State<T>| state.records.is_empty() && !state.is_closed;
        self.0.changed.wait_while_for(&mut state, is_silent, timeout);
        let lack = if state.is_closed {
            RecvTimeoutError::Disconnected
        } else {
            RecvTimeoutError::Timeout
        };
        self.0.take(state).ok_or(lack)
    }
}

impl<T> Iterator for Receiver<T> {
    type Item = T;

    fn next(&mut self) -> Option<T> {
        self.recv()
    }
}

impl<T> Drop for Receiver<T> {
    fn drop(&mut self) {
        self.0.close();
        let unconfirmed = std::mem::take(&mut self.0.state.lock().receipts);
        drop(unconfirmed);
    }
}

impl<T> fmt::Debug for ChannelSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ChannelSink").finish_non_exhaustive()
    }
}

impl<T> fmt::Debug for Receiver<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receiver").finish_non_exhaustive()
    }
}

/// A type of its own, since `next` would be ambiguous on one that is an iterator too.
#[cfg(feature = "futures")]
struct AsStream<T>(Receiver<T>);

#[cfg(feature = "futures")]
impl<T> futures_core::Stream for AsStream<T> {
    type Item = T;

    fn poll_next(mut self: std::pin::Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        self.0.poll_recv(cx)
    }
}
