//! Tests of whole pipelines, through the public API.

mod back_pressure;
mod files;
mod idleness;
mod intake;
mod lifecycle;
mod metadata;
mod model;
mod operators;
mod output_timestamps;
mod refusals;
mod support;
mod windows;
mod alignment;
mod assigners;
mod wall_clock;
