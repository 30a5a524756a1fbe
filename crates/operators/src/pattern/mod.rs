//! Sequences of conditions on a key's records, with the semantics of Flink's CEP library.

mod builder;
mod found;
mod matcher;
mod steps;

pub use builder::Pattern;
pub use found::Match;
pub use steps::AfterMatch;
