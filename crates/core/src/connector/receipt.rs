//! How a sink that keeps records in memory tells checkpoints that the program has received them.

use std::fmt;
use std::mem::take;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

/// The receipts that a job's sinks have taken out. They can outlive the job.
#[derive(Clone, Default)]
pub(crate) struct Receipts(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    unconfirmed: usize,
    is_abandoned: bool,
    waiting: Option<Waker>,
    when_confirmed: Vec<Box<dyn FnOnce() + Send>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Confirmed,
    Unconfirmed,
    /// A receipt was dropped, so its records will never be received.
    Abandoned,
}

impl Receipts {
    pub fn issue(&self) -> Receipt {
        self.0.lock().unconfirmed += 1;
        Receipt { receipts: self.clone(), is_confirmed: false }
    }

    /// `waker` is called when an unconfirmed receipt is confirmed or dropped.
    pub fn poll(&self, waker: Option<&Waker>) -> Standing {
        let mut state = self.0.lock();
        match state.unconfirmed {
            0 => Standing::Confirmed,
            _ if state.is_abandoned => Standing::Abandoned,
            _ => {
                state.waiting = waker.cloned();
                Standing::Unconfirmed
            }
        }
    }

    /// Runs `action` once all are confirmed: now, or on the thread that confirms the last.
    pub fn when_confirmed(&self, action: impl FnOnce() + Send + 'static) {
        let mut state = self.0.lock();
        if state.unconfirmed == 0 {
            drop(state);
            action();
        } else if !state.is_abandoned {
            state.when_confirmed.push(Box::new(action));
        }
    }
}

/// Stands for records that wait in a sink. No checkpoint of them counts until it is confirmed.
pub struct Receipt {
    receipts: Receipts,
    is_confirmed: bool,
}

impl Receipt {
    /// The program has received the records. After the job's end this writes to the disk.
    pub fn confirm(mut self) {
        self.is_confirmed = true;
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        let mut state = self.receipts.0.lock();
        state.unconfirmed -= usize::from(self.is_confirmed);
        state.is_abandoned |= !self.is_confirmed;
        let is_confirmed = state.unconfirmed == 0;
        if is_confirmed || state.is_abandoned {
            let (actions, waiting) = (take(&mut state.when_confirmed), state.waiting.take());
            drop(state);
            actions.into_iter().filter(|_| is_confirmed).for_each(|action| action());
            waiting.into_iter().for_each(Waker::wake);
        }
    }
}

impl fmt::Debug for Receipts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Receipts").finish_non_exhaustive()
    }
}
