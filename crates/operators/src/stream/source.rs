//! The methods that act inside a source's partitions.

use std::sync::Arc;

use highwater_core::plumbing::{Graph, Port, SourcePlan};
use highwater_core::{RawRecord, Source, Unreadable, WatermarkStrategy};
use highwater_time::{BoxError, Timestamp, TimestampAssigner, TimestampContext};

use super::stateless::SplitLate;
use super::{Stream, Timing};

/// # At the source
///
/// These methods act on each partition by itself, so they go after
/// [`Pipeline::source`](crate::Pipeline::source) and before any other operator or clone.
impl<T: Send + 'static> Stream<T> {
    #[track_caller]
    pub(crate) fn from_source(graph: &Arc<Graph>, source: impl Source<Item = T>) -> Self {
        let node = graph.node("source");
        if let Some(problem) = source.problem() {
            graph.refuse(&node, problem);
        }
        if let Some(reads) = source.input_files() {
            graph.reads_files(&node, reads);
        }
        if let Some(problem) = source.problem_with_checkpoints() {
            graph.refuse_with_checkpoints(&node, problem);
        }
        let timing = Timing {
            sources: [node.index].into(),
            live_sources: Vec::from_iter(
                source.is_live().then(|| (Arc::clone(&node), source.has_watermarks())),
            ),
            without_timestamps: (!source.has_timestamps()).then(|| Arc::clone(&node)),
            without_watermarks: (!source.has_watermarks()).then(|| Arc::clone(&node)),
            ..Timing::default()
        };
        let stream = Self::new(graph, &node, vec![Port::default()], timing, "records");
        *stream.source.lock() = Some(SourcePlan::new(source));
        stream
    }

    /// Turns each record into another before it can move its partition's watermark. A record for
    /// which `decode` fails is [unreadable](Self::skip_unreadable). Call this before
    /// [`watermarks`](Self::watermarks) and [`split_late`](Self::split_late).
    pub fn decode<U: Send + 'static>(
        self,
        decode: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.retype("decode", |plan| plan.decode(decode))
    }

    /// Gives each record its event time.
    pub fn timestamps(self, time: impl Fn(&T) -> Timestamp + Send + Sync + 'static) -> Self {
        self.try_timestamps(move |record| Ok(time(record)))
    }

    /// Gives each record its event time. A record for which `time` fails is
    /// [unreadable](Self::skip_unreadable).
    pub fn try_timestamps(
        self,
        time: impl Fn(&T) -> Result<Timestamp, BoxError> + Send + Sync + 'static,
    ) -> Self {
        self.timestamps_with(move |record, _, _| time(record))
    }

    /// Like [`try_timestamps`](Self::try_timestamps), but `time` also sees the timestamp that the
    /// record already carries, and its partition's name, backlog and metrics.
    pub fn timestamps_with(
        self,
        time: impl Fn(&T, Option<Timestamp>, &mut TimestampContext) -> Result<Timestamp, BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Self {
        self.timestamp_assigner(StatelessAssigner(time))
    }

    /// Gives each record its event time, with an assigner that has state for each partition.
    pub fn timestamp_assigner(mut self, assigner: impl TimestampAssigner<T>) -> Self {
        self.timing.without_timestamps = None;
        let node = Arc::clone(&self.node);
        self.replan("timestamps", |plan| plan.stamp(assigner, node))
    }

    /// Gives each partition a watermark. Watermarks that the source sends itself still count.
    pub fn watermarks(mut self, strategy: WatermarkStrategy<T>) -> Self {
        self.timing.without_watermarks = None;
        for (_, lets_go) in &mut self.timing.live_sources {
            *lets_go = strategy.lets_go_of_quiet_input();
        }
        self.replan("watermarks", |mut plan| {
            plan.strategy = Some(strategy);
            plan
        })
    }

    /// Skips unreadable records, and counts them in the report. By default the first one stops the
    /// job with an error that says where it is.
    pub fn skip_unreadable(self) -> Self {
        self.tolerate("skip_unreadable", None)
    }

    /// Returns the readable records and the unreadable ones, which are also counted in the report.
    pub fn split_unreadable(self) -> (Self, Stream<Unreadable>) {
        let port = Port::default();
        let timing =
            Timing { without_timestamps: Some(Arc::clone(&self.node)), ..Timing::default() };
        let unreadable = self.sibling(vec![port.clone()], timing, "unreadable records");
        (self.tolerate("split_unreadable", Some(port)), unreadable)
    }

    /// Returns the records that are on time and those that are behind the watermark.
    ///
    /// At the source this is the watermark of the record's own partition, which starts from the
    /// source's when the partition is new or has been idle. Nothing further on is then late, so the
    /// results are the same in every run and with any number of workers, unless you use an idle
    /// timeout or a policy that follows the clock. Anywhere else it is the watermark that has
    /// reached that point.
    ///
    /// A late record may travel ahead of the watermark that made it late.
    #[track_caller]
    pub fn split_late(self) -> (Self, Self) {
        if self.source.lock().as_ref().is_none_or(|plan| plan.late.is_some()) {
            let input = self.attach("split_late");
            input.require_event_time();
            let (port, late) = input.late_output();
            return (input.apply(Some(port), |_| SplitLate::default()), late);
        }
        if let Some(problem) = self.timing.problem() {
            self.graph.refuse_in_event_time(
                &self.node,
                format!("`split_late` cannot work yet: {problem}"),
            );
        }
        let port = Port::default();
        let late =
            self.sibling(vec![port.clone()], self.timing.late_from(&self.node), "late records");
        let on_time = self.replan("split_late", |mut plan| {
            plan.late = Some(port);
            plan
        });
        (on_time, late)
    }

    /// Accepts the loss of late records, however many. They are still counted in the report.
    ///
    /// Without this, the job fails once a single record that is far ahead of the others has made an
    /// operator drop 1,000 of them. The call holds for all that reads the stream or a clone of it,
    /// up to any [`reassign_watermarks`](Self::reassign_watermarks). It changes no result.
    pub fn drop_late(self) -> Self {
        self.last.accept_loss();
        self
    }

    /// Like [`split_late`](Self::split_late) at the source, but gives the late records as they were
    /// read, with their places, so that they can be saved and read again.
    #[track_caller]
    pub fn split_late_raw(self) -> (Self, Stream<RawRecord>) {
        if self.source.lock().as_ref().is_some_and(|plan| plan.late.is_some()) {
            self.graph.refuse(&self.node, "`split_late_raw` follows a `split_late`; keep one");
        }
        let port = Port::default();
        let raw_records =
            self.sibling(vec![port.clone()], self.timing.late_from(&self.node), "late records");
        let (on_time, late) = self
            .replan("split_late_raw", |mut plan| {
                plan.late_raw = Some(port);
                plan
            })
            .split_late();
        late.discard();
        (on_time, raw_records)
    }

    pub(super) fn retype<U>(
        self,
        method: &str,
        change: impl FnOnce(SourcePlan<T>) -> SourcePlan<U>,
    ) -> Stream<U> {
        let plan = self.take_plan(method);
        if plan.as_ref().is_some_and(|plan| plan.strategy.is_some() || plan.late.is_some()) {
            self.graph.refuse(
                &self.node,
                format!("`{method}` must come before `watermarks` and `split_late`"),
            );
        }
        let retyped = self.sibling(vec![Port::default()], self.timing.clone(), "records");
        *retyped.source.lock() = plan.map(change);
        self.graph.close_end(self.ticket);
        retyped
    }

    fn tolerate(self, method: &str, port: Option<Port<Unreadable>>) -> Self {
        if self.source.lock().as_ref().is_some_and(|plan| plan.unreadable.is_some()) {
            self.graph
                .refuse(&self.node, format!("`{method}` follows `split_unreadable`; keep one"));
        }
        self.replan(method, |mut plan| {
            (plan.tolerates_unreadable, plan.unreadable) = (true, port);
            plan
        })
    }

    fn replan(self, method: &str, change: impl FnOnce(SourcePlan<T>) -> SourcePlan<T>) -> Self {
        let plan = self.take_plan(method).map(change);
        *self.source.lock() = plan;
        self
    }

    fn take_plan(&self, method: &str) -> Option<SourcePlan<T>> {
        let plan = self.source.lock().take();
        if plan.is_none() {
            let problem = format!(
                "`{method}` acts on each partition, so it must come directly after `source`, before \
                 any operator or clone; to parse records first, use `decode` there, or to keep time by \
                 worker, `reassign_timestamps` and `reassign_watermarks`"
            );
            self.graph.refuse(&self.node, problem);
        }
        plan
    }
}

struct StatelessAssigner<F>(F);

impl<T, F> TimestampAssigner<T> for StatelessAssigner<F>
where
    F: Fn(&T, Option<Timestamp>, &mut TimestampContext) -> Result<Timestamp, BoxError>
        + Send
        + Sync
        + 'static,
{
    type State = ();

    fn start(&self, _: &mut TimestampContext) {}

    #[inline]
    fn assign(
        &self,
        (): &mut (),
        record: &T,
        existing: Option<Timestamp>,
        cx: &mut TimestampContext,
    ) -> Result<Timestamp, BoxError> {
        (self.0)(record, existing, cx)
    }
}
