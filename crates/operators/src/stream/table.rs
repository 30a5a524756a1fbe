//! What a join asks of a stream that serves as its table.

use std::sync::Arc;

use highwater_core::plumbing::Node;

use super::{Input, Stream};

pub(crate) struct TableSources {
    /// One that could hold the join back for ever.
    pub stalling: Option<Arc<Node>>,
    pub has_timestamps: bool,
    /// Why records would miss rows.
    problem: Option<String>,
}

impl<T> Stream<T> {
    /// A table that will end needs no time: its rows count from the beginning, and the join waits
    /// for its end.
    pub(crate) fn as_table(&mut self) -> TableSources {
        let timing = &mut self.timing;
        let has_timestamps = timing.without_timestamps.is_none();
        if timing.live_sources.is_empty() {
            (timing.without_timestamps, timing.without_watermarks) = (None, None);
        }
        // A row replaces the one before, so an early result does no harm.
        timing.repeats = None;
        timing.live_sources.iter().for_each(|(source, _)| source.feed_table());
        let stalling = timing.live_sources.iter().find(|(_, lets_go)| !lets_go);
        let may_idle = timing.live_sources.iter().any(|(_, lets_go)| *lets_go);
        let held = timing.ordered_by.as_ref().filter(|_| may_idle).map(|node| format!(
"once its table is idle, the newest rows would stay in {node}; call `in_arrival_order` before that operator"));
        let too_late = timing.at_end.as_ref().map(|node| format!(
"the rows of its table come from {node} at the end of time, after every record; leave out `at_end`, or the table's `timestamps`"));
        let stalling = stalling.map(|(source, _)| Arc::clone(source));
        TableSources { stalling, has_timestamps, problem: too_late.or(held) }
    }
}

impl TableSources {
    /// Refuses a join that could wait for ever, or look into a table that is still loading.
    pub fn check(self, input: &Input<impl Send + 'static>) {
        input.require_event_time();
        let on_the_clock = "on the wall clock it would look into a table that is still loading; \
                            use event time";
        input.graph.refuse_on_the_clock(&input.node, on_the_clock.into());
        self.problem.into_iter().for_each(|problem| input.refuse(problem));
        if let Some(source) = self.stalling {
            input.refuse(format!(
                "while its table from {source} has no change, every record would wait; add \
                 `with_idleness` to that source's watermarks, with a timeout longer than any pause \
                 in its loading, or call `wait_for_table` if it changes all the time"
            ));
        }
    }
}
