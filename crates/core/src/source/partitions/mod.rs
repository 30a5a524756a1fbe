//! Which instance reads each partition, and which partition it reads next.

pub(super) mod assignment;
pub(super) mod pacer;
pub(super) mod partition;
pub(super) mod ready;
pub(super) mod turns;
