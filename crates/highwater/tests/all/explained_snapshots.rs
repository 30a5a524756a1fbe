//! Snapshots that no quick job could make are explained too.

use std::time::Duration;

use highwater::inspect::{Cause, Snapshot};
use serde_json::json;

use crate::explanations::{CLICKS, NOON, TOTALS, alarm, assert_says};
use crate::support::*;

/// A snapshot as it might come from a file, an hour into a stall.
fn stalled(mut operators: serde_json::Value) -> Snapshot {
    for operator in operators.as_array_mut().unwrap() {
        operator["still_for"] = json!(secs(3600));
    }
    let snapshot =
        json!({"is_in_event_time": true, "stall_after": secs(5), "operators": operators});
    serde_json::from_value(snapshot).unwrap()
}

#[test]
fn ten_thousand_partitions_with_odd_names_make_one_short_line() {
    let partition =
        |n| json!({"name": format!("\u{1b}[2J\n{n}"), "is_dry": true, "silent_for": secs(9)});
    let waiter = json!({"name": TOTALS, "inputs": [0], "waits_for": at(NOON)});
    let partitions: Vec<_> = (0..10_000).map(partition).collect();
    let snapshot = stalled(json!([{"name": CLICKS, "partitions": partitions}, waiter, waiter]));
    let finding = alarm(&snapshot, Cause::NeverStarted, CLICKS, Some("\u{1b}[2J\n0"));
    assert_says(&finding, &[r"\u{1b}[2J\n0", "9999 more"]);
    let text = snapshot.explain().to_string();
    assert!(text.len() < 300 && !text.contains(char::is_control), "{text}");
}

#[test]
fn cycles_and_bad_positions_in_a_snapshot_are_passed_over() {
    let snapshot = stalled(json!([
        {"name": "a", "inputs": [0, 1, 99], "waits_for": at(NOON), "not_ready_for": Duration::MAX},
        {"name": "b", "inputs": [usize::MAX, 1, 0], "waits_for": at(NOON),
         "lag_advice": {"leaps": [{"partition": "gone"}]}},
    ]));
    let findings = snapshot.explain().findings;
    let paths: Vec<_> = findings.iter().map(|finding| (finding.cause, &*finding.path)).collect();
    assert_eq!(paths, [(Cause::Slow, &[0][..]), (Cause::NeverStarted, &[0]), (Cause::Leap, &[1])]);
}

#[test]
fn slowness_is_an_alarm_only_if_it_lasts_fills_the_time_and_keeps_records_waiting() {
    let is_stalled = |lasted, busy_share, is_dry| {
        let slowness = json!({"lasted": secs(lasted), "busy_share": busy_share});
        let snapshot = stalled(json!([
            {"name": CLICKS, "partitions": [{"records": 1, "is_dry": is_dry}]},
            {"name": "map", "inputs": [0], "slowness": slowness},
        ]));
        snapshot.explain().is_stalled()
    };
    assert!(is_stalled(5, 0.4, false));
    assert!(!is_stalled(4, 0.4, false));
    assert!(!is_stalled(5, 0.3, false));
    assert!(!is_stalled(5, 0.4, true));
}

#[test]
fn the_disk_is_named_if_an_operator_waits_for_it_much_and_records_wait_too() {
    let findings = |waited, is_dry| {
        let snapshot = stalled(json!([
            {"name": CLICKS, "partitions": [{"records": 1, "is_dry": is_dry}]},
            {"name": TOTALS, "inputs": [0], "busy": secs(100), "disk_wait": secs(waited), "disk_bytes": 3 << 20},
        ]));
        snapshot.explain().findings
    };
    let [finding] = &findings(40, false)[..] else { panic!("{:?}", findings(40, false)) };
    assert_eq!((finding.cause, finding.is_alarm), (Cause::Disk, false));
    assert_says(finding, &[TOTALS, "40%", "3 MiB", "`memory`"]);
    assert!(findings(10, false).is_empty() && findings(40, true).is_empty());
}
