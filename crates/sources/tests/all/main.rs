//! Sources in whole pipelines.

mod acknowledging;
mod untidy;
