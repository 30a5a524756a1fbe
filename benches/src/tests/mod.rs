//! Tests of the workloads and their command line. As integration tests they would have Cargo build
//! every binary of the package first.

mod checksums;
mod command_line;
mod many_partitions;
