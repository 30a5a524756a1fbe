//! The watermarks of a source's partitions, and of a stream that gets new ones.

pub(super) mod moment;
pub(super) mod partition_watermark;
pub(super) mod retimer;
mod sampled_policy;
pub(super) mod segments;
pub(super) mod ticker;
pub(super) mod timing;
pub(super) mod updates;
