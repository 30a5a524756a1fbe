//! Tests of whole pipelines, through the public API.

mod files;
