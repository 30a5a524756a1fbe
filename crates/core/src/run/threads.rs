//! Starts the threads of a job.

use std::sync::Arc;

use highwater_time::Clock;

use super::background::no_thread;
use super::control::Control;
use super::control_thread::ControlThread;
use super::monitor::Monitor;
use super::opening::{Assembly, Opening};
use super::runner::{Prepared, Runner, prepare};
use super::worker::{self, Bed};
use crate::error::Error;
use crate::graph::Plan;
use crate::network::Mail;
use crate::sync::{JoinHandle, ThreadBuilder};

type Work = Box<dyn FnOnce(&Bed, &Control) + Send>;

/// The plan's threads come first, then the monitor, and in a cluster the control thread.
pub(super) fn start(
    mut plan: Plan,
    clock: Clock,
) -> Result<(Arc<Control>, Vec<JoinHandle<()>>), Error> {
    let opening = Opening::new(&mut plan.settings)?;
    let (workers, sinks, monitor) = (plan.settings.workers, plan.own_threads, plan.threads());
    let (readers, is_clustered) = (plan.readers().len(), opening.assembly.is_some());
    let beds = (0..=monitor + usize::from(is_clustered))
        .map(|index| Bed::new(is_clustered && (index < workers || index > monitor)));
    let beds: Vec<_> = beds.collect();
    let wakers = beds.iter().map(Bed::waker).collect();
    let Prepared { control, runners, cluster } = prepare(plan, opening, clock, wakers)?;

    let (mut posts, mut control_thread) = (Vec::new(), None);
    if let Some((Assembly { pending, network }, errands)) = cluster {
        let started = pending.start(workers + 1, beds[monitor + 1].waker());
        let (opened, connections) = started.map_err(|cause| Error::failure(None, cause))?;
        posts = opened;
        control_thread =
            posts.pop().zip(Some(ControlThread { network, connections, errands, thread: workers }));
    }
    let mut shares: Vec<Vec<Runner>> = (0..monitor).map(|_| Vec::new()).collect();
    runners.into_iter().for_each(|runner| shares[runner.thread].push(runner));

    let (mut posts, mut all) = (posts.into_iter(), Vec::<(&str, Work)>::new());
    for (index, runners) in shares.into_iter().enumerate() {
        let role = match index.checked_sub(workers) {
            None => "worker",
            Some(other) if other < sinks => "sink",
            Some(other) if other < sinks + readers => "read",
            Some(_) => "store",
        };
        let post = posts.next();
        let work = move |bed: &Bed, control: &Control| {
            worker::work(runners, (index, bed), post.map(|open| Mail::new(open())), control);
        };
        all.push((role, Box::new(work)));
    }
    // It only looks on, and would give the models in `races` twenty times the orders to try.
    if !cfg!(test) {
        all.push(("watch", Box::new(|bed, control| Monitor::default().watch(bed, control))));
    }
    if let Some((open, control_thread)) = control_thread {
        all.push(("envoy", Box::new(move |_, control| control_thread.serve(open(), control))));
    }

    let (job, mut threads) = (tracing::info_span!("job", workers), Vec::new());
    for (index, ((role, work), bed)) in all.into_iter().zip(beds).enumerate() {
        let span = tracing::info_span!(parent: &job, "worker", index, role);
        let shared = Arc::clone(&control);
        control.thread_starting();
        let started = ThreadBuilder::new().name(format!("highwater-{role}")).spawn(move || {
            bed.claim();
            span.in_scope(|| work(&bed, &shared));
            shared.thread_ended();
        });
        threads.push(started.map_err(no_thread).inspect_err(|_| control.abort(None))?);
    }
    Ok((control, threads))
}
