//! Collects what the library warns of.

use std::cell::RefCell;
use std::fmt;
use std::sync::Once;

use tracing::{Event, Metadata, span};

thread_local! {
    static LINES: RefCell<Vec<String>> = RefCell::default();
}

/// The warnings that `run` causes on this thread.
pub fn warnings_during(run: impl FnOnce()) -> Vec<String> {
    // With a subscriber for one thread only, other tests could have a call site cached as unwanted.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| tracing::subscriber::set_global_default(Warnings).unwrap());
    LINES.take();
    run();
    LINES.take()
}

struct Warnings;

impl tracing::Subscriber for Warnings {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        *metadata.level() == tracing::Level::WARN
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &tracing::field::Field, value: &dyn fmt::Debug| {
            line += &format!("{field}={value:?} ");
        });
        LINES.with_borrow_mut(|lines| lines.push(line));
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }
    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
