//! One channel: messages go one way, acknowledgements the other, and each end wakes the other.

use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::Waker;

use crossbeam_channel::{Receiver, Sender, TrySendError, bounded};
use highwater_time::{BoxError, Watermark};

use super::packing::Message;
use super::remote::{RemoteReceiver, RemoteSender};
use super::spares::Spares;
use crate::flow::{Batch, Build, Flow, Partials, Path, Signal, Step};

/// A thread cannot wait for itself, and what it leaves for later falls out of its cache.
const OWN_THREAD_CAPACITY: usize = 4;

/// The messages that all of a worker's channels to other workers hold together.
const WORKER_CAPACITY: usize = 256;

/// A channel to a `thread` of this process. `spares` are the receiver's and the sender's.
pub(super) fn open<T>(
    thread: usize,
    spares: [Spares<T>; 2],
    path: Path,
    build: &Build<'_>,
) -> (Outbound<T>, Inbound<T>) {
    let is_own_thread = thread == build.thread;
    let shared = (WORKER_CAPACITY / build.settings.workers).max(OWN_THREAD_CAPACITY);
    let most = if is_own_thread { OWN_THREAD_CAPACITY } else { shared };
    let (to_receiver, messages) = bounded(build.settings.channel_capacity.min(most));
    let receiver = build.wakers[thread].clone();
    let acknowledged = Arc::<AtomicU64>::default();
    let to =
        To::Thread { messages: to_receiver, receiver, acknowledged: Arc::clone(&acknowledged) };
    let from = From::Thread { messages, sender: build.waker(), acknowledged };
    (
        Outbound::new(to, spares[1].clone()),
        Inbound { is_own_thread, ..Inbound::new(from, spares, path) },
    )
}

pub(super) enum To<T> {
    Thread { messages: Sender<Message<T>>, receiver: Waker, acknowledged: Arc<AtomicU64> },
    Process(RemoteSender<T>),
}

pub(super) struct Outbound<T> {
    to: To<T>,
    spares: Spares<T>,
    /// What the channel had no room for: a message, and perhaps the flush that followed it.
    waiting: VecDeque<Message<T>>,
}

impl<T> Outbound<T> {
    pub fn new(to: To<T>, spares: Spares<T>) -> Self {
        Self { to, spares, waiting: VecDeque::new() }
    }

    /// Queues the buffer's records, and leaves an empty buffer.
    pub fn queue(
        &mut self,
        buffer: &mut Batch<T>,
        partials: Option<Partials>,
        signal: Option<Signal>,
    ) {
        let batch = if buffer.is_empty() {
            Vec::new()
        } else {
            let spare = self.spares.take();
            mem::replace(
                buffer,
                spare.unwrap_or_else(|| Vec::with_capacity(buffer.len().next_power_of_two())),
            )
        };
        self.waiting.push_back(Message { batch, partials, signal });
    }

    /// The latest spell of activity in which the receiver has said that it waits for this channel.
    pub fn acknowledged(&self) -> u64 {
        match &self.to {
            To::Thread { acknowledged, .. } => acknowledged.load(Ordering::Relaxed),
            To::Process(sender) => sender.acknowledged,
        }
    }

    pub fn send_waiting(&mut self, step: &mut Step<'_>) -> Result<Flow, BoxError> {
        if let To::Process(sender) = &mut self.to {
            sender.read_replies(step)?;
        }
        while let Some(mut message) = self.waiting.pop_front() {
            let unsent = match &mut self.to {
                To::Thread { messages, receiver, .. } => match messages.try_send(message) {
                    Err(TrySendError::Full(message)) => Some(message),
                    // A receiver is gone only once the job is stopping.
                    _ => {
                        receiver.wake_by_ref();
                        None
                    }
                },
                To::Process(sender) => match sender.send(&message, step)? {
                    false => Some(message),
                    true => {
                        message.batch.clear();
                        self.spares.offer(message.batch);
                        None
                    }
                },
            };
            if let Some(message) = unsent {
                self.waiting.push_front(message);
                return Ok(Flow::Held);
            }
            step.progressed = true;
        }
        Ok(Flow::Drained)
    }
}

pub(super) enum From<T> {
    Thread { messages: Receiver<Message<T>>, sender: Waker, acknowledged: Arc<AtomicU64> },
    Process(RemoteReceiver<T>),
}

pub(super) struct Inbound<T> {
    from: From<T>,
    spares: [Spares<T>; 2],
    pub path: Path,
    pub is_own_thread: bool,
    /// Whether its records matter only to those of other channels, as the rows of a table do.
    pub is_table: bool,
    /// The latest that has been read from it.
    pub watermark: Option<Watermark>,
    /// The sender's spell of activity, as far as its signals have been read.
    spell: u64,
    is_acknowledged: bool,
}

impl<T> Inbound<T> {
    pub fn new(from: From<T>, spares: [Spares<T>; 2], path: Path) -> Self {
        Self {
            from,
            spares,
            path,
            is_own_thread: false,
            is_table: false,
            watermark: None,
            spell: 1,
            is_acknowledged: false,
        }
    }

    pub fn receive(&mut self, step: &mut Step<'_>) -> Result<Option<Message<T>>, BoxError> {
        match &mut self.from {
            From::Thread { messages, sender, .. } => {
                let message = messages.try_recv().ok();
                // Only a full channel can have made the sender wait.
                if message.is_some() && Some(messages.len() + 1) >= messages.capacity() {
                    sender.wake_by_ref();
                }
                Ok(message)
            }
            From::Process(receiver) => {
                receiver.receive(|| self.spares[0].take().unwrap_or_default(), step)
            }
        }
    }

    pub fn note_idleness(&mut self) {
        (self.spell, self.is_acknowledged) = (self.spell + 1, false);
    }

    /// Tells the sender, once in each spell, that the receiver's watermark waits for it.
    pub fn acknowledge_if(
        &mut self,
        is_counted: impl FnOnce() -> bool,
        step: &mut Step<'_>,
    ) -> Result<(), BoxError> {
        if !self.is_acknowledged && is_counted() {
            self.is_acknowledged = true;
            match &mut self.from {
                From::Thread { acknowledged, .. } => {
                    acknowledged.store(self.spell, Ordering::Relaxed)
                }
                From::Process(receiver) => receiver.acknowledge(self.spell, step)?,
            }
        }
        Ok(())
    }

    /// Keeps an empty buffer for this thread's own sending, which spares its memory a second trip
    /// between cores. A surplus goes back to the sender.
    pub fn recycle(&self, buffer: Batch<T>) {
        let [own, senders] = &self.spares;
        drop(own.offer(buffer).and_then(|buffer| senders.offer(buffer)));
    }
}
