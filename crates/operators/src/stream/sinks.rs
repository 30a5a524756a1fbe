//! The methods that end a stream.

use std::fmt;
use std::sync::Arc;

use highwater_core::plumbing::{
    AtLeastOnce, Delivery, ExactlyOnce, Node, Placement, Port, SinkStage,
};
use highwater_core::{Sink, SinkContext, TwoPhaseSink};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::{Input, Stream};

/// # Sinks
impl<T: Send + 'static> Stream<T> {
    /// Sends every record to `sink`, which runs on a thread of its own and may block. After a
    /// restart, the records since the last checkpoint come again.
    #[track_caller]
    pub fn sink(self, sink: impl Sink<T>) -> SinkNode {
        self.sink_on_own_thread(AtLeastOnce(sink))
    }

    /// Like [`sink`](Self::sink), for a sink whose output neither lacks nor repeats a record after
    /// a restart. Records become visible with each checkpoint, or without those at the end.
    #[track_caller]
    pub fn sink_exactly_once(self, sink: impl TwoPhaseSink<T>) -> SinkNode {
        self.sink_on_own_thread(ExactlyOnce::new(sink))
    }

    #[track_caller]
    fn sink_on_own_thread(self, sink: impl Delivery<T>) -> SinkNode {
        let (input, output) = (self.attach("sink"), sink.exclusive_output());
        if let Some(path) = sink.output_file() {
            input.graph.writes_file(&input.node, path);
        }
        let (placement, sink) = (input.graph.own_thread(), Mutex::new(Some(sink)));
        input.end_in(placement, output, move |_| {
            sink.lock().take().expect("one thread has one instance")
        })
    }

    /// Gives each worker a sink of its own, made from the worker's number, which is unique in a cluster. This is the fastest way
    /// out, as no record changes thread, but a sink that blocks here stalls its worker.
    #[track_caller]
    pub fn sink_per_worker<S: Sink<T>>(
        self,
        make: impl Fn(usize) -> S + Send + Sync + 'static,
    ) -> SinkNode {
        self.attach("sink")
            .end_in(Placement::EveryWorker, None, move |worker| AtLeastOnce(make(worker)))
    }

    /// Calls `f` with every record, on a thread of its own. It may block.
    #[track_caller]
    pub fn for_each(self, mut f: impl FnMut(T) + Send + 'static) -> SinkNode {
        self.try_for_each(move |record| {
            f(record);
            Ok(())
        })
    }

    /// Like [`for_each`](Self::for_each), but an error stops the job.
    #[track_caller]
    pub fn try_for_each(
        self,
        f: impl FnMut(T) -> Result<(), BoxError> + Send + 'static,
    ) -> SinkNode {
        self.sink(ClosureSink(f))
    }

    /// Drops every record, on purpose. They do not count as written.
    pub fn discard(self) {
        self.take_ports();
    }
}

impl<T: Send + 'static> Input<T> {
    fn end_in<S: Delivery<T>>(
        self,
        placement: Placement,
        exclusive_output: Option<String>,
        make: impl Fn(usize) -> S + Send + Sync + 'static,
    ) -> SinkNode {
        let Self { node, timing, ports, .. } = self.gather(placement);
        let (make, handle) = (Arc::new(make), SinkNode(Arc::clone(&node)));
        ports[0].connect(move |build| {
            let processes = if timing.is_gathered { 1 } else { build.settings.processes() };
            // It would get nothing here, and must not open an output that process 0 is writing.
            if build.settings.process() >= processes {
                return Port::default().build(build);
            }
            exclusive_output.iter().for_each(|output| build.reserve_output(&node, output.clone()));
            let (make, instance) = (Arc::clone(&make), build.place().0);
            let has_timestamps = timing.has_timestamps(build.settings.time);
            Box::new(SinkStage::new(
                move || make(instance),
                &node,
                has_timestamps,
                processes,
                build,
            ))
        });
        handle
    }
}

/// A sink that has been added to a pipeline.
pub struct SinkNode(Arc<Node>);

impl SinkNode {
    /// Names the sink, as [`Stream::id`] names an operator.
    pub fn id(self, id: impl Into<String>) -> Self {
        self.0.set_id(id.into());
        self
    }
}

impl fmt::Debug for SinkNode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SinkNode({})", self.0)
    }
}

struct ClosureSink<F>(F);

impl<T, F: FnMut(T) -> Result<(), BoxError> + Send + 'static> Sink<T> for ClosureSink<F> {
    #[inline]
    fn write(&mut self, record: T, _: &SinkContext<'_>) -> Result<(), BoxError> {
        (self.0)(record)
    }
}
