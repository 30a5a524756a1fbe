//! Loom's types, in the descriptors of those that they stand in for. No wait times out, so a lost wake-up
//! shows as a deadlock.

use std::collections::VecDeque;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;

pub(crate) use loom::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
pub(crate) use loom::thread::JoinHandle;

pub(crate) struct ThreadBuilder;

impl ThreadBuilder {
    /// Loom's own stacks are too small for a task.
    #[expect(clippy::new_ret_no_self)]
    pub fn new() -> loom::thread::Builder {
        loom::thread::Builder::new().stack_size(1 << 16)
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

/// Empty only while a `Condvar` waits.
pub(crate) struct Guard<'a, T>(Option<loom::sync::MutexGuard<'a, T>>);

impl<T> Mutex<T> {
    pub fn lock(&self) -> Guard<'_, T> {
        Guard(self.0.lock().ok())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0.as_ref().unwrap()
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().unwrap()
    }
}

#[derive(Default)]
pub(crate) struct Condvar(loom::sync::Condvar);

impl Condvar {
    pub fn notify_all(&self) {
        self.0.notify_all();
    }

    pub fn wait<T>(&self, guard: &mut Guard<'_, T>) {
        guard.0 = self.0.wait(guard.0.take().unwrap()).ok();
    }

    /// Returns whether it timed out.
    pub fn wait_for<T>(&self, guard: &mut Guard<'_, T>, _: Duration) -> bool {
        self.wait(guard);
        false
    }
}

pub(crate) struct Parker(Unparker);

#[derive(Clone)]
pub(crate) struct Unparker(Arc<(Mutex<bool>, Condvar)>);

impl Parker {
    pub fn new() -> Self {
        Self(Unparker(Arc::default()))
    }

    pub fn unparker(&self) -> &Unparker {
        &self.0
    }

    pub fn park_timeout(&self, _: Duration) {
        let (token, changed) = &*self.0.0;
        let mut token = token.lock();
        if !*token {
            changed.wait(&mut token);
        }
        *token = false;
    }
}

impl Unparker {
    pub fn unpark(&self) {
        let (token, changed) = &*self.0;
        let mut token = token.lock();
        *token = true;
        changed.notify_all();
    }
}

/// Loom sees only the count of messages.
pub(crate) struct Sender<T> {
    queue: std::sync::Weak<Queue<T>>,
    sent: Arc<AtomicUsize>,
}

pub(crate) struct Receiver<T> {
    queue: Arc<Queue<T>>,
    sent: Arc<AtomicUsize>,
    taken: std::cell::Cell<usize>,
}

type Queue<T> = parking_lot::Mutex<VecDeque<T>>;

pub(crate) fn unbounded<T>() -> (Sender<T>, Receiver<T>) {
    let (queue, sent) = (Arc::default(), Arc::default());
    let sender = Sender { queue: Arc::downgrade(&queue), sent: Arc::clone(&sent) };
    (sender, Receiver { queue, sent, taken: 0.into() })
}

impl<T> Sender<T> {
    pub fn send(&self, message: T) -> Result<(), ()> {
        // Loom changes threads only before its own operations, so these two are one step.
        self.sent.fetch_add(1, Release);
        self.queue.upgrade().map(|queue| queue.lock().push_back(message)).ok_or(())
    }
}

impl<T> Clone for Sender<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), sent: Arc::clone(&self.sent) }
    }
}

impl<T> Receiver<T> {
    pub fn len(&self) -> usize {
        // Unlike a load this is never stale, and nor is crossbeam's.
        self.sent.fetch_add(0, Acquire) - self.taken.get()
    }

    pub fn try_recv(&self) -> Result<T, ()> {
        if self.len() == 0 {
            return Err(());
        }
        self.taken.update(|taken| taken + 1);
        self.queue.lock().pop_front().ok_or(())
    }
}
