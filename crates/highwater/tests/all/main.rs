//! Tests of whole pipelines, through the public API.

mod alignment;
mod assigners;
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
mod wall_clock;
mod windows;
