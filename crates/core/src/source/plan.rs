//! A source while the pipeline is being written.

use std::sync::Arc;

use highwater_time::{BoxError, TimeCharacteristic, TimestampAssigner, TimestampContext};
use parking_lot::Mutex;

use super::barriers::Barriers;
use super::feed::{Feed, PartitionId, SourceFeed};
use super::instance_merge::InstanceMerge;
use super::layers::decode::Decode;
use super::layers::layer::{Layer, Layered};
use super::layers::metadata::AddMetadata;
use super::layers::stamp::{RequireStamp, Stamp};
use super::outlets::{Outlet, Outlets};
use super::partitions::assignment::{PartitionAssigner, Sharing, instance_for};
use super::partitions::pacer::ReadPacer;
use super::partitions::ready::ReadyQueue;
use super::partitions::turns::Turns;
use super::task::SourceTask;
use super::time::moment::Clocks;
use super::time::segments::Segments;
use super::time::ticker::Ticker;
use super::time::timing::Timing;
use super::time::updates::ProgressUpdates;
use crate::connector::{RawRecord, ReadBatch, Source, Unreadable, WithMetadata};
use crate::flow::{BatchLimit, Build, Placement, StateHandle, Wakes};
use crate::graph::{Graph, Port};
use crate::observe::Node;
use crate::watermark::{Group, WatermarkStrategy};

/// A source and all that is to happen to its records inside their partitions.
pub struct SourcePlan<T> {
    feed: Box<dyn Feed<T>>,
    reader_has_timestamps: bool,
    is_local: bool,
    fills_one_core: bool,
    needs_one_worker: bool,
    pub strategy: Option<WatermarkStrategy<T>>,
    pub late: Option<Port<T>>,
    pub late_raw: Option<Port<RawRecord>>,
    pub tolerates_unreadable: bool,
    pub unreadable: Option<Port<Unreadable>>,
    /// A pointer, so that a source's code is compiled only for the types that sources have.
    install: fn(Self, &Graph, Arc<Node>, Port<T>),
}

impl<T: Send + 'static> SourcePlan<T> {
    pub fn new(source: impl Source<Item = T>) -> Self {
        Self {
            reader_has_timestamps: source.has_timestamps(),
            is_local: source.is_local(),
            fills_one_core: source.fills_one_core(),
            needs_one_worker: source.needs_one_worker(),
            feed: Box::new(SourceFeed::new(source)),
            strategy: None,
            late: None,
            late_raw: None,
            tolerates_unreadable: false,
            unreadable: None,
            install: Self::add_to,
        }
    }

    /// Forgets the strategy and the late stream, which are of the old record type.
    pub fn decode<U: Send + 'static>(
        self,
        decode: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> SourcePlan<U> {
        let decode = Arc::new(decode);
        self.retyped(move |_| Decode(Arc::clone(&decode)))
    }

    pub fn stamp(self, assigner: impl TimestampAssigner<T>, node: Arc<Node>) -> Self {
        let assigner = Arc::new(assigner);
        self.layered(move |id| {
            let cx = TimestampContext::new(node.metrics(id.name.clone()));
            Stamp { assigner: Arc::clone(&assigner), cx, state: None }
        })
    }

    fn layered<L: Layer<T, T>>(
        mut self,
        make: impl FnMut(&PartitionId) -> L + Send + 'static,
    ) -> Self {
        let (strategy, late) = (self.strategy.take(), self.late.take());
        Self { strategy, late, ..self.retyped(make) }
    }

    /// Forgets the strategy and the late stream, which are of the old record type.
    pub fn with_metadata(self, stream: Arc<str>) -> SourcePlan<WithMetadata<T>> {
        self.retyped(move |partition| AddMetadata::new(&stream, partition))
    }

    fn retyped<U: Send + 'static, L: Layer<T, U>>(
        self,
        make: impl FnMut(&PartitionId) -> L + Send + 'static,
    ) -> SourcePlan<U> {
        let Self {
            feed,
            reader_has_timestamps,
            is_local,
            fills_one_core,
            needs_one_worker,
            late_raw,
            tolerates_unreadable,
            unreadable,
            ..
        } = self;
        let feed = Box::new(Layered { inner: feed, make });
        let (strategy, late) = (None, None);
        SourcePlan {
            feed,
            reader_has_timestamps,
            is_local,
            fills_one_core,
            needs_one_worker,
            strategy,
            late,
            late_raw,
            tolerates_unreadable,
            unreadable,
            install: SourcePlan::add_to,
        }
    }

    /// Adds the source to the graph, with `main` as its output.
    pub fn install(self, graph: &Graph, node: Arc<Node>, main: Port<T>) {
        (self.install)(self, graph, node, main);
    }

    fn add_to(self, graph: &Graph, node: Arc<Node>, main: Port<T>) {
        if let Some(Err(problem)) = self.strategy.as_ref().map(WatermarkStrategy::check) {
            graph.refuse(&node, problem);
        }
        let number = graph.add_source(self.fills_one_core);
        let alignment = self.strategy.as_ref().and_then(|strategy| strategy.alignment.as_ref());
        let group = alignment.map(|(name, _)| graph.alignment_group(name));
        graph.add_head(move |build| self.build(number, group, &node, &main, build));
    }

    fn build(
        mut self,
        number: usize,
        group: Option<Group>,
        node: &Arc<Node>,
        main: &Port<T>,
        build: &mut Build<'_>,
    ) {
        if self.reader_has_timestamps && build.settings.time == TimeCharacteristic::Event {
            self = self.layered(|_| RequireStamp);
        }
        *self.feed.base().discarded_fields() = build.settings.discarded_fields().to_vec();
        self.feed.base().set_helpers(build.helpers.clone());
        let feed = Arc::new(Mutex::new(self.feed));
        let (timing, descriptor) = match build.settings.time {
            TimeCharacteristic::Ingestion => (Timing::of_clock(), "a source in ingestion time"),
            TimeCharacteristic::Processing => (Timing::none(), "a source in processing time"),
            _ => (
                Timing::of_records(
                    self.strategy.unwrap_or_else(WatermarkStrategy::none),
                    build.settings.shortcuts.skim,
                ),
                "a source in event time",
            ),
        };
        let alignment = group.zip(timing.strategy.alignment.as_ref().map(|&(_, drift)| drift));
        let mut threads: Vec<_> = build.threads(Placement::EveryWorker).collect();
        if let Some(&reader) = build.readers.get(&number) {
            threads[instance_for(number, 0, build.settings.workers)] = reader;
        }
        let connect = |&thread: &usize| {
            let (sender, receiver) = crossbeam_channel::unbounded();
            ((sender, build.wakers[thread].clone()), receiver)
        };
        let (instances, assignments): (_, Vec<_>) = threads.iter().map(connect).unzip();
        let pacer = ReadPacer::new(assignments.len());
        let sharing = match (build.settings.process(), build.settings.processes()) {
            (process, processes) if self.is_local || processes == 1 => {
                Sharing::Local { process, processes }
            }
            (0, processes) => Sharing::Leads { processes },
            (process, processes) => {
                let (sender, deals) = crossbeam_channel::unbounded();
                build.deals.insert(number, sender);
                Sharing::Follows { process, processes, deals }
            }
        };
        let process = sharing.saved_as();
        let mut partition_assigner = Some(PartitionAssigner::new(
            instances,
            (number, self.needs_one_worker),
            sharing,
            build.shared_merge.clone(),
        ));
        let is_alone = build.settings.processes() == 1;
        let wakes = is_alone.then(|| Arc::new(Wakes::new(threads.len())));
        let lineage = build.source_lineage(wakes.clone());
        build.add_task(Placement::EveryWorker, &lineage, threads, |build| {
            let local = if self.is_local { ", local to each process" } else { "" };
            build.describe(
                node,
                format_args!("{descriptor}, {}{local}", timing.strategy.describe()),
            );
            let main = main.build(build);
            build.sources.insert(number, (Arc::clone(&lineage), std::mem::take(&mut build.fed)));
            let outlets = Outlets {
                merge: InstanceMerge::new(number, wakes.clone(), build),
                segments: Segments::new(),
                highest: None,
                main: Outlet::new(Some(main)),
                late: Outlet::new(self.late.as_ref().map(|port| port.build(build))),
                unreadable: Outlet::new(self.unreadable.as_ref().map(|port| port.build(build))),
                late_raw: Outlet::new(self.late_raw.as_ref().map(|port| port.build(build))),
                tolerates_unreadable: self.tolerates_unreadable,
                bundles: build.settings.shortcuts.bundle.is_on(true),
                instance: node.new_instance(),
                meter: node.operator_metrics.add_meter(),
            };
            Box::new(SourceTask {
                feed: Arc::clone(&feed),
                partition_assigner: partition_assigner.take(),
                assignments: assignments[build.instance].clone(),
                receipt: None,
                barriers: Barriers {
                    state_handle: StateHandle::new(node, "source", descriptor.into(), build),
                    is_resuming: build.is_resuming(),
                    process,
                    ..Barriers::default()
                },
                timing: timing.clone(),
                distances: node.operator_metrics.add_distances(timing.strategy.describe()),
                partitions: Vec::new(),
                turns: Turns {
                    ready: ReadyQueue::new(build.waker()),
                    pacer: pacer.join(build.instance, build.waker()),
                    is_ahead: false,
                    aligner: alignment
                        .as_ref()
                        .map(|(group, drift)| group.join(*drift, build.waker())),
                    has_partitions: false,
                    is_draining: false,
                    is_local: self.is_local,
                    needs_one_worker: self.needs_one_worker,
                    last_reads: None,
                },
                ticker: Ticker::new(timing.strategy.needs_ticks(), build),
                read_size: BatchLimit::new(build),
                clocks: Clocks::default(),
                read_batch: ReadBatch::new(self.reader_has_timestamps),
                found: ProgressUpdates {
                    changes: Vec::new(),
                    late: self.late.as_ref().map(|_| Vec::new()),
                },
                outlets,
            })
        });
    }
}
