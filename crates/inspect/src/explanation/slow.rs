//! Finds operators and sinks that are stuck or slow.

use super::{Cause, Finding, graph};
use crate::words::Roughly;
use crate::{OperatorSnapshot, PartitionSnapshot, PartitionState, Snapshot};

/// An operator that works for less of the time than this is not what holds a job back.
const BUSY_SHARE: f64 = 0.4;
/// Decoding what was read takes as long again.
const DISK_SHARE: f64 = 0.25;

pub(super) fn find(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    (0..snapshot.operators.len()).filter_map(|at| {
        Some(Finding {
            text: complaint(snapshot, at)?,
            cause: Cause::Slow,
            operator: at,
            partition: None,
            path: graph::path_to_waiter(snapshot, at),
            is_alarm: true,
        })
    })
}

/// A job that outgrows its memory is meant to slow down, so this is no alarm.
pub(super) fn on_disk(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    snapshot.operators.iter().enumerate().filter_map(|(at, operator)| {
        let share = operator.disk_wait.div_duration_f64(snapshot.uptime.max(operator.busy));
        let text = || {
            format!(
                "{} is held back by the disk, for {:.0}% of its time; it has {} MiB of state \
                 there and {} MiB in memory, so give the job more `memory` or a faster disk",
                operator.name,
                share * 100.0,
                operator.disk_bytes >> 20,
                operator.memory_bytes >> 20,
            )
        };
        (share >= DISK_SHARE && has_work_waiting(snapshot, at)).then(|| Finding {
            text: text(),
            cause: Cause::Disk,
            operator: at,
            partition: None,
            path: graph::path_to_waiter(snapshot, at),
            is_alarm: false,
        })
    })
}

pub(super) fn in_calls(snapshot: &Snapshot) -> impl Iterator<Item = Finding> {
    let waits =
        |(_, it): &(_, &OperatorSnapshot)| snapshot.has_lasted(it.calling_for) && it.calls > 0;
    snapshot.operators.iter().enumerate().filter(waits).map(|(at, operator)| Finding {
        text: format!(
            "{} has held the job back for {}, with {} calls in flight for {} records; check what it \
             calls, or raise its `concurrency`",
            operator.name,
            Roughly(operator.calling_for),
            operator.calls,
            operator.records_in_calls,
        ),
        cause: Cause::Calls,
        operator: at,
        partition: None,
        path: graph::path_to_waiter(snapshot, at),
        is_alarm: snapshot.has_lasted(operator.no_output_for),
    })
}

fn complaint(snapshot: &Snapshot, at: usize) -> Option<String> {
    let operator = &snapshot.operators[at];
    let name = &operator.name;
    if snapshot.has_lasted(operator.on_batch_for) {
        return Some(format!(
            "{name} has been on one batch for {}, and its thread does nothing else meanwhile; look \
             for a call in it that blocks or is slow",
            Roughly(operator.on_batch_for)
        ));
    }
    if snapshot.has_lasted(operator.not_ready_for) {
        return Some(format!(
            "{name} has not been ready for {}, and holds back all that feeds it; check what it \
             writes to",
            Roughly(operator.not_ready_for)
        ));
    }
    let slow = operator.slowness.as_ref()?;
    let is_bottleneck = snapshot.has_lasted(slow.lasted)
        && slow.busy_share >= BUSY_SHARE
        && has_work_waiting(snapshot, at);
    is_bottleneck.then(|| {
        format!(
            "{name} is slow: it takes {} for each record, and has been busy for {:.0}% of the last \
             {} while records wait; make it faster, or spread it over more `workers`, which takes \
             several partitions or keys",
            Roughly(slow.per_record),
            slow.busy_share * 100.0,
            Roughly(slow.lasted)
        )
    })
}

/// Whether records are queued for an operator, or unread in a source that feeds it.
fn has_work_waiting(snapshot: &Snapshot, at: usize) -> bool {
    let sent = graph::inputs(snapshot, at)
        .map(|input| snapshot.operators[input].records_out)
        .fold(0, u64::saturating_add);
    // The one record that it is working on does not wait.
    sent.saturating_sub(snapshot.operators[at].records_in) > 1
        || graph::with_upstream(snapshot, at).flat_map(|feeder| &feeder.partitions).any(has_unread)
}

fn has_unread(partition: &PartitionSnapshot) -> bool {
    match partition.state {
        PartitionState::Blocked => true,
        PartitionState::Active => !partition.is_dry && partition.records > 0,
        PartitionState::Idle | PartitionState::Paused | PartitionState::Ended => false,
    }
}
