//! An operator's name and counters, shared by its instances.

use std::fmt;
use std::panic::Location;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use crossbeam_utils::CachePadded;
use highwater_time::{MetricGroup, Timestamp};
use parking_lot::Mutex;

use super::{Counter, Losses, Mailbox, OperatorMetrics, Totals};

/// One operator, source or sink as the user wrote it.
pub struct Node {
    pub index: usize,
    pub(crate) kind: &'static str,
    pub(crate) operator_metrics: OperatorMetrics,
    pub(crate) losses: Mutex<Losses>,
    /// Whether the program accepts the loss of its records to a leap.
    accepts_loss: AtomicBool,
    /// How many operators downstream have all the records they can use.
    pauses: AtomicUsize,
    /// One for each instance that answers queries.
    pub(crate) mailboxes: Mutex<Vec<Arc<Mailbox>>>,
    /// For a source: whether its records make a table.
    feeds_table: AtomicBool,
    /// The numbers of the nodes that feed it, which are lower than its own.
    inputs: Mutex<Vec<usize>>,
    written_at: &'static Location<'static>,
    id: Mutex<Option<String>>,
    parts: Mutex<Vec<(Arc<Self>, &'static str)>>,
    /// For a maker of timestamps that was restored: no record before the checkpoint was later.
    pub(crate) read_until: Mutex<Option<Timestamp>>,
    /// For an operator that has missed input: no result that is wrong or missing for that is later.
    pub(crate) partial_until: Mutex<Option<Timestamp>>,
    /// What a source said of the first gap that it found in this run.
    pub(crate) first_gap: OnceLock<String>,
    /// What an operator with state does, in words.
    pub(crate) description: OnceLock<String>,
    instances: Mutex<Vec<Arc<CachePadded<Counters>>>>,
}

impl Node {
    pub(crate) fn new(index: usize, kind: &'static str, at: &'static Location<'static>) -> Self {
        Self {
            index,
            kind,
            operator_metrics: OperatorMetrics::default(),
            losses: Mutex::default(),
            accepts_loss: AtomicBool::new(false),
            pauses: AtomicUsize::new(0),
            mailboxes: Mutex::default(),
            feeds_table: AtomicBool::new(false),
            inputs: Mutex::default(),
            written_at: at,
            id: Mutex::default(),
            parts: Mutex::default(),
            read_until: Mutex::default(),
            partial_until: Mutex::default(),
            first_gap: OnceLock::new(),
            description: OnceLock::new(),
            instances: Mutex::default(),
        }
    }

    pub(crate) fn id(&self) -> Option<String> {
        self.id.lock().clone()
    }

    pub fn set_id(&self, id: String) {
        for (part, name) in &*self.parts.lock() {
            part.set_id(format!("{id}/{name}"));
        }
        *self.id.lock() = Some(id);
    }

    /// Has another node, which users see as a part of this one, get an id from this one's.
    pub fn lend_id(&self, part: &Arc<Self>, name: &'static str) {
        self.parts.lock().push((Arc::clone(part), name));
    }

    pub fn accept_loss(&self) {
        self.accepts_loss.store(true, Ordering::Relaxed);
    }

    pub(crate) fn accepts_loss(&self) -> bool {
        self.accepts_loss.load(Ordering::Relaxed)
    }

    /// Begins or ends one pause. A source reads nothing during any.
    pub(crate) fn pause(&self, begins: bool) {
        self.pauses.fetch_add(if begins { 1 } else { usize::MAX }, Ordering::Release);
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.pauses.load(Ordering::Acquire) > 0
    }

    pub fn feed_table(&self) {
        self.feeds_table.store(true, Ordering::Relaxed);
    }

    pub(crate) fn feeds_table(&self) -> bool {
        self.feeds_table.load(Ordering::Relaxed)
    }

    pub fn add_input(&self, input: &Self) {
        self.inputs.lock().push(input.index);
    }

    /// Puts `router` between the node and its inputs.
    pub(crate) fn route_through(&self, router: &Self) {
        *router.inputs.lock() = std::mem::replace(&mut *self.inputs.lock(), vec![router.index]);
    }

    pub(crate) fn inputs(&self) -> Vec<usize> {
        self.inputs.lock().clone()
    }

    pub(crate) fn note_read_until(&self, time: Option<Timestamp>) {
        let mut read_until = self.read_until.lock();
        *read_until = time.max(*read_until);
    }

    pub(crate) fn metrics(&self, partition: Arc<str>) -> MetricGroup {
        MetricGroup::new(self.id().unwrap_or_else(|| self.to_string()).into(), partition)
    }

    pub(crate) fn new_instance(self: &Arc<Self>) -> Instance {
        let counters = Arc::default();
        self.instances.lock().push(Arc::clone(&counters));
        Instance { index: self.index, node: Arc::clone(self), counters }
    }

    pub(crate) fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.instances.lock().iter().for_each(|counters| totals += counters.totals());
        totals
    }
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id() {
            Some(id) => write!(f, "{} {id:?}", self.kind),
            None => {
                write!(f, "{} at {}:{}", self.kind, self.written_at.file(), self.written_at.line())
            }
        }
    }
}

/// One worker's copy of a node.
pub(crate) struct Instance {
    pub index: usize,
    pub node: Arc<Node>,
    pub counters: Arc<CachePadded<Counters>>,
}

#[derive(Default)]
pub(crate) struct Counters {
    pub read: Counter,
    pub late: Counter,
    pub partly_late: Counter,
    pub unreadable: Counter,
    pub written: Counter,
    pub gaps: Counter,
}

impl Counters {
    pub fn totals(&self) -> Totals {
        let Self { read, late, partly_late, unreadable, written, gaps } = self;
        Totals {
            read: read.get(),
            late: late.get(),
            partly_late: partly_late.get(),
            unreadable: unreadable.get(),
            written: written.get(),
            gaps: gaps.get(),
        }
    }
}
