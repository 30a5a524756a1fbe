//! Puts a job's snapshot together from its operators' panels.

use std::sync::Arc;
use std::time::Duration;

use highwater_inspect::{OperatorSnapshot, Sample, Snapshot};

use crate::observe::Node;

/// A rate is measured over this long at least, once the job is as old.
const RATE_SPAN: Duration = Duration::from_secs(2);

/// The operators that tasks run, each after its inputs.
pub(super) fn operators(nodes: &[Arc<Node>], now: Duration) -> Vec<OperatorSnapshot> {
    // By node: the positions of the operators whose records come out of it.
    let mut outputs: Vec<Vec<usize>> = Vec::new();
    let mut operators = Vec::new();
    for node in nodes {
        let feeds = node.inputs().into_iter().filter_map(|input| outputs.get(input));
        let mut inputs: Vec<usize> = feeds.flatten().copied().collect();
        inputs.sort_unstable();
        inputs.dedup();
        if !node.operator_metrics.has_meters() {
            outputs.push(inputs);
            continue;
        }
        let mut operator = OperatorSnapshot::default();
        (operator.name, operator.kind, operator.id) =
            (node.to_string(), node.kind.into(), node.id());
        (operator.inputs, operator.late) = (inputs, node.totals().late);
        operator.description = node.description.get().cloned();
        operator.partly_late = node.totals().partly_late;
        node.operator_metrics.fill(&mut operator, now);
        outputs.push(vec![operators.len()]);
        operators.push(operator);
    }
    operators
}

/// The operators' counts at two earlier times, the older first.
#[derive(Default)]
pub(super) struct Rates([(Duration, Vec<u64>); 2]);

impl Rates {
    pub fn fill(&mut self, snapshot: &mut Snapshot) {
        let (Self([older, newer]), now) = (self, snapshot.uptime);
        if snapshot.is_finished {
            *older = Default::default();
        } else if now >= newer.0 + RATE_SPAN {
            let counts = snapshot.operators.iter().map(|operator| operator.records_in).collect();
            *older = std::mem::replace(newer, (now, counts));
        }
        let seconds = now.saturating_sub(older.0).as_secs_f64();
        for (index, operator) in snapshot.operators.iter_mut().enumerate() {
            let records = operator.records_in.saturating_sub(*older.1.get(index).unwrap_or(&0));
            operator.rate = if seconds > 0.0 { records as f64 / seconds } else { 0.0 };
        }
    }
}

/// The whole run in a bounded number of samples, which grow further apart.
#[derive(Default)]
pub(super) struct History {
    samples: Vec<Sample>,
    doublings: u32,
}

impl History {
    const MOST: usize = 120;

    pub fn fill(&mut self, snapshot: &mut Snapshot) {
        let last = self.samples.last().map_or(Duration::ZERO, |it| it.uptime);
        if snapshot.uptime >= last + Duration::from_millis(900 << self.doublings) {
            self.samples.push(Sample::of(snapshot));
        }
        if self.samples.len() == Self::MOST {
            self.samples = self.samples.iter().skip(1).step_by(2).copied().collect();
            self.doublings += 1;
        }
        snapshot.history.clone_from(&self.samples);
    }
}
