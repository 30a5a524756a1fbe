//! Finding, opening and following files, in whole pipelines.

mod encodings;
mod finding;
mod following;
mod many;
mod recognising;
mod resuming;
mod rotating;
mod scene;
mod support;
