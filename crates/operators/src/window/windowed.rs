//! A stream that has been cut into windows, and waits to hear what to compute.

use std::fmt;
use std::sync::Arc;

use highwater_core::Data;

use super::setup::Setup;
use super::{WindowResult, Windows};
use crate::stream::Input;
use crate::{Aggregate, Aggregates, KeySelector, Stream};

/// A stream cut into windows. Finish it with [`aggregate`](Self::aggregate).
///
/// Late records are dropped, counted in the report and warned of through `tracing`, unless you
/// [split them off](Self::split_late).
#[must_use = "windows do nothing without `aggregate`"]
pub struct WindowedStream<T, S, W> {
    setup: Setup<T, S>,
    windows: W,
    /// Has the pipeline refused if nothing is computed.
    loose_end: Stream<()>,
}

impl<T: Data, S: KeySelector<T>, W: Windows<T>> WindowedStream<T, S, W> {
    pub(crate) fn new(input: Input<T>, selector: Arc<S>, windows: W) -> Self {
        windows.problem().into_iter().for_each(|problem| input.refuse(problem));
        input.require_event_time();
        let loose_end = input.output(Vec::new(), "windows have no `aggregate`, so their records");
        Self { setup: Setup { input, selector, late: None }, windows, loose_end }
    }

    /// Returns these windows, and the stream of the records that come too late for them.
    pub fn split_late(mut self) -> (Self, Stream<T>) {
        let (port, late) = self.setup.input.late_output();
        if self.setup.late.replace(port).is_some() {
            self.setup.input.refuse("`split_late` was called twice; clone the late stream instead");
        }
        (self, late)
    }

    /// Computes a value for each key and window, holding one accumulator rather than the records.
    ///
    /// `choose` returns a built-in aggregate, one of your own, or a tuple of them, as in
    /// `|a| (a.count(), a.sum(|r| r.bytes))`.
    pub fn aggregate<A: Aggregate<T>>(
        self,
        choose: impl FnOnce(Aggregates<T>) -> A,
    ) -> Stream<WindowResult<S::Key, A::Out>> {
        self.loose_end.discard();
        self.windows.attach(self.setup, choose(Aggregates::new()))
    }
}

impl<T, S, W: fmt::Debug> fmt::Debug for WindowedStream<T, S, W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("WindowedStream").field(&self.windows).finish()
    }
}
