//! Ties what waits, an operator or a paused partition, to the partition that it waits for.

use super::holder::{self, Verdict, partition_name};
use super::{Cause, Finding, cluster, graph, timestamps};
use crate::words::Roughly;
use crate::{OperatorSnapshot, PartitionState, Snapshot};

/// How many paused partitions are named. The rest are counted.
const NAMED: usize = 3;

/// Adds a finding for each culprit that `findings` does not yet account for.
pub(super) fn add_findings(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let operators = 0..snapshot.operators.len();
    if snapshot.is_in_event_time {
        for wait in operators.clone().filter_map(|at| follow_watermark(snapshot, at)) {
            add(findings, wait);
        }
        operators.clone().for_each(|at| add_pause(snapshot, at, findings));
    }
    operators.clone().filter_map(|at| outage(snapshot, at)).for_each(|it| add(findings, it));
    if findings.is_empty() {
        let holders = operators.clone().filter_map(|at| cluster::holder_of_others(snapshot, at));
        findings.extend(holders.map(|it| (vec![it.operator], it)).map(|(at, it)| finding(it, at)));
    }
    if findings.is_empty() {
        findings.extend(operators.filter_map(|at| empty_source(snapshot, at)));
    }
}

fn add(findings: &mut Vec<Finding>, new: Finding) {
    let is_beside_the_point = matches!(new.cause, Cause::Moving | Cause::Standing);
    if is_beside_the_point && findings.iter().any(|old| old.cause == Cause::Slow) {
        return;
    }
    let has_same_culprit = |old: &&mut Finding| {
        old.operator == new.operator
            && old.cause != Cause::Slow
            && (old.partition == new.partition || old.cause == new.cause)
    };
    match findings.iter_mut().find(has_same_culprit) {
        Some(old) if new.is_alarm && !old.is_alarm => *old = new,
        Some(_) => {}
        None => findings.push(new),
    }
}

/// What holds the watermark of the operator `at`, if that waits for one.
fn follow_watermark(snapshot: &Snapshot, at: usize) -> Option<Finding> {
    let waiter = &snapshot.operators[at];
    let due = waiter.waits_for?;
    let mut path = graph::path_of_watermark(snapshot, at);
    let source = &snapshot.operators[path[0]];
    let mut verdict = holder::judge_source(snapshot, path[0]);
    let mut is_stalled = snapshot.has_lasted(waiter.still_for);
    let doubt = verdict.partition.and_then(|index| {
        let doubt = timestamps::doubt_unit(&source.partitions[index])?;
        Some(format!("{}, {doubt}", partition_name(source, index)))
    });

    if let Some(elsewhere) = cluster::holder_elsewhere(snapshot, path[0], waiter) {
        verdict = elsewhere;
    } else if source.watermark.is_some_and(|sent| sent.has_passed(due)) {
        let words = format!("what is still on its way from {}", source.name);
        verdict =
            Verdict { cause: Cause::Moving, partition: None, words, has_lasted: false, ..verdict };
    } else if verdict.cause == Cause::Aligned {
        if let Some(pause) = judge_pause(snapshot, path[0]) {
            verdict = Verdict { words: format!("alignment: {}", pause.words), ..pause };
        }
    } else if let Some(words) = doubt
        && verdict.cause != Cause::Outage
        && snapshot.has_lasted(waiter.no_output_for)
    {
        // The watermark may well rise, only a thousand times too slowly.
        is_stalled = true;
        verdict = Verdict { cause: Cause::WrongUnit, words, has_lasted: true, ..verdict };
    }
    if verdict.operator != path[0] {
        path.insert(0, verdict.operator);
    }

    let watermark = match waiter.watermark {
        Some(watermark) => format!("its watermark is {watermark}, held by"),
        None => "it has no watermark yet, held back by".to_owned(),
    };
    let holding = match waiter.waiting_records {
        0 => String::new(),
        1 => " holds 1 record to keep it in order, and".to_owned(),
        many => format!(" holds {many} records to keep them in order, and"),
    };
    verdict.words =
        format!("{}{holding} waits for {due}; {watermark} {}", waiter.name, verdict.words);
    verdict.has_lasted &= is_stalled;
    Some(finding(verdict, path))
}

/// Tells what keeps partitions of the source `at` paused, whether or not an operator waits for them.
fn add_pause(snapshot: &Snapshot, at: usize, findings: &mut Vec<Finding>) {
    let Some(verdict) = judge_pause(snapshot, at) else { return };
    let laggard = (verdict.operator, verdict.partition);
    // A leap that does no more harm is not why the laggard is behind.
    let mut current = findings.iter_mut().filter(|old| old.is_alarm || old.cause != Cause::Leap);
    match current.find(|old| (old.operator, old.partition) == laggard) {
        Some(old) if old.cause == Cause::Aligned && old.path.contains(&at) => {}
        Some(old) => {
            let paused = pause_of(&snapshot.operators[at]).unwrap_or_default();
            old.text += &format!("; to stay aligned with it, {paused}");
            old.is_alarm |= verdict.has_lasted;
        }
        None => {
            let mut path = vec![verdict.operator, at];
            path.dedup();
            findings.push(finding(verdict, path));
        }
    }
}

/// Names the paused partitions of the source `at`, and judges the laggard of their group.
fn judge_pause(snapshot: &Snapshot, at: usize) -> Option<Verdict> {
    let source = &snapshot.operators[at];
    let group = group_of(source)?;
    let paused = pause_of(source)?;
    let members = snapshot.operators.iter().enumerate();
    let (_, operator, index) = members
        .filter(|(_, member)| group_of(member) == Some(group))
        .flat_map(|(operator, member)| {
            holder::awaited(member)
                .filter(|(_, it)| it.state != PartitionState::Paused)
                .filter(|(_, it)| it.records > 0 || it.watermark.is_some())
                .map(move |(index, it)| (it.watermark, operator, index))
        })
        .min()?;
    let laggard = holder::judge_partition(snapshot, operator, index);
    let words = format!("{paused}, as group {group:?} waits for {}", laggard.words);
    Some(Verdict { cause: Cause::Aligned, words, ..laggard })
}

fn group_of(source: &OperatorSnapshot) -> Option<&str> {
    Some(&source.timekeeping.as_ref()?.alignment.as_ref()?.0)
}

/// As in `source "clicks" has paused partitions 0, 1, 2 and 7 more`.
fn pause_of(source: &OperatorSnapshot) -> Option<String> {
    let mut paused = source.partitions.iter().filter(|it| it.state == PartitionState::Paused);
    let named = paused.by_ref().take(NAMED).map(|it| it.name.trim_start_matches("partition "));
    let named: Vec<_> = named.collect();
    let partitions = match (named.as_slice(), paused.count()) {
        ([], _) => return None,
        ([only], _) => format!("partition {only}"),
        (_, 0) => format!("partitions {}", named.join(", ")),
        (_, more) => format!("partitions {} and {more} more", named.join(", ")),
    };
    Some(format!("{} has paused {partitions}", source.name))
}

/// The longest outage of the source `at`, whether or not an operator waits for it.
fn outage(snapshot: &Snapshot, at: usize) -> Option<Finding> {
    let partitions = snapshot.operators[at].partitions.iter().enumerate();
    let unreachable = partitions.filter(|(_, it)| it.outage.is_some());
    let (index, _) = unreachable.min_by_key(|(_, it)| std::cmp::Reverse(it.silent_for))?;
    let verdict = holder::judge_partition(snapshot, at, index);
    let words = format!("nothing comes from {}", verdict.words);
    Some(finding(Verdict { words, ..verdict }, graph::path_to_waiter(snapshot, at)))
}

/// A source that has given nothing, so that nothing waits for it. It may just have had no input.
fn empty_source(snapshot: &Snapshot, at: usize) -> Option<Finding> {
    let source = &snapshot.operators[at];
    let has_ended = source.watermark == Some(highwater_time::Watermark::END);
    let is_empty = source.kind == "source" && source.records_out + source.late == 0 && !has_ended;
    let clause = match source.records_in {
        _ if !is_empty || !snapshot.has_lasted(snapshot.uptime) => return None,
        0 if graph::has_records_downstream(snapshot, at) => return None,
        0 if source.partitions.is_empty() && snapshot.is_in_cluster => return None,
        0 if source.partitions.is_empty() => "which has no partitions yet".to_owned(),
        0 => format!("which has had no record in {}", Roughly(snapshot.uptime)),
        count => holder::all_unreadable(count),
    };
    let (cause, text) =
        (Cause::NeverStarted, format!("nothing comes from {}, {clause}", source.name));
    let is_alarm = source.records_in > 0;
    Some(Finding { cause, operator: at, partition: None, path: vec![at], text, is_alarm })
}

fn finding(verdict: Verdict, path: Vec<usize>) -> Finding {
    let Verdict { cause, operator, partition, words: text, has_lasted: is_alarm } = verdict;
    Finding { cause, operator, partition, path, text, is_alarm }
}
