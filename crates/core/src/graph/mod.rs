//! A pipeline before it runs: its operators, how they connect, and what is wrong with it.

mod port;

use std::collections::{BTreeMap, HashSet};
use std::panic::Location;
use std::path::PathBuf;
use std::sync::Arc;

use highwater_time::TimeCharacteristic;
use parking_lot::Mutex;

use crate::connector::PathTest;
use crate::error::Error;
use crate::exchange::Exchange;
use crate::flow::{Build, FileUses, Placement};
use crate::observe::Node;
use crate::settings::Settings;
use crate::watermark::Group;
pub use port::Port;

const CLONE: &str = "one of the copies";

/// Makes the instances of one task.
type Head = Box<dyn FnOnce(&mut Build<'_>) + Send>;

#[derive(Default)]
pub struct Graph(Mutex<Draft>);

#[derive(Default)]
struct Draft {
    plan: Plan,
    problems: Vec<(Arc<Node>, String)>,
    event_time_problems: Vec<(Arc<Node>, String)>,
    clock_problems: Vec<(Arc<Node>, String)>,
    checkpoint_problems: Vec<(Arc<Node>, String)>,
    /// The streams that nothing reads yet, by ticket.
    loose_ends: BTreeMap<usize, (Arc<Node>, &'static str)>,
    tickets: usize,
    output_files: Vec<(Arc<Node>, PathBuf)>,
}

/// A graph that has passed its checks.
#[derive(Default)]
pub(crate) struct Plan {
    pub settings: Settings,
    pub nodes: Vec<Arc<Node>>,
    pub heads: Vec<Head>,
    pub own_threads: usize,
    /// For each source, whether its one partition can keep a core busy.
    pub sources: Vec<bool>,
    pub files: Arc<Mutex<FileUses>>,
    pub alignment_groups: BTreeMap<Arc<str>, Group>,
}

impl Plan {
    /// The workers, the sinks' threads, the readers, and then the coordinator of checkpoints.
    pub fn threads(&self) -> usize {
        let others = self.own_threads + self.readers().len();
        self.settings.workers + others + usize::from(self.settings.checkpoints.is_some())
    }

    /// The sources that are read beside the workers, each with its thread. A worker that read one
    /// would still have its share of the keys, and the others would wait for it.
    pub fn readers(&self) -> BTreeMap<usize, usize> {
        let Self { settings, sources, .. } = self;
        // In a cluster, only workers can reach the other processes.
        let has_readers = settings.network.is_none()
            && settings.shortcuts.own_reader.is_on(sources.len() < settings.workers);
        let busy = (0..sources.len()).filter(|&source| has_readers && sources[source]);
        busy.zip(settings.workers + self.own_threads..).collect()
    }
}

impl Graph {
    pub fn configure<R>(&self, change: impl FnOnce(&mut Settings) -> R) -> R {
        change(&mut self.0.lock().plan.settings)
    }

    /// Adds an operator, named after its kind and the user's line until it gets an id.
    #[track_caller]
    pub fn node(&self, kind: &'static str) -> Arc<Node> {
        let nodes = &mut self.0.lock().plan.nodes;
        let node = Arc::new(Node::new(nodes.len(), kind, Location::caller()));
        nodes.push(Arc::clone(&node));
        node
    }

    /// Notes a reason not to start.
    pub fn refuse(&self, node: &Arc<Node>, problem: impl Into<String>) {
        self.0.lock().problems.push((Arc::clone(node), problem.into()));
    }

    /// Notes a reason not to start that the wall clock would take away.
    pub fn refuse_in_event_time(&self, node: &Arc<Node>, problem: String) {
        self.0.lock().event_time_problems.push((Arc::clone(node), problem));
    }

    /// Notes a reason not to start in ingestion or processing time.
    pub fn refuse_on_the_clock(&self, node: &Arc<Node>, problem: String) {
        self.0.lock().clock_problems.push((Arc::clone(node), problem));
    }

    /// Notes a reason not to start with checkpoints.
    pub fn refuse_with_checkpoints(&self, node: &Arc<Node>, problem: String) {
        self.0.lock().checkpoint_problems.push((Arc::clone(node), problem));
    }

    pub fn reads_files(&self, source: &Arc<Node>, reads: PathTest) {
        self.0.lock().plan.files.lock().inputs.push((Arc::clone(source), reads));
    }

    pub fn writes_file(&self, sink: &Arc<Node>, path: PathBuf) {
        self.0.lock().output_files.push((Arc::clone(sink), path));
    }

    pub(crate) fn alignment_group(&self, name: &Arc<str>) -> Group {
        self.0.lock().plan.alignment_groups.entry(Arc::clone(name)).or_default().clone()
    }

    /// Notes a stream that something must read, and returns a ticket to hand in once it does.
    pub fn open_end(&self, node: &Arc<Node>, contents: &'static str) -> usize {
        let mut draft = self.0.lock();
        draft.tickets += 1;
        let ticket = draft.tickets;
        draft.loose_ends.insert(ticket, (Arc::clone(node), contents));
        ticket
    }

    /// Says that a stream which nothing reads yet is one of several clones.
    pub fn note_clone(&self, ticket: usize) {
        self.0.lock().loose_ends.entry(ticket).and_modify(|(_, contents)| *contents = CLONE);
    }

    pub fn close_end(&self, ticket: usize) {
        self.0.lock().loose_ends.remove(&ticket);
    }

    /// A place for a task that may block.
    pub fn own_thread(&self) -> Placement {
        let plan = &mut self.0.lock().plan;
        plan.own_threads += 1;
        Placement::OwnThread(plan.own_threads - 1)
    }

    /// Starts a new task for `node`. What is sent into the exchange comes out of the port.
    pub fn exchange<T: Send + 'static>(
        &self,
        node: &Arc<Node>,
        routing: &Arc<Node>,
        placement: Placement,
    ) -> (Arc<Exchange<T>>, Port<T>) {
        if !Arc::ptr_eq(node, routing) {
            node.route_through(routing);
        }
        let ends = (Arc::new(Exchange::new(Arc::clone(routing), node, placement)), Port::default());
        let ((exchange, port), node) = (ends.clone(), Arc::clone(node));
        self.add_head(move |build| {
            let threads = build.threads(placement);
            build.add_task(placement, &exchange.lineage, threads, |build| {
                exchange.receiver(port.build(build), &node, build)
            });
        });
        ends
    }

    /// Returns its number.
    pub(crate) fn add_source(&self, fills_one_core: bool) -> usize {
        let sources = &mut self.0.lock().plan.sources;
        sources.push(fills_one_core);
        sources.len() - 1
    }

    pub(crate) fn add_head(&self, head: impl FnOnce(&mut Build<'_>) + Send + 'static) {
        self.0.lock().plan.heads.push(Box::new(head));
    }

    /// Empties the graph into a plan, or says why it cannot work.
    pub(crate) fn finish(&self) -> Result<Plan, Error> {
        let Draft {
            plan,
            mut problems,
            event_time_problems,
            clock_problems,
            checkpoint_problems,
            loose_ends,
            output_files,
            ..
        } = std::mem::take(&mut *self.0.lock());
        let is_event_time = plan.settings.time == TimeCharacteristic::Event;
        problems.extend(if is_event_time { event_time_problems } else { clock_problems });
        if plan.settings.checkpoints.is_some() {
            problems.extend(checkpoint_problems);
        }
        let refuse = |node: &Node, problem| Err(Error::invalid(Some(node.to_string()), problem));
        plan.settings.check().map_err(|problem| Error::invalid(None, problem))?;
        if let Some((node, problem)) = problems.into_iter().next() {
            return refuse(&node, problem);
        }
        if let Some((node, contents)) = loose_ends.into_values().next() {
            let advice = "end that stream with `sink`, `for_each` or `discard`";
            return refuse(
                &node,
                match contents {
                    CLONE => format!(
                        "its stream is cloned, and {CLONE} is never used; leave out a `clone`, or {advice}"
                    ),
                    _ => format!("its {contents} reach no sink; {advice}"),
                },
            );
        }
        let mut ids = HashSet::new();
        if let Some(node) = plan.nodes.iter().find(|n| n.id().is_some_and(|id| !ids.insert(id))) {
            return refuse(node, "another operator has the same id; give each its own".into());
        }
        plan.files.lock().may_resume = plan.settings.checkpoints.is_some();
        for (sink, path) in output_files {
            if let Err(problem) = plan.files.lock().claim(&sink, &path) {
                return refuse(&sink, problem);
            }
        }
        if plan.heads.is_empty() {
            return Err(Error::invalid(None, "the pipeline is empty; add a source".into()));
        }
        Ok(plan)
    }
}
