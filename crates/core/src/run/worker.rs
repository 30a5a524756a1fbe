//! The loop of one thread, and how it sleeps.

use std::sync::Arc;
use std::task::{Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use parking_lot::Mutex;

use super::control::Control;
use super::runner::{Runner, help};
use crate::network::Mail;
use crate::sync::{Parker, Unparker};

/// The batches that a task may handle before the next one has its turn.
const FUEL: u32 = 64;

/// The user's code shares a thread's own park token, and could use up a wake-up.
const LONGEST_SHARED_SLEEP: Duration = Duration::from_millis(250);

pub(super) enum Bed {
    Private(Parker),
    /// For a thread with a post, since the network wakes it by its own handle.
    Shared(Arc<Sleeper>),
}

#[derive(Default)]
pub(super) struct Sleeper(Mutex<Option<Thread>>);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.lock().iter().for_each(Thread::unpark);
    }
}

struct Unpark(Unparker);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.0.unpark();
    }
}

impl Bed {
    pub fn new(has_post: bool) -> Self {
        if has_post { Self::Shared(Arc::default()) } else { Self::Private(Parker::new()) }
    }

    pub fn waker(&self) -> Waker {
        match self {
            Self::Private(parker) => Arc::new(Unpark(parker.unparker().clone())).into(),
            Self::Shared(sleeper) => Arc::clone(sleeper).into(),
        }
    }

    /// The thread calls this before it first looks for work.
    pub fn claim(&self) {
        if let Self::Shared(sleeper) = self {
            *sleeper.0.lock() = Some(thread::current());
        }
    }

    pub fn sleep(&self, longest: Duration) {
        match self {
            Self::Private(parker) => parker.park_timeout(longest),
            Self::Shared(_) => thread::park_timeout(longest.min(LONGEST_SHARED_SLEEP)),
        }
    }
}

/// Steps the tasks in turn, and sleeps when none can do anything.
pub(super) fn work(
    mut runners: Vec<Runner>,
    (index, bed): (usize, &Bed),
    mut mail: Option<Mail>,
    control: &Control,
) {
    while !control.requests.is_stopping() {
        let mut progressed = false;
        for runner in &mut runners {
            progressed |= mail.as_mut().is_some_and(Mail::collect);
            progressed |=
                !control.requests.is_stopping() && runner.step(control, mail.as_mut(), FUEL);
            mail.iter_mut().for_each(|mail| mail.flush_if_due(control.clock.elapsed()));
        }
        if !progressed {
            mail.iter_mut().for_each(Mail::flush);
        }
        if !progressed && !help(control, index) {
            let deadline = runners.iter().filter_map(|runner| runner.deadline).min();
            let wait = deadline.map(|at| at.saturating_sub(control.clock.elapsed()));
            bed.sleep(wait.unwrap_or(Duration::MAX));
        }
    }
    // First, since the other processes wait for it, and the user's types may be slow to drop.
    if let Some(mut mail) = mail {
        mail.flush();
    }
    runners.into_iter().for_each(|runner| runner.close(control));
}
