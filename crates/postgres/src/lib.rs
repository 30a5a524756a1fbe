//! A PostgreSQL sink for highwater.

#![cfg(feature = "client")]

mod connection;
mod round;
mod row;
mod sink;
mod statements;

pub use sink::PostgresSink;
