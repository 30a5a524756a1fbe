//! What a job's threads and its owner share: requests going in, the outcome coming out.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::{Duration, Instant};

use highwater_time::Clock;
use parking_lot::{Condvar, Mutex};

use crate::error::Error;
use crate::flow::Requests;
use crate::node::Node;
use crate::report::Report;

/// How long a failed or cancelled job waits for a thread that is stuck in the user's code.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Control {
    pub clock: Clock,
    pub requests: Requests,
    pub nodes: Vec<Arc<Node>>,
    wakers: Vec<Waker>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    unfinished_tasks: usize,
    live_threads: usize,
    error: Option<Error>,
    /// Set once the job has failed or been cancelled.
    give_up_at: Option<Instant>,
}

impl Control {
    pub fn new(clock: Clock, nodes: Vec<Arc<Node>>, wakers: Vec<Waker>, tasks: usize) -> Self {
        let state = Mutex::new(State { unfinished_tasks: tasks, ..State::default() });
        Self { clock, requests: Requests::default(), nodes, wakers, state, changed: Condvar::new() }
    }

    pub fn report(&self) -> Report {
        Report::of(&self.nodes)
    }

    pub fn drain(&self) {
        self.requests.drain.store(true, Ordering::Release);
        self.wake_all();
    }

    /// Stops every task where it is. Only the first reason counts.
    pub fn abort(&self, error: Option<Error>) {
        let mut state = self.state.lock();
        if state.give_up_at.is_none() {
            (state.error, state.give_up_at) = (error, Some(Instant::now() + GRACE));
        }
        drop(state);
        self.stop();
        self.changed.notify_all();
    }

    pub fn task_finished(&self) {
        let mut state = self.state.lock();
        state.unfinished_tasks -= 1;
        if state.unfinished_tasks == 0 {
            self.stop();
        }
    }

    pub fn thread_starting(&self) {
        self.state.lock().live_threads += 1;
    }

    pub fn thread_ended(&self) {
        self.state.lock().live_threads -= 1;
        self.changed.notify_all();
    }

    /// Whether [`wait`](Self::wait) would return at once.
    pub fn is_over(&self) -> bool {
        let state = self.state.lock();
        state.live_threads == 0 || state.give_up_at.is_some_and(|at| at <= Instant::now())
    }

    /// Waits for the threads, and returns whether they have all ended.
    pub fn wait(&self) -> bool {
        let mut state = self.state.lock();
        while state.live_threads > 0 {
            match state.give_up_at {
                Some(at) if at <= Instant::now() => break,
                Some(at) => _ = self.changed.wait_until(&mut state, at),
                None => self.changed.wait(&mut state),
            }
        }
        state.live_threads == 0
    }

    pub fn take_error(&self) -> Option<Error> {
        self.state.lock().error.take()
    }

    fn stop(&self) {
        self.requests.stop.store(true, Ordering::Release);
        self.wake_all();
    }

    fn wake_all(&self) {
        self.wakers.iter().for_each(Waker::wake_by_ref);
    }
}
