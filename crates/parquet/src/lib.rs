//! A Parquet source and sinks for highwater.

#![cfg(feature = "arrow")]

mod cells;
mod probe;
mod reader;
mod rows;
mod schema;
mod source;
mod writer;

pub use source::{ParquetSource, read, read_fields};
pub use writer::{ParquetFile, partitioned};
