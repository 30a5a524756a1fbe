//! Connects the processes of one job, over timely dataflow's transport.
//!
//! Programs use [`Cluster`] through the `highwater` crate.

#![cfg(feature = "timely")]

mod cluster;
mod connection;
mod connector;
mod endpoint;
mod handshake;
mod hello;
mod line;
mod peers;
mod pending;

pub use cluster::Cluster;
