//! Runs the manual's Rust blocks as doctests. They may use `highwater` and `serde`.
//!
//! In a page listed here, a block that is not Rust needs a fence with a language, such as `text`.
//! The pages on optional features are listed in `examples/src/manual.rs`.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {
        $(#[doc = include_str!(concat!("../../", $path))] mod $name {})*
    };
}

pages! {
    aggregates: "docs/aggregates.md",
    async_calls: "docs/async.md",
    checkpoints: "docs/checkpoints.md",
    connectors: "docs/connectors.md",
    contributing: "docs/CONTRIBUTING.md",
    files: "docs/files.md",
    formats: "docs/formats.md",
    joins: "docs/joins.md",
    memory: "docs/memory.md",
    patterns: "docs/patterns.md",
    readme: "README.md",
    replaying: "docs/replaying.md",
    state: "docs/state.md",
    process: "docs/process.md",
    sources_and_sinks: "docs/sources-and-sinks.md",
    testing: "docs/testing.md",
    tutorial: "docs/tutorial.md",
    time: "docs/time.md",
    time_examples: "docs/time-examples.md",
    troubleshooting: "docs/troubleshooting.md",
    windows: "docs/windows.md",
}
