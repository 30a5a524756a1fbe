//! Tests of whole pipelines, through the public API.

mod adaptive_lag;
mod aggregates;
mod alignment;
mod assigners;
mod back_pressure;
mod calendar;
mod count_windows;
mod custom_generators;
mod files;
mod firings;
mod guards;
mod idleness;
mod intake;
mod joins;
mod lifecycle;
mod metadata;
mod model;
mod operators;
mod output_timestamps;
mod policies;
mod refusals;
mod support;
mod wall_clock;
mod warnings;
mod window_state;
mod windows;
