//! What a join asks of a stream that serves as its table.

use std::sync::Arc;

use highwater_core::plumbing::Node;
use highwater_time::Timestamp;

use super::adjusted::adjust;
use super::{Input, Stream, Timing};

pub(crate) struct TableSources {
    /// One that could hold the join back for ever.
    pub stalling: Option<Arc<Node>>,
    pub has_timestamps: bool,
    /// How many inputs of the next exchange it makes.
    pub inputs: usize,
    may_idle: bool,
    timing: Timing,
    /// One whose rows would come after every record.
    at_end: Option<Arc<Node>>,
}

impl<T: Send + 'static> Stream<T> {
    /// A table that will end needs no time: its rows count from the beginning, and the join waits
    /// for its end.
    pub(crate) fn as_table(&mut self) -> TableSources {
        let timing = &mut self.timing;
        let has_timestamps = timing.without_timestamps.is_none();
        if timing.live_sources.is_empty() {
            (timing.without_timestamps, timing.without_watermarks) = (None, None);
        }
        if !has_timestamps {
            // Such as totals and unmatched rows, which the end of their input has brought out.
            adjust(&mut self.ports, |rows, _| {
                let at_end = rows.iter_mut().filter(|(ts, _)| *ts == Timestamp::MAX);
                at_end.for_each(|(ts, _)| *ts = Timestamp::MIN);
            });
        }
        // A row replaces the one before, so an early result does no harm.
        timing.repeats = None;
        timing.live_sources.iter().for_each(|(source, _)| source.feed_table());
        let stalling = timing.live_sources.iter().find(|(_, lets_go)| !lets_go);
        TableSources {
            stalling: stalling.map(|(source, _)| Arc::clone(source)),
            has_timestamps,
            inputs: self.ports.len(),
            may_idle: stalling.is_none(),
            at_end: timing.at_end.take().filter(|_| has_timestamps),
            timing: timing.clone(),
        }
    }

    pub(crate) fn timing(&self) -> Timing {
        self.timing.clone()
    }
}

impl TableSources {
    /// Refuses a join that could wait for ever, or look into a table that is still loading.
    /// `input` has the table first, and then the `records`, and has come out of its exchange.
    pub fn check(self, input: &mut Input<impl Send + 'static>, records: Timing) {
        let is_among_records = |(it, _): &(Arc<Node>, _)| {
            records.live_sources.iter().any(|(own, _)| own.index == it.index)
        };
        // Otherwise the table ends when the records do.
        if !self.timing.sources.is_subset(&records.sources)
            || !self.timing.live_sources.iter().all(is_among_records)
        {
            input.exchange.iter().for_each(|exchange| exchange.expect_table(self.inputs));
        }
        input.require_event_time();
        let on_the_clock = "on the wall clock it would look into a table that is still loading; \
                            use event time";
        input.graph.refuse_on_the_clock(&input.node, on_the_clock.into());
        if let Some(node) = self.at_end {
            input.refuse(format!(
                "rows of its table come from {node} at the end of time, after every record; leave \
                 out the table's `timestamps`, or have that operator emit them sooner"
            ));
        }
        // Records from the table's own sources are idle when it is.
        let is_idle_alone = self.may_idle && self.timing.sources != records.sources;
        if let Some(node) = self.timing.held_by.filter(|_| is_idle_alone) {
            input.refuse(format!(
                "once its table is idle, the newest rows would stay in {node}; call \
                 `in_arrival_order` before a keyed function or running aggregate, or else give the \
                 table watermarks without `with_idleness` and call `wait_for_table`"
            ));
        }
        if let Some(source) = self.stalling {
            input.refuse(format!(
                "while its table from {source} has no change, every record would wait; add \
                 `with_idleness` to that source's watermarks, with a timeout longer than any pause \
                 in its loading, or call `wait_for_table` if it changes all the time"
            ));
        }
        if self.may_idle {
            input.timing.live_sources = records.live_sources;
        }
    }
}
