//! Fails an operator that has dropped too many late records because of one that leapt ahead.

use std::collections::BTreeSet;

use highwater_time::{BoxError, Timestamp, Watermark};

use super::Step;
use crate::observe::{MOST_LOST, Node};

/// Takes the times of the records that an instance of `node` has dropped at this watermark.
pub(super) fn check_dropped(
    node: &Node,
    step: &Step<'_>,
    dropped: &[Timestamp],
    watermark: Option<Watermark>,
) -> Result<(), BoxError> {
    let mut losses = node.losses.lock();
    if !losses.add(dropped) {
        return Ok(());
    }
    // A node's inputs have lower numbers, so each is visited once.
    let (mut upstream, mut partitions) = (BTreeSet::from([node.index]), Vec::new());
    while let Some(index) = upstream.pop_last() {
        let node = &step.nodes[index];
        if !node.accepts_loss() {
            match node.operator_metrics.partitions(index) {
                Some(found) => partitions.extend(found),
                None => upstream.extend(node.inputs()),
            }
        }
    }
    let complete = step.requests.control_thread.is_none();
    let Some((source, leap)) = losses.charge(&partitions, complete, watermark) else {
        return Ok(());
    };
    Err(format!(
        "in {}, {leap}, which has made {MOST_LOST} records late; correct that record and any like \
         it, or allow for them with `with_outliers`, and start again from before it, or else take the \
         late records with `split_late`, or accept their loss with `drop_late`",
        step.nodes[source]
    )
    .into())
}
