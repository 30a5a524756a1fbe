//! [`Stream`], and how operators attach to it. Its methods are in the modules below, by topic.

// Rustdoc lists the methods in this order, so the main ones come first.
mod source;
mod transform;

mod sinks;
mod split;

mod adjusted;
mod async_map;
mod broadcast;
mod firings;
mod metadata;
mod reassign;
mod sort;
mod stateless;
mod table;
mod timing;

use std::fmt;
use std::sync::Arc;

use highwater_core::Data;
use highwater_core::plumbing::{
    Build, Exchange, Graph, Node, Operator, Placement, Port, Router, SameWorker, SourcePlan, Stage,
};
use parking_lot::Mutex;

pub use async_map::{AsyncCall, AsyncMap, Failed};
pub use broadcast::Broadcast;
pub use sinks::SinkNode;
pub use split::Either;
pub use stateless::Emitter;
pub(crate) use table::TableSources;
pub(crate) use timing::{NextWindow, Repeats, Timing};

/// A flow of records of type `T`, with their timestamps and watermarks.
///
/// Each method uses the stream up and returns what follows it. To branch, [`clone`](Clone::clone)
/// it: both branches then get every record. Every stream must reach a sink.
///
/// Closures run on all workers at once, so they are `Fn + Send + Sync`. Records of one partition
/// that have the same key keep their order; no other order is promised unless you
/// [sort](Self::sort_by_time).
///
/// ```
/// use highwater::{Pipeline, sinks, sources};
///
/// let (some, all) = (sinks::Collector::new(), sinks::Collector::new());
/// let pipeline = Pipeline::new();
/// let words = pipeline.source(sources::iter(["high tide"])).flat_map(|line| line.split(' '));
/// words.clone().filter(|word| word.starts_with('t')).sink(some.clone());
/// words.map(str::to_uppercase).sink(all.clone());
///
/// pipeline.run()?;
/// assert_eq!(some.take(), ["tide"]);
/// assert_eq!(all.take(), ["HIGH", "TIDE"]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
#[must_use = "a stream must reach a sink: end it with `sink`, `for_each` or `discard`"]
pub struct Stream<T> {
    graph: Arc<Graph>,
    /// The operator that [`id`](Self::id) names, and the one that the records come out of.
    node: Arc<Node>,
    last: Arc<Node>,
    /// More than one after a union, which leaves merging to the next exchange: with idle inputs,
    /// merging in two stages gives other watermarks.
    ports: Vec<Port<T>>,
    timing: Timing,
    ticket: usize,
    /// Present while the stream comes straight from a source and has no reader.
    source: Mutex<Option<SourcePlan<T>>>,
}

/// Makes a part of each instance.
type Make<P> = Box<dyn Fn(&Build<'_>) -> Box<P> + Send>;

/// A stream that an operator has taken as its input.
pub(crate) struct Input<T> {
    pub graph: Arc<Graph>,
    pub node: Arc<Node>,
    pub timing: Timing,
    /// The exchange that the records come out of.
    pub exchange: Option<Arc<Exchange<T>>>,
    ports: Vec<Port<T>>,
}

impl<T: Send + 'static> Stream<T> {
    /// Names the operator that produces this stream, for checkpoints, errors and logs, so it goes
    /// before any `map` that follows. Ids are unique within a pipeline. Without one, an operator
    /// goes by its kind and its line in your source.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.node.set_id(id.into());
        self
    }

    /// Merges two streams of one pipeline. The watermark is the lower of the two, leaving out an
    /// input that is idle or has ended.
    #[track_caller]
    pub fn union(self, other: Self) -> Self {
        let mut input = self.attach("union");
        if Arc::ptr_eq(&input.graph, &other.graph) {
            input.timing = input.timing.and(&other.timing);
            input.node.add_input(&other.last);
            input.ports.extend(other.take_ports());
        } else {
            input.refuse("its streams belong to different pipelines; build both from one");
        }
        input.output(input.ports.clone(), "records")
    }

    /// Makes this the input of a new operator.
    #[track_caller]
    pub(crate) fn attach(self, kind: &'static str) -> Input<T> {
        let (graph, timing) = (Arc::clone(&self.graph), self.timing.clone());
        let node = graph.node(kind);
        node.add_input(&self.last);
        Input { node, graph, timing, exchange: None, ports: self.take_ports() }
    }

    #[track_caller]
    pub(crate) fn new_node(&self, kind: &'static str) -> Arc<Node> {
        self.graph.node(kind)
    }

    pub(crate) fn next_window(&self) -> Option<NextWindow> {
        self.timing.next_window.clone()
    }

    pub(crate) fn are_sessions(&self) -> bool {
        self.timing.are_sessions
    }

    pub(crate) fn of_sessions(mut self) -> Self {
        self.timing.are_sessions = true;
        self
    }

    pub(crate) fn with_next_window(mut self, next_window: NextWindow) -> Self {
        self.timing.next_window = Some(next_window);
        self
    }

    /// The operator that [`id`](Self::id) names.
    pub(crate) fn node(&self) -> Arc<Node> {
        Arc::clone(&self.node)
    }

    /// Has [`id`](Self::id) name an earlier operator, for what users see as one step.
    pub(crate) fn named_after(self, node: Arc<Node>) -> Self {
        Self { node, ..self }
    }

    fn take_ports(self) -> Vec<Port<T>> {
        self.install_source();
        self.graph.close_end(self.ticket);
        self.ports
    }

    fn install_source(&self) {
        if let Some(plan) = self.source.lock().take() {
            plan.install(&self.graph, Arc::clone(&self.node), self.ports[0].clone());
        }
    }

    /// Another output of the same operator.
    fn sibling<U>(&self, ports: Vec<Port<U>>, timing: Timing, contents: &'static str) -> Stream<U> {
        let last = Arc::clone(&self.last);
        Stream { last, ..Stream::new(&self.graph, &self.node, ports, timing, contents) }
    }
}

impl<T> Stream<T> {
    fn new(
        graph: &Arc<Graph>,
        node: &Arc<Node>,
        ports: Vec<Port<T>>,
        timing: Timing,
        contents: &'static str,
    ) -> Self {
        let ticket = graph.open_end(node, contents);
        let (graph, node) = (Arc::clone(graph), Arc::clone(node));
        Self {
            graph,
            last: Arc::clone(&node),
            node,
            ports,
            timing,
            ticket,
            source: Mutex::new(None),
        }
    }
}

impl<T: Clone + Send + 'static> Clone for Stream<T> {
    fn clone(&self) -> Self {
        self.install_source();
        self.ports.iter().for_each(Port::allow_branches);
        let clone = self.sibling(self.ports.clone(), self.timing.clone(), "records");
        [self.ticket, clone.ticket].into_iter().for_each(|ticket| self.graph.note_clone(ticket));
        clone
    }
}

impl<T> fmt::Debug for Stream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Stream({})", self.node)
    }
}

impl<T: Send + 'static> Input<T> {
    pub fn refuse(&self, problem: impl Into<String>) {
        self.graph.refuse(&self.node, problem);
    }

    pub fn require_event_time(&self) {
        if let Some(problem) = self.timing.problem() {
            self.graph.refuse_in_event_time(&self.node, problem);
        }
    }

    /// For an operator whose results wait for the watermark.
    pub fn hold_results(&mut self) {
        if !self.timing.live_sources.is_empty() {
            self.timing.held_by = Some(Arc::clone(&self.node));
        }
    }

    /// For a window, which would add up every firing of an earlier one.
    pub fn refuse_repeats(&mut self) {
        if let Some(Repeats { window, cure, .. }) = self.timing.repeats.take() {
            self.refuse(format!(
                "it would count the records of {window} again with each early result or update; \
                 {cure}, or `each_firing` if that is what you want"
            ));
        }
    }

    pub fn output<U>(&self, ports: Vec<Port<U>>, contents: &'static str) -> Stream<U> {
        Stream::new(&self.graph, &self.node, ports, self.timing.clone(), contents)
    }

    /// Brings all the input's channels together in a new task, without moving records by key.
    pub fn gather(self, placement: Placement) -> Self {
        let node = Arc::clone(&self.node);
        self.exchange(&node, placement, |build| SameWorker(build.instance))
    }

    /// Brings all the input's channels together in a new task. `routing` names the router.
    pub fn exchange<R: Router<T, Out: Send + 'static>>(
        self,
        routing: &Arc<Node>,
        placement: Placement,
        router: impl Fn(&Build<'_>) -> R + Clone + Send + 'static,
    ) -> Input<R::Out> {
        self.exchange_any(routing, placement, &|| {
            let router = router.clone();
            Box::new(move |build| Box::new(router(build)))
        })
    }

    fn exchange_any<U: Send + 'static>(
        self,
        routing: &Arc<Node>,
        placement: Placement,
        maker: &dyn Fn() -> Make<dyn Router<T, Out = U>>,
    ) -> Input<U> {
        let Self { graph, node, mut timing, ports, .. } = self;
        let (exchange, merged) = graph.exchange(&node, routing, placement);
        for (input, port) in ports.into_iter().enumerate() {
            let (exchange, router) = (Arc::clone(&exchange), maker());
            port.connect(move |build| exchange.sender(input, router(build), build));
        }
        (timing.repeats, timing.next_window) = (timing.repeats.map(Repeats::mixed), None);
        timing.are_sessions = false;
        Input { graph, node, timing, exchange: Some(exchange), ports: vec![merged] }
    }

    /// In a cluster, has the exchange just made reach all processes. It has this `placement`.
    pub fn across_processes(mut self, placement: Placement) -> Self
    where
        T: Data,
    {
        self.exchange.iter().for_each(|exchange| exchange.span_processes());
        self.timing.is_gathered = matches!(placement, Placement::FirstWorker);
        self
    }

    /// Runs the operator in the task of each of the input's ports.
    pub fn apply<O: Operator<In = T>>(
        &self,
        late: Option<Port<O::Late>>,
        make: impl Fn(&Build<'_>) -> O + Clone + Send + 'static,
    ) -> Stream<O::Out> {
        self.apply_any(late, &|| {
            let make = make.clone();
            Box::new(move |build| Box::new(make(build)))
        })
    }

    /// This part is compiled once for each type of record, and not for each closure.
    fn apply_any<U: Send + 'static, L: Send + 'static>(
        &self,
        late: Option<Port<L>>,
        maker: &dyn Fn() -> Make<dyn Operator<In = T, Out = U, Late = L>>,
    ) -> Stream<U> {
        let connect = |port: &Port<T>| {
            let out = Port::default();
            let (node, make, late, next) =
                (Arc::clone(&self.node), maker(), late.clone(), out.clone());
            port.connect(move |build| {
                let (next, late) = (next.build(build), late.as_ref().map(|late| late.build(build)));
                Box::new(Stage::new(make(build), &node, next, late, build))
            });
            out
        };
        self.output(self.ports.iter().map(connect).collect(), "records")
    }

    /// The stream of an operator's late records, and the port to give to [`apply`](Self::apply).
    pub fn late_output<L>(&self) -> (Port<L>, Stream<L>) {
        let port = Port::default();
        let timing = self.timing.late_from(&self.node);
        (port.clone(), Stream::new(&self.graph, &self.node, vec![port], timing, "late records"))
    }
}
