//! The constructors of the built-in strategies.

use std::time::Duration;

use highwater_time::policies::{BoundedOutOfOrderness, NoWatermarks};

use super::WatermarkStrategy;

impl<T: 'static> WatermarkStrategy<T> {
    /// For partitions whose timestamps never descend: the watermark is the greatest one so far.
    pub fn monotonous() -> Self {
        Self::bounded_out_of_orderness(Duration::ZERO)
    }

    /// The watermark trails the greatest timestamp by `lag`. A record exactly `lag` behind is on
    /// time.
    pub fn bounded_out_of_orderness(lag: Duration) -> Self {
        Self::of_records(BoundedOutOfOrderness { lag })
    }

    /// No watermarks: windows fire only when the input ends.
    pub fn none() -> Self {
        Self::of_records(NoWatermarks)
    }
}
