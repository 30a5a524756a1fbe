//! How much of its input an operator never saw, because it or one before it started empty in a
//! restored job.

use std::sync::Arc;
use std::time::Duration;

use highwater_time::{BoxError, Clock, TimeCharacteristic, Timestamp};

use super::state_handle::MISSED_INPUT;
use super::{Batch, Build, StateHandle, Step};
use crate::observe::Node;

pub(super) struct MissedInput {
    /// No record that it missed, or that came from a partial result, was later than this.
    until: Option<Timestamp>,
    node: Arc<Node>,
    state_handle: StateHandle,
    /// Where its timestamps come from, if it starts empty.
    stampers: Vec<Arc<Node>>,
    /// All nodes before it. Once it is restored, only those with partial results.
    upstream: Vec<Arc<Node>>,
    /// How much later than its window's last instant a result is taken to be stamped.
    slack: Duration,
    /// When it was made, if timestamps are readings of the clock at the operator.
    now: Option<Timestamp>,
}

/// The nodes that lead to `node`, as far back as those that are a `barrier`.
fn before(node: &Node, build: &Build<'_>, barrier: impl Fn(&Node) -> bool) -> Vec<Arc<Node>> {
    let (mut found, mut next) = (Vec::<Arc<Node>>::new(), node.inputs());
    while let Some(index) = next.pop() {
        let input = &build.nodes[index];
        if !barrier(input) && found.iter().all(|known| known.index != index) {
            next.extend(input.inputs());
            found.push(Arc::clone(input));
        }
    }
    found
}

impl MissedInput {
    pub fn new(node: &Arc<Node>, starts_empty: bool, build: &mut Build<'_>) -> Option<Self> {
        let state_handle = StateHandle::new(node, MISSED_INPUT, "a timestamp".into(), build)?;
        let time = build.settings.time;
        let restamps =
            |it: &Node| it.kind == "reassign_timestamps" && time == TimeCharacteristic::Event;
        let stampers = if starts_empty { before(node, build, restamps) } else { Vec::new() };
        let upstream =
            if build.is_resuming() { before(node, build, |_| false) } else { Vec::new() };
        let now = (time == TimeCharacteristic::Processing).then(|| build.clock.now());
        // A result that is stamped anew may get its window's end.
        let is_restamped = now.is_some() || upstream.iter().any(|it| restamps(it));
        let (node, slack) = (Arc::clone(node), Duration::from_nanos(is_restamped.into()));
        Some(Self { until: None, node, state_handle, stampers, upstream, slack, now })
    }

    /// Every node before the operator has been restored by the time that it is.
    pub fn restore(&mut self) -> Result<(), BoxError> {
        let saved = self.state_handle.restore(|state| {
            state.entries().try_fold(None, |latest, next| Ok(latest.max(Some(next?))))
        })?;
        let read = self.stampers.drain(..).filter_map(|node| *node.read_until.lock()).max();
        self.until = read.map(|time| self.now.unwrap_or(time)).max(saved.flatten());
        self.upstream.retain(|node| node.partial_until.lock().is_some());
        Ok(())
    }

    /// Has the operator `mark` its results, and tells those after it before they get them.
    pub fn mark<T>(
        &mut self,
        results: &mut Batch<T>,
        clock: &Clock,
        mark: impl FnOnce(&mut Batch<T>, Timestamp) -> Timestamp,
    ) {
        // Asked each time, since a partial session has no end until it fires.
        let inherited = self.upstream.iter().filter_map(|node| *node.partial_until.lock()).max();
        self.until = self.until.max(inherited.map(|time| time.saturating_add(self.slack)));
        let Some(until) = self.until else { return };
        let mut reach = mark(results, until);
        if self.now.is_some() && results.iter().any(|&(ts, _)| ts <= reach) {
            reach = reach.max(clock.now());
        }
        let mut partial_until = self.node.partial_until.lock();
        *partial_until = Some(reach).max(*partial_until);
    }

    pub fn save(&self, step: &Step<'_>) -> Result<(), BoxError> {
        let save = |until| self.state_handle.save(step, |state| state.put::<Timestamp>(until));
        self.until.iter().try_for_each(save)
    }
}
