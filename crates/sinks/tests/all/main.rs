//! Sinks in whole pipelines.

mod channels;
mod csv_rows;
mod durability;
mod files;
mod refusals;
mod restarts;
