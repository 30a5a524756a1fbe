//! Finding, opening and following files, in whole pipelines.

mod encodings;
mod finding;
mod following;
mod many;
mod resuming;
mod support;
