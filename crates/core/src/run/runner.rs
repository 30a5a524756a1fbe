//! Makes a plan's tasks, and steps one with its errors and panics caught.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::Clock;

use super::control::Control;
use super::control_thread::Errands;
use super::coordinator::{Archive, Coordinator};
use super::memory;
use super::opening::{Assembly, Opening};
use crate::checkpoint::Restore;
use crate::error::Error;
use crate::flow::{Build, Requests, Step, Task};
use crate::graph::Plan;
use crate::network::Mail;
use crate::observe::{Node, Report};
use crate::settings::Settings;
use crate::sync::unbounded;

pub(super) struct Runner {
    task: Box<dyn Task>,
    pub thread: usize,
    has_finished: bool,
    /// When to step again at the latest, on the monotonic clock.
    pub deadline: Option<Duration>,
}

pub(super) struct Prepared {
    pub control: Arc<Control>,
    pub runners: Vec<Runner>,
    pub cluster: Option<(Assembly, Errands)>,
}

/// `wakers` has one for each of the plan's threads, and may have more. The control thread's is the last.
pub(super) fn prepare(
    plan: Plan,
    opening: Opening,
    clock: Clock,
    wakers: Vec<Waker>,
) -> Result<Prepared, Error> {
    let (last_thread, settings) = (plan.threads() - 1, &plan.settings);
    let (Opening { archive, restored, mut assembly }, is_first) =
        (opening, settings.process() == 0);
    let spill = memory::spill(settings, archive.as_ref(), clock.is_virtual())?;
    let (mut build, mut report) = (Build::new(settings, &clock, &wakers, spill), Report::default());
    report.restored_from = restored.as_ref().map(|snapshot| snapshot.number);
    report.totals = restored.as_ref().filter(|_| is_first).map(|it| it.totals).unwrap_or_default();
    if let Some(Archive::Whole(store)) = &archive {
        report.skipped_checkpoints = store.skipped.clone();
    }
    if let Some(config) = &settings.checkpoints {
        build.restore =
            Some(Restore::new(restored.map(|it| it.parts), &config.discarded, &config.settings));
    }
    (build.readers, build.nodes) = (plan.readers(), plan.nodes.clone());
    plan.files.lock().may_resume = false;
    if let Some((sink, problem)) = plan.files.lock().problem_if_new.take()
        && !build.is_resuming()
    {
        return Err(Error::invalid(Some(sink.to_string()), problem));
    }
    build.files = plan.files;
    plan.heads.into_iter().for_each(|head| head(&mut build));
    build.merge_sources();
    let Build { restore, mut tasks, outline, outputs, deals, shared_merge, helpers, .. } = build;
    let fit = restore.map_or(Ok(()), |restore| restore.check(is_first));
    match &mut assembly {
        Some(assembly) => {
            assembly.compare(whole_outline(settings, &plan.nodes, outline), fit)?;
            assembly.keep_apart(outputs)?;
        }
        None => fit?,
    }

    let followers = if is_first { settings.processes() - 1 } else { 0 };
    let unfinished = (tasks.len() + followers).into();
    // A lone source sends nothing before its own discovery.
    let undiscovered = if plan.sources.len() > 1 { plan.sources.len() } else { 0 }.into();
    let mut requests =
        Requests { unfinished, undiscovered, wakers, helpers, ..Requests::default() };
    if let Some((archive, config)) = archive.zip(settings.checkpoints.as_ref()) {
        let (sender, events) = unbounded();
        requests.coordinator = Some((sender, requests.wakers[last_thread].clone()));
        let (counts, earlier) = ((tasks.len(), followers), report.totals);
        let coordinator = Coordinator::new(archive, events, counts, earlier, config);
        tasks.push((last_thread, Box::new(coordinator)));
    }
    let cluster =
        assembly.zip(requests.wakers.last().cloned()).map(|(assembly, control_thread)| {
            let groups: Vec<_> = plan.alignment_groups.into_values().collect();
            let others = (0..settings.processes()).filter(|&other| other != settings.process());
            groups.iter().for_each(|group| group.span(others.clone(), control_thread.clone()));
            shared_merge.lock().join_cluster(settings.process(), control_thread.clone());
            let (sender, outgoing) = crossbeam_channel::unbounded();
            requests.control_thread = Some((sender, control_thread));
            (assembly, Errands { outgoing, deals, shared_merge, groups })
        });
    let runner = |(thread, task)| Runner { task, thread, has_finished: false, deadline: None };
    let runners = tasks.into_iter().map(runner).collect();
    let control = Arc::new(Control::new(clock, plan.nodes, requests, report, plan.settings));
    Ok(Prepared { control, runners, cluster })
}

/// The settings and the graph, and then the `details` that the tasks have given.
fn whole_outline(settings: &Settings, nodes: &[Arc<Node>], details: Vec<String>) -> Vec<String> {
    let checkpoints = match &settings.checkpoints {
        Some(config) => format!("checkpoints that discard {:?}", config.discarded),
        None => "no checkpoints".into(),
    };
    let graph = nodes.iter().map(|node| format!("{node} after the steps {:?}", node.inputs()));
    [format!("{:?} time", settings.time), checkpoints]
        .into_iter()
        .chain(graph)
        .chain(details)
        .collect()
}

impl Runner {
    /// Returns whether the task got anything done.
    pub fn step(&mut self, control: &Control, mail: Option<&mut Mail>, fuel: u32) -> bool {
        let mut step = Step::new(&control.clock, &control.requests, &control.nodes, fuel);
        step.mail = mail;
        // After a panic the job stops, and the task is only dropped.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.task.step(&mut step)));
        let operator = || step.running.map(|index| control.nodes[index].to_string());
        match outcome {
            Ok(Ok(finished)) => {
                if finished
                    && !step.has_work_left
                    && !std::mem::replace(&mut self.has_finished, true)
                {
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

/// Has a worker with nothing to do help a reader. Returns whether it got anything done.
pub(super) fn help(control: &Control, thread: usize) -> bool {
    let Some(helpers) = &control.requests.helpers else { return false };
    catch_unwind(AssertUnwindSafe(|| helpers.help(thread))).unwrap_or_else(|payload| {
        control.abort(Some(Error::panic(Some("the decoding of a file".into()), &*payload)));
        true
    })
}
