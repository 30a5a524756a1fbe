//! Wrapping a source's records in their metadata.

use highwater_core::WithMetadata;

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
        self.retype("with_metadata", |plan| plan.with_metadata(stream_name.into().into()))
    }
}
