//! The built-in watermark policies. Users choose one through `WatermarkStrategy`.

mod adaptive;
mod backlog;
mod bounded;
mod clocked;
mod greatest;
mod guards;
mod monotonous;

pub use adaptive::AdaptiveLag;
pub use backlog::{LimitedDelay, LogAppendTime};
pub use bounded::{BoundedOutOfOrderness, NoWatermarks};
pub use clocked::{LagAndDelay, LagAndLull, LagAndWallClock};
pub use guards::{GuardState, Guards};
pub use monotonous::{Monotonous, OnDescending};
