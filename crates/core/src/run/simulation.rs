//! A pipeline that runs on the caller's thread, under a virtual clock.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;
use std::time::Duration;

use highwater_inspect::Snapshot;
use highwater_state::Key;
use highwater_time::{Clock, Timestamp};

use super::control::Control;
use super::monitor::Monitor;
use super::opening::Opening;
use super::runner::{Prepared, Runner, prepare};
use super::{QueryError, StateQuery};
use crate::error::Error;
use crate::graph::Graph;
use crate::observe::Report;
use crate::shortcuts::Shortcuts;

pub struct Simulation {
    control: Arc<Control>,
    runners: Vec<Runner>,
    monitor: Monitor,
    /// Picks the next task and how much it may do. Without it they go in order.
    random: Option<fastrand::Rng>,
}

impl Simulation {
    pub fn new(graph: &Graph, now: Timestamp, seed: Option<u64>) -> Result<Self, Error> {
        let mut plan = graph.finish()?;
        let mut random = seed.map(fastrand::Rng::with_seed);
        plan.settings.seed = seed.unwrap_or(0);
        if let Some(random) = &mut random {
            plan.settings.channel_capacity = random.usize(1..=3);
        }
        plan.settings.shortcuts = Shortcuts::for_simulation(random.as_mut())
            .map_err(|problem| Error::invalid(None, problem))?;
        let wakers = vec![Waker::noop().clone(); plan.threads()];
        if plan.settings.network.is_some() {
            let problem = "a test job runs in one process; leave out `Pipeline::cluster`";
            return Err(Error::invalid(None, problem.into()));
        }
        let opening = Opening::new(&mut plan.settings)?;
        let Prepared { control, runners, .. } =
            prepare(plan, opening, Clock::virtual_at(now), wakers)?;
        Ok(Self { control, runners, monitor: Monitor::default(), random })
    }

    pub fn clock(&self) -> &Clock {
        &self.control.clock
    }

    /// Steps tasks until one gets something done. Returns `false` if none can.
    pub fn step(&mut self) -> Result<bool, Error> {
        self.control.take_error().map_or(Ok(()), Err)?;
        let mut untried: Vec<usize> = (0..self.runners.len()).collect();
        while !untried.is_empty() && !self.is_finished() {
            let (choice, fuel) = match &mut self.random {
                Some(random) => (random.usize(..untried.len()), random.u32(1..=8)),
                None => (0, 64),
            };
            let index = untried.remove(choice);
            let progressed = self.runners[index].step(&self.control, None, fuel);
            if let Some(error) = self.control.take_error() {
                return Err(error);
            }
            if progressed {
                // Every task has had its turn before this one has another.
                self.runners.rotate_left(index + 1);
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// How long until a task wants to run, as of the last [`step`](Self::step) that found no work.
    pub fn next_deadline(&self) -> Option<Duration> {
        let deadline = self.runners.iter().filter_map(|runner| runner.deadline).min();
        deadline.filter(|_| !self.is_finished()).map(|at| at.saturating_sub(self.clock().elapsed()))
    }

    pub fn request_tick(&self) {
        self.control.requests.ticks.fetch_add(1, Ordering::Relaxed);
    }

    pub fn request_drain(&self) {
        self.control.drain();
    }

    pub fn request_checkpoint(&self, is_last: bool) {
        self.control.checkpoint(is_last);
    }

    pub fn is_finished(&self) -> bool {
        self.control.requests.is_stopping()
    }

    /// Does what a job's monitor does about once a second.
    pub fn monitor(&mut self) {
        self.monitor.look(&self.control);
    }

    pub fn state<K: Key, V: 'static>(&self, id: &str) -> Result<StateQuery<K, V>, QueryError> {
        StateQuery::new(&self.control, id)
    }

    pub fn snapshot(&self) -> Snapshot {
        self.control.snapshot()
    }

    pub fn report(&self) -> Report {
        self.control.report()
    }
}
