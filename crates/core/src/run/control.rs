//! What a job's threads and its owner share: requests going in, the outcome coming out.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use highwater_inspect::Snapshot;
use highwater_time::{Clock, TimeCharacteristic};
use parking_lot::Mutex;

use super::snapshots::{self, History, Rates};
use crate::error::Error;
use crate::flow::{Event, Requests};
use crate::network::ControlMessage;
use crate::observe::{Node, Report, Totals};
use crate::settings::Settings;
use crate::sync::{self, Condvar};

/// How long a failed or cancelled job waits for a thread that is stuck in the user's code.
const GRACE: Duration = Duration::from_secs(1);

pub(super) struct Control {
    pub clock: Clock,
    pub requests: Requests,
    pub nodes: Vec<Arc<Node>>,
    /// How the report stood at the start.
    start: Report,
    pub settings: Settings,
    /// The counts of the other processes, which only process 0 keeps.
    elsewhere: Mutex<BTreeMap<usize, Totals>>,
    rates: Mutex<Rates>,
    history: Mutex<History>,
    ended_at: OnceLock<Duration>,
    state: sync::Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    live_threads: usize,
    error: Option<Error>,
    /// What follows this process's name when the others are told that the job has not ended well.
    ending: Option<String>,
    /// Set once the job has failed or been cancelled. It is on the monotonic clock.
    give_up_at: Option<Duration>,
}

impl Control {
    pub fn new(
        clock: Clock,
        nodes: Vec<Arc<Node>>,
        requests: Requests,
        start: Report,
        settings: Settings,
    ) -> Self {
        Self {
            clock,
            requests,
            nodes,
            start,
            settings,
            elsewhere: Mutex::default(),
            rates: Mutex::default(),
            history: Mutex::default(),
            ended_at: OnceLock::new(),
            state: sync::Mutex::default(),
            changed: Condvar::default(),
        }
    }

    pub fn report(&self) -> Report {
        let last_checkpoint = self.requests.completed.lock().as_ref().map(|last| last.number);
        let is_drained = self.requests.drain.load(Ordering::Acquire);
        let mut report = Report { last_checkpoint, is_drained, ..self.start.clone() };
        report.totals += self.own_totals();
        report.first_gap = self.nodes.iter().find_map(|node| node.first_gap.get().cloned());
        self.elsewhere.lock().values().for_each(|&totals| report.totals += totals);
        if self.requests.is_stopping() {
            let operators = self.snapshot().operators.into_iter();
            report.lag_advice = operators.filter_map(|operator| operator.lag_advice).collect();
        }
        report
    }

    pub fn own_totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.nodes.iter().for_each(|node| totals += node.totals());
        totals
    }

    pub fn set_totals_of(&self, process: usize, totals: Totals) {
        if self.settings.process() == 0 {
            self.elsewhere.lock().insert(process, totals);
        }
    }

    pub fn ending(&self) -> Option<String> {
        self.state.lock().ending.clone()
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot::default();
        snapshot.is_finished = self.requests.is_stopping();
        snapshot.taken_at = self.clock.now();
        snapshot.uptime = match snapshot.is_finished {
            true => *self.ended_at.get_or_init(|| self.clock.elapsed()),
            false => self.clock.elapsed(),
        };
        snapshot.is_in_event_time = self.settings.time == TimeCharacteristic::Event;
        snapshot.is_in_cluster = self.settings.processes() > 1;
        snapshot.stall_after = self.settings.stall_after;
        snapshot.operators = snapshots::operators(&self.nodes, snapshot.uptime);
        snapshot.last_checkpoint = self.requests.completed.lock().clone();
        self.rates.lock().fill(&mut snapshot);
        self.history.lock().fill(&mut snapshot);
        snapshot
    }

    pub fn drain(&self) {
        self.requests.drain.store(true, Ordering::Release);
        self.requests.wake_all();
        self.requests.post(ControlMessage::Drain);
    }

    pub fn checkpoint(&self, is_last: bool) {
        self.requests.tell(Event::Wanted { is_last });
        if is_last && self.requests.coordinator.is_none() && !self.requests.is_stopping() {
            let problem = "the job was stopped without checkpoints, so its state is lost; set \
                           `Pipeline::checkpoints`, or end it with `drain` or `cancel`";
            self.abort(Some(Error::failure(None, problem.into())));
        }
    }

    /// Stops every task where it is. Only the first reason counts.
    pub fn abort(&self, error: Option<Error>) {
        let mut state = self.state.lock();
        if state.give_up_at.is_none() {
            let how = error.as_ref().map_or(" was cancelled".into(), |it| format!(" failed: {it}"));
            state.ending = Some(how).filter(|_| !self.requests.is_stopping());
            (state.error, state.give_up_at) = (error, Some(self.clock.elapsed() + GRACE));
        }
        drop(state);
        self.requests.stop_all();
        self.changed.notify_all();
    }

    pub fn task_finished(&self) {
        if self.requests.unfinished.fetch_sub(1, Ordering::AcqRel) == 1 {
            match &self.requests.coordinator {
                _ if self.settings.process() > 0 => self.requests.post(ControlMessage::Finished),
                Some((_, last_checkpoint)) => last_checkpoint.wake_by_ref(),
                None => self.requests.stop_all(),
            }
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
        state.live_threads == 0 || state.give_up_at.is_some_and(|at| at <= self.clock.elapsed())
    }

    /// Waits for the threads, and returns whether they have all ended.
    pub fn wait(&self) -> bool {
        let mut state = self.state.lock();
        while state.live_threads > 0 {
            match state.give_up_at.map(|at| at.saturating_sub(self.clock.elapsed())) {
                Some(Duration::ZERO) => break,
                Some(left) => _ = self.changed.wait_for(&mut state, left),
                None => self.changed.wait(&mut state),
            }
        }
        state.live_threads == 0
    }

    pub fn take_error(&self) -> Option<Error> {
        self.state.lock().error.take()
    }
}
