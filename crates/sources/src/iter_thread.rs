//! Runs an iterator that may block on a thread of its own.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::{io, thread};

use highwater_core::{ReadStatus, SourceOutput};
use parking_lot::{Condvar, Mutex};

/// Items taken from the iterator and not yet read.
const READ_AHEAD: usize = 1024;

pub(crate) struct IterThread<T>(Arc<Shared<T>>);

struct Shared<T> {
    state: Mutex<State<T>>,
    has_room: Condvar,
}

struct State<T> {
    items: VecDeque<T>,
    is_closed: bool,
    panic: Option<Box<dyn Any + Send>>,
}

impl<T: Send + 'static> IterThread<T> {
    pub fn start(
        items: impl Iterator<Item = T> + Send + 'static,
        waker: Waker,
    ) -> io::Result<Self> {
        let state = Mutex::new(State { items: VecDeque::new(), is_closed: false, panic: None });
        let shared = Arc::new(Shared { state, has_room: Condvar::new() });
        let reader = Self(Arc::clone(&shared));
        // Never joined: it may be stuck in the iterator for good.
        thread::Builder::new().name("highwater-source".into()).spawn(move || {
            let panic = catch_unwind(AssertUnwindSafe(|| shared.fill(items, &waker))).err();
            let mut state = shared.state.lock();
            (state.is_closed, state.panic) = (true, panic);
            waker.wake();
        })?;
        Ok(reader)
    }
}

impl<T> Shared<T> {
    fn fill(&self, items: impl Iterator<Item = T>, waker: &Waker) {
        for item in items {
            let mut state = self.state.lock();
            if !state.is_closed {
                state.items.push_back(item);
                waker.wake_by_ref();
            }
            self.has_room.wait_while(&mut state, |s| s.items.len() >= READ_AHEAD && !s.is_closed);
            if state.is_closed {
                break;
            }
        }
    }
}

impl<T> IterThread<T> {
    pub fn read(&self, out: &mut SourceOutput<'_, T>) -> ReadStatus {
        let mut state = self.0.state.lock();
        if let Some(payload) = state.panic.take() {
            resume_unwind(payload);
        }
        let count = out.room().min(state.items.len());
        out.extend(state.items.drain(..count));
        self.0.has_room.notify_one();
        match (state.items.is_empty(), state.is_closed) {
            (false, _) => ReadStatus::More,
            (true, false) => ReadStatus::Pending,
            (true, true) => ReadStatus::End,
        }
    }

    /// Takes no more items from the iterator.
    pub fn close(&self) {
        self.0.state.lock().is_closed = true;
        self.0.has_room.notify_one();
    }
}

impl<T> Drop for IterThread<T> {
    fn drop(&mut self) {
        self.close();
    }
}
