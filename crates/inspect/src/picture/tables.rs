//! The page's tables of operators and partitions.

use std::cmp::Reverse;
use std::fmt;

use super::diagram::{Diagram, Node};
use super::text::{Count, Html, Rate, time, watermark};
use crate::words::Roughly;
use crate::{OperatorSnapshot, PartitionSnapshot, PartitionState, Snapshot};

/// A source's partitions after this many are folded away.
const PARTITIONS_IN_VIEW: usize = 10;
/// And after this many left out, so that a directory of files cannot make the page huge.
const PARTITIONS_LISTED: usize = 1000;

/// A heading, and the cell under it.
type Column<T> = (&'static str, fn(&T) -> String);

const OPERATOR_COLUMNS: &[Column<OperatorSnapshot>] = &[
    ("Watermark", |it| watermark(it.watermark)),
    ("Waits for", |it| or_blank(it.waits_for.map(time))),
    ("Rate", |it| Rate(it.rate).to_string()),
    ("In", |it| Count(it.records_in).to_string()),
    ("Out", |it| Count(it.records_out).to_string()),
    ("Late", |it| Count(it.late).to_string()),
    ("Windows", |it| Count(it.open_windows).to_string()),
    ("Keys", |it| Count(it.keys).to_string()),
    ("Timers", |it| Count(it.timers).to_string()),
    ("Waiting", |it| Count(it.waiting_records).to_string()),
    ("Bytes in memory", |it| Count(it.memory_bytes).to_string()),
    ("On disk", |it| Count(it.disk_bytes).to_string()),
    ("Misses", |it| {
        or_blank(
            it.misses.saturating_mul(100).checked_div(it.lookups).map(|share| format!("{share}%")),
        )
    }),
    ("Busy", |it| Roughly(it.busy).to_string()),
    ("Blocked", |it| Roughly(it.blocked).to_string()),
];

const PARTITION_COLUMNS: &[Column<PartitionSnapshot>] = &[
    ("State", |it| state(it.state).to_owned()),
    ("Watermark", |it| watermark(it.watermark)),
    ("Silent for", |it| Roughly(it.silent_for).to_string()),
    ("Records", |it| Count(it.records).to_string()),
    ("Last timestamp", |it| or_blank(it.last_timestamp.map(time))),
    ("Backlog", |it| or_blank(it.backlog.map(Count))),
];

struct Row<'a, T> {
    name: &'a str,
    is_culprit: bool,
    remark: Option<&'a str>,
    item: &'a T,
}

pub(super) fn operators(
    f: &mut fmt::Formatter<'_>,
    snapshot: &Snapshot,
    diagram: &Diagram,
) -> fmt::Result {
    let rows = snapshot.operators.iter().zip(&diagram.nodes).map(|(item, node)| Row {
        name: &item.name,
        is_culprit: node.blame.is_some(),
        remark: item.description.as_deref(),
        item,
    });
    table(f, "Operator", OPERATOR_COLUMNS, &rows.collect::<Vec<_>>())
}

/// Culprits come first, and then those that time waits for, from the lowest watermark up.
pub(super) fn partitions(
    f: &mut fmt::Formatter<'_>,
    operator: &OperatorSnapshot,
    node: &Node,
) -> fmt::Result {
    let rows = operator.partitions.iter().enumerate().map(|(index, item)| Row {
        name: &item.name,
        is_culprit: node.culprits.binary_search(&index).is_ok(),
        remark: item.outage.as_deref(),
        item,
    });
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by_key(|Row { is_culprit, item, .. }| {
        let [ended, idle] = [PartitionState::Ended, PartitionState::Idle].map(|s| item.state == s);
        (!is_culprit, ended, idle, item.watermark, Reverse(item.silent_for))
    });
    let (listed, left_out) = rows.split_at(rows.len().min(PARTITIONS_LISTED));
    let (in_view, folded) = listed.split_at(listed.len().min(PARTITIONS_IN_VIEW));
    table(f, "Partition", PARTITION_COLUMNS, in_view)?;
    if folded.is_empty() {
        return Ok(());
    }
    writeln!(f, "<details><summary>{} more, slowest first</summary>", folded.len())?;
    table(f, "Partition", PARTITION_COLUMNS, folded)?;
    writeln!(f, "</details>")?;
    if !left_out.is_empty() {
        writeln!(f, "<p class=\"note\">Not listed: {} more.</p>", Count(left_out.len() as u64))?;
    }
    Ok(())
}

fn table<T>(
    f: &mut fmt::Formatter<'_>,
    first_heading: &str,
    columns: &[Column<T>],
    rows: &[Row<'_, T>],
) -> fmt::Result {
    write!(f, "<div class=\"scroll\"><table class=\"list\"><tr><th>{first_heading}")?;
    columns.iter().try_for_each(|(heading, _)| write!(f, "<th>{heading}"))?;
    for Row { name, is_culprit, remark, item } in rows {
        let start = if *is_culprit { "<tr class=\"culprit\"><td>► " } else { "<tr><td>" };
        write!(f, "\n{start}{}", Html(name))?;
        remark.iter().try_for_each(|it| write!(f, "<div class=\"note\">{}</div>", Html(it)))?;
        columns.iter().try_for_each(|(_, cell)| write!(f, "<td>{}", Html(cell(item))))?;
    }
    writeln!(f, "\n</table></div>")
}

fn or_blank(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

fn state(state: PartitionState) -> &'static str {
    match state {
        PartitionState::Active => "active",
        PartitionState::Idle => "idle",
        PartitionState::Paused => "paused",
        PartitionState::Blocked => "blocked",
        PartitionState::Ended => "ended",
    }
}
