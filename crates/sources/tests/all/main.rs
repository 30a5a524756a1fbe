//! Sources in whole pipelines.

mod untidy;
