//! Pipelines, streams, windows and aggregates for highwater.
