//! Watermark strategies, and the alignment of partitions that run ahead.

mod alignment;
mod built_in;
mod guarded;
mod strategy;
mod tracker;

pub(crate) use alignment::{Aligner, Group};
pub(crate) use strategy::NO_POLICY;
pub use strategy::WatermarkStrategy;
pub(crate) use tracker::{Tracker, behind};
