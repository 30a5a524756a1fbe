//! Makes a plan's tasks, and steps one with its errors and panics caught.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::Clock;

use super::control::Control;
use crate::error::Error;
use crate::flow::{Build, Step, Task};
use crate::graph::Plan;

pub(super) struct Runner {
    task: Box<dyn Task>,
    pub thread: usize,
    has_finished: bool,
    /// When to step again at the latest, on the monotonic clock.
    pub deadline: Option<Duration>,
}

/// `wakers` has one for each worker, then one for each task with a thread of its own.
pub(super) fn prepare(plan: Plan, clock: Clock, wakers: Vec<Waker>) -> (Arc<Control>, Vec<Runner>) {
    let mut build = Build::new(&plan.settings, &clock, &wakers);
    plan.heads.into_iter().for_each(|head| head(&mut build));
    let runner = |(thread, task)| Runner { task, thread, has_finished: false, deadline: None };
    let runners: Vec<_> = build.tasks.into_iter().map(runner).collect();
    (Arc::new(Control::new(clock, plan.nodes, wakers, runners.len())), runners)
}

impl Runner {
    /// Returns whether the task got anything done.
    pub fn step(&mut self, control: &Control, fuel: u32) -> bool {
        let mut step = Step::new(&control.clock, &control.requests, fuel);
        // After a panic the job stops, and the task is only dropped.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.task.step(&mut step)));
        let operator = || step.running.map(|index| control.nodes[index].to_string());
        match outcome {
            Ok(Ok(finished)) => {
                if finished && !std::mem::replace(&mut self.has_finished, true) {
                    control.task_finished();
                }
            }
            Ok(Err(cause)) => control.abort(Some(Error::failure(operator(), cause))),
            Err(payload) => control.abort(Some(Error::panic(operator(), &*payload))),
        }
        self.deadline = step.deadline;
        step.progressed
    }

    /// Drops the task, and with it the user's sources, sinks and state.
    pub fn close(self, control: &Control) {
        if let Err(payload) = catch_unwind(AssertUnwindSafe(|| drop(self))) {
            control.abort(Some(Error::panic(None, &*payload)));
        }
    }
}
