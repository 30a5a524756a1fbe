//! What an operator is told when an instance of it is made.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;

use crossbeam_channel::Sender;
use highwater_state::plumbing::{Spill, Storage};
use highwater_time::Clock;
use parking_lot::Mutex;

use super::{FileUses, Lineage, Path, Task, Wakes};
use crate::checkpoint::Restore;
use crate::connector::Helpers;
use crate::network::PartitionList;
use crate::observe::Node;
use crate::settings::Settings;
use crate::shared_merge::{Hold, SharedMerge};

/// Where the instances of a task run.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    EveryWorker,
    /// In a cluster, each other process has a stand-in that gets signals but no records.
    FirstWorker,
    /// One instance, on the numbered thread that follows the workers.
    OwnThread(usize),
}

/// Collects a job's tasks, and describes the one being made.
pub struct Build<'a> {
    pub settings: &'a Settings,
    pub clock: &'a Clock,
    /// Which of this process's instances of its task this is.
    pub instance: usize,
    placement: Placement,
    spill: Arc<Spill>,
    /// What the processes of a cluster must have in common, in words.
    pub(crate) outline: Vec<String>,
    /// What no other process of a cluster may write, each with the sink that writes it here.
    pub(crate) outputs: Vec<(String, String)>,
    pub(crate) files: Arc<Mutex<FileUses>>,
    pub(crate) nodes: Vec<Arc<Node>>,
    pub(crate) helpers: Option<Arc<Helpers>>,
    /// Where each source waits for process 0 to tell it the partitions.
    pub(crate) deals: BTreeMap<usize, Sender<(PartitionList, Hold)>>,
    /// The thread of each source that is read beside the workers.
    pub(crate) readers: BTreeMap<usize, usize>,
    /// Present in a job with checkpoints.
    pub(crate) restore: Option<Restore>,
    /// Where the watermarks come from, at this point of the chain.
    pub(crate) lineage: Arc<Lineage>,
    pub(crate) shared_merge: SharedMerge,
    /// The exchanges that the chain being built sends its watermarks to.
    pub(crate) fed: Vec<Arc<Lineage>>,
    /// For each source: its lineage, and the exchanges that its main output feeds.
    pub(crate) sources: BTreeMap<usize, (Arc<Lineage>, Vec<Arc<Lineage>>)>,
    paths: usize,
    pub(crate) thread: usize,
    heads: usize,
    /// By thread.
    pub(crate) wakers: &'a [Waker],
    /// Each with the thread it belongs on.
    pub(crate) tasks: Vec<(usize, Box<dyn Task>)>,
}

impl<'a> Build<'a> {
    pub(crate) fn new(
        settings: &'a Settings,
        clock: &'a Clock,
        wakers: &'a [Waker],
        spill: Arc<Spill>,
    ) -> Self {
        let tasks = Vec::new();
        Self {
            settings,
            clock,
            instance: 0,
            placement: Placement::EveryWorker,
            spill,
            outline: Vec::new(),
            outputs: Vec::new(),
            files: Arc::default(),
            nodes: Vec::new(),
            helpers: (settings.workers > 1 && !clock.is_virtual())
                .then(|| Arc::new(Helpers::new(&wakers[..settings.workers]))),
            deals: BTreeMap::new(),
            readers: BTreeMap::new(),
            restore: None,
            lineage: Arc::new(Lineage::Root((0, 0))),
            shared_merge: SharedMerge::default(),
            fed: Vec::new(),
            sources: BTreeMap::new(),
            paths: 0,
            thread: 0,
            heads: 0,
            wakers,
            tasks,
        }
    }

    /// This instance's number among those of all processes that share its task's keys, and how many
    /// those are.
    pub fn place(&self) -> (usize, usize) {
        let (settings, workers) = (self.settings, self.settings.workers);
        match self.placement {
            Placement::EveryWorker => {
                (settings.process() * workers + self.instance, settings.processes() * workers)
            }
            _ => (0, 1),
        }
    }

    pub fn storage(&self) -> Storage {
        Storage::new(&self.spill, self.place())
    }

    pub(crate) fn is_on_every_worker(&self) -> bool {
        matches!(self.placement, Placement::EveryWorker)
    }

    pub(crate) fn is_stand_in(&self) -> bool {
        matches!(self.placement, Placement::FirstWorker) && self.settings.process() > 0
    }

    /// Adds to the outline.
    pub(crate) fn describe(&mut self, node: &Node, detail: impl std::fmt::Display) {
        if self.instance == 0 && self.settings.network.is_some() {
            self.outline.push(format!("{node} as {detail}"));
        }
    }

    pub fn reserve_output(&mut self, node: &Node, output: String) {
        self.outputs.push((node.to_string(), output));
    }

    pub(crate) fn is_resuming(&self) -> bool {
        self.restore.as_ref().is_some_and(|restore| restore.is_resuming)
    }

    /// Wakes the thread of the task being made.
    pub(crate) fn waker(&self) -> Waker {
        self.wakers[self.thread].clone()
    }

    /// The threads of a task's instances.
    pub(crate) fn threads(&self, placement: Placement) -> std::ops::Range<usize> {
        let workers = self.settings.workers;
        match placement {
            Placement::EveryWorker => 0..workers,
            Placement::FirstWorker => 0..1,
            Placement::OwnThread(number) => workers + number..workers + number + 1,
        }
    }

    /// Numbers the task's next way out. Every instance is built in the same order.
    pub(crate) fn next_path(&mut self) -> Path {
        self.paths += 1;
        Path {
            id: (self.heads, self.paths),
            lineage: Arc::clone(&self.lineage),
            instance: self.instance,
        }
    }

    /// Builds a part of the chain whose watermarks owe nothing to those before it.
    pub(crate) fn with_new_watermarks<R>(&mut self, make: impl FnOnce(&mut Self) -> R) -> R {
        let root = Arc::new(Lineage::Root(self.next_path().id));
        let outer = std::mem::replace(&mut self.lineage, root);
        let fed = self.fed.len();
        let made = make(self);
        self.lineage = outer;
        self.fed.truncate(fed);
        made
    }

    /// The lineage of the source whose task is added next.
    pub(crate) fn source_lineage(&self, wakes: Option<Arc<Wakes>>) -> Arc<Lineage> {
        Arc::new(Lineage::Source((self.heads + 1, 0), wakes))
    }

    /// Once all tasks are built: has each source merge with those that every reader of it waits for.
    pub(crate) fn merge_sources(&self) {
        for (&source, (_, fed)) in &self.sources {
            let fed: Vec<_> = fed.iter().map(|exchange| exchange.roots()).collect();
            for (&other, (lineage, _)) in &self.sources {
                let root = lineage.roots();
                if other == source || !fed.is_empty() && fed.iter().all(|it| root.is_subset(it)) {
                    self.shared_merge.lock().merge_with(source, other, self.settings.processes());
                }
            }
        }
    }

    /// Makes one task, with an instance on each thread.
    pub(crate) fn add_task(
        &mut self,
        placement: Placement,
        lineage: &Arc<Lineage>,
        threads: impl IntoIterator<Item = usize>,
        mut make: impl FnMut(&mut Self) -> Box<dyn Task>,
    ) {
        self.heads += 1;
        self.placement = placement;
        for (instance, thread) in threads.into_iter().enumerate() {
            (self.instance, self.thread) = (instance, thread);
            (self.lineage, self.paths) = (Arc::clone(lineage), 0);
            self.fed.clear();
            let task = make(self);
            self.tasks.push((thread, task));
        }
    }
}
