//! Compiles the Rust blocks of the manual's pages on optional features, which this package forwards.

#[cfg(feature = "cluster")]
#[doc = include_str!("../../docs/cluster.md")]
mod cluster {}

#[cfg(feature = "kafka")]
#[doc = include_str!("../../docs/kafka.md")]
mod kafka {}

#[cfg(feature = "parquet")]
#[doc = include_str!("../../docs/parquet.md")]
mod parquet {}

#[cfg(feature = "postgres")]
#[doc = include_str!("../../docs/postgres.md")]
mod postgres {}
