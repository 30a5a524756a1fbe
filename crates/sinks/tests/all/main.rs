//! Sinks in whole pipelines.

mod csv_rows;
mod files;
mod restarts;
