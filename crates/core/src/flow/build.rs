//! What an operator is told when an instance of it is made.

use std::task::Waker;

use highwater_time::Clock;

use super::Task;
use crate::settings::Settings;

/// Where the instances of a task run.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    EveryWorker,
    FirstWorker,
    /// One instance, on the numbered thread that follows the workers.
    OwnThread(usize),
}

/// Collects a job's tasks, and describes the one being made.
pub struct Build<'a> {
    pub settings: &'a Settings,
    pub clock: &'a Clock,
    /// Which instance of its task this is.
    pub instance: usize,
    /// Set if all instances of the task follow the same watermarks, each in its own time.
    pub(crate) lockstep: Option<usize>,
    thread: usize,
    heads: usize,
    wakers: &'a [Waker],
    /// Each with the thread it belongs on.
    pub(crate) tasks: Vec<(usize, Box<dyn Task>)>,
}

impl<'a> Build<'a> {
    pub(crate) fn new(settings: &'a Settings, clock: &'a Clock, wakers: &'a [Waker]) -> Self {
        let tasks = Vec::new();
        Self { settings, clock, instance: 0, lockstep: None, thread: 0, heads: 0, wakers, tasks }
    }

    /// Wakes the thread of the task being made.
    pub(crate) fn waker(&self) -> Waker {
        self.wakers[self.thread].clone()
    }

    /// Wake the threads of a task's instances.
    pub(crate) fn wakers(&self, placement: Placement) -> &'a [Waker] {
        &self.wakers[self.threads(placement)]
    }

    fn threads(&self, placement: Placement) -> std::ops::Range<usize> {
        let workers = self.settings.workers;
        match placement {
            Placement::EveryWorker => 0..workers,
            Placement::FirstWorker => 0..1,
            Placement::OwnThread(number) => workers + number..workers + number + 1,
        }
    }

    /// Makes every instance of one task.
    pub(crate) fn add_task(
        &mut self,
        placement: Placement,
        lockstep: bool,
        mut make: impl FnMut(&mut Self) -> Box<dyn Task>,
    ) {
        self.heads += 1;
        for (instance, thread) in self.threads(placement).enumerate() {
            (self.instance, self.thread) = (instance, thread);
            self.lockstep = lockstep.then_some(self.heads);
            let task = make(self);
            self.tasks.push((thread, task));
        }
    }
}
