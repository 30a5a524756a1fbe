//! One channel: messages go one way, emptied buffers the other, and each end wakes the other.

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};

use crate::flow::{Batch, Build, Flow, Path, Signal, Step};

pub(super) struct Message<T> {
    pub batch: Batch<T>,
    pub signal: Option<Signal>,
}

pub(super) fn open<T>(receiver: Waker, path: Path, build: &Build<'_>) -> (Outbound<T>, Inbound<T>) {
    let capacity = build.settings.channel_capacity;
    let ((to_receiver, messages), (to_sender, spares)) = (bounded(capacity), bounded(capacity));
    (
        Outbound { messages: to_receiver, spares, receiver, waiting: VecDeque::new() },
        Inbound { messages, spares: to_sender, sender: build.waker(), path },
    )
}

pub(super) struct Outbound<T> {
    messages: Sender<Message<T>>,
    spares: Receiver<Batch<T>>,
    receiver: Waker,
    /// What the channel had no room for: a message, and perhaps the flush that followed it.
    waiting: VecDeque<Message<T>>,
}

impl<T> Outbound<T> {
    /// Queues the buffer's records, and leaves an empty buffer.
    pub fn queue(&mut self, buffer: &mut Batch<T>, signal: Option<Signal>) {
        let batch = if buffer.is_empty() {
            Vec::new()
        } else {
            let spare = self.spares.try_recv();
            mem::replace(buffer, spare.unwrap_or_else(|_| Vec::with_capacity(buffer.len())))
        };
        self.waiting.push_back(Message { batch, signal });
    }

    pub fn send_waiting(&mut self, step: &mut Step<'_>) -> Flow {
        while let Some(message) = self.waiting.pop_front() {
            // A receiver is gone only once the job is stopping.
            if let Err(TrySendError::Full(message)) = self.messages.try_send(message) {
                self.waiting.push_front(message);
                return Flow::Held;
            }
            step.progressed = true;
            self.receiver.wake_by_ref();
        }
        Flow::Drained
    }
}

pub(super) struct Inbound<T> {
    messages: Receiver<Message<T>>,
    spares: Sender<Batch<T>>,
    sender: Waker,
    pub path: Path,
}

impl<T> Inbound<T> {
    pub fn receive(&self) -> Option<Message<T>> {
        let message = self.messages.try_recv().ok()?;
        self.sender.wake_by_ref();
        Some(message)
    }

    /// Offers an empty buffer to the sender. Nobody ever waits for one.
    pub fn recycle(&self, buffer: Batch<T>) {
        if buffer.capacity() > 0 {
            drop(self.spares.try_send(buffer));
        }
    }
}
