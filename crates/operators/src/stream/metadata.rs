//! Wrapping a source's records in their metadata.

use highwater_core::WithMetadata;
use highwater_core::plumbing::Port;

use super::Stream;

impl<T: Send + 'static> Stream<T> {
    /// Wraps each record of a source in its metadata, for [`timestamps`](Self::timestamps) and all
    /// that follows to use. Call this directly after [`source`](crate::Pipeline::source) or
    /// [`decode`](Self::decode).
    ///
    /// Partitions are numbered from 0 in the order that the source lists them. A partition's
    /// records are numbered from 1, and an unreadable one leaves a gap. The arrival is the job's
    /// clock at the read. A record keeps any timestamp it has.
    pub fn with_metadata(self, stream_name: impl Into<String>) -> Stream<WithMetadata<T>> {
        let plan = self.take_plan("with_metadata");
        if plan.as_ref().is_some_and(|plan| plan.strategy.is_some() || plan.late.is_some()) {
            let problem = "`with_metadata` must come before `watermarks` and `split_late`";
            self.graph.refuse(&self.node, problem);
        }
        let wrapped = self.sibling(vec![Port::default()], self.timing.clone(), "records");
        *wrapped.source.lock() = plan.map(|plan| plan.with_metadata(stream_name.into().into()));
        self.graph.close_end(self.ticket);
        wrapped
    }
}
