//! The unit of scheduling, and what it gets for one step.

use std::sync::Arc;
use std::time::Duration;

use highwater_time::{BoxError, Clock};

use super::Requests;
use crate::network::Mail;
use crate::observe::{Instance, Laps, Node};

/// One instance of the chain of operators between two exchanges.
pub(crate) trait Task: Send {
    /// Does a bounded slice of work without blocking. Returns whether the end of the input has
    /// gone all the way through.
    fn step(&mut self, step: &mut Step<'_>) -> Result<bool, BoxError>;
}

/// One step of one task.
pub struct Step<'a> {
    pub(crate) clock: &'a Clock,
    pub(crate) laps: Laps<'a>,
    pub(crate) requests: &'a Requests,
    /// All of the job's, by number.
    pub(crate) nodes: &'a [Arc<Node>],
    /// Present on a worker in a cluster.
    pub(crate) mail: Option<&'a mut Mail>,
    /// Batches that may still be handled, so that one task cannot starve the others.
    fuel: u32,
    pub(crate) progressed: bool,
    /// Keeps the task from counting as finished, although its input has ended.
    pub(crate) has_work_left: bool,
    /// The records that combiners have folded.
    pub(crate) folded: usize,
    /// The node whose code runs, for the name in an error or a panic.
    pub(crate) running: Option<usize>,
    /// When to step again at the latest, on the monotonic clock.
    pub(crate) deadline: Option<Duration>,
}

impl<'a> Step<'a> {
    pub(crate) fn new(
        clock: &'a Clock,
        requests: &'a Requests,
        nodes: &'a [Arc<Node>],
        fuel: u32,
    ) -> Self {
        Self {
            clock,
            laps: Laps::new(clock),
            requests,
            nodes,
            mail: None,
            fuel,
            progressed: false,
            has_work_left: false,
            folded: 0,
            running: None,
            deadline: None,
        }
    }

    pub(crate) fn has_fuel(&self) -> bool {
        self.fuel > 0 && !self.requests.is_stopping()
    }

    /// Asks to handle one batch in the name of `instance`.
    pub(crate) fn begin(&mut self, instance: &Instance) -> bool {
        if !self.has_fuel() {
            return false;
        }
        self.fuel -= 1;
        self.progressed = true;
        self.running = Some(instance.index);
        true
    }

    /// Ends the step early, once what is under way has gone through.
    pub(crate) fn cut_short(&mut self) {
        self.fuel = self.fuel.min(8);
    }

    pub(crate) fn wake_at(&mut self, at: Duration) {
        self.deadline = Some(self.deadline.map_or(at, |deadline| deadline.min(at)));
    }
}
