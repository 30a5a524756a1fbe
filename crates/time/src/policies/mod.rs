//! The built-in watermark policies. Users choose one through `WatermarkStrategy`.

mod bounded;

pub use bounded::{BoundedOutOfOrderness, NoWatermarks};
