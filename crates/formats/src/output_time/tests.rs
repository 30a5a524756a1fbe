//! Each strategy on typed rows and on JSON rows.

use serde_json::value::RawValue;

use super::OutputTimestamp::{RecordEventTime, RowEventTime, RowIngestionTime};
use super::*;

const RECORD: Timestamp = Timestamp::from_nanos(1_700_000_000_120_000_000);
const NOW: Timestamp = Timestamp::from_nanos(1_700_000_060_000_000_000);

/// The row, with `NOW` in place of that time, and its milliseconds.
fn json(strategy: OutputTimestamp, row: &str) -> Result<(String, i64), String> {
    let (row, mut out) = (RawValue::from_string(row.into()).unwrap(), b"kept".to_vec());
    let time = strategy.stamp_json(&row, Some(RECORD), NOW, &mut out);
    let written = str::from_utf8(&out).unwrap().strip_prefix("kept").unwrap();
    assert_eq!(written.is_empty(), time.is_err());
    let millis = time.map_err(|error| error.to_string())?.as_millis();
    Ok((written.replace("\"2023-11-14T22:14:20Z\"", "NOW"), millis))
}

#[test]
fn each_strategy_picks_its_time_and_overwrites_the_ingestion_time() {
    let row = r#"{"meta":{"dt":"old","id":7},"dt":"1970-01-01T01:00:01.007999999+01:00"}"#;
    let kept = row.replace("\"old\"", "NOW");
    let overwritten = r#"{"meta":{"dt":NOW,"id":7},"dt":"2023-11-14T22:13:20.12Z"}"#;
    assert_eq!(json(RecordEventTime, row), Ok((overwritten.into(), 1_700_000_000_120)));
    assert_eq!(json(RowEventTime, row), Ok((kept.clone(), 1007)));
    assert_eq!(json(RowIngestionTime, row), Ok((kept, 1_700_000_060_000)));
}

#[test]
fn other_members_keep_their_order_and_text() {
    let members = r#""z":1.10,"big":123456789012345678901234567890,"a":{"dt":1e400,"b":-0}"#;
    let (written, _) = json(RowIngestionTime, &format!("{{{members}}}")).unwrap();
    assert_eq!(written, format!(r#"{{{members},"meta":{{"dt":NOW}}}}"#));
}

#[test]
fn null_escaped_and_repeated_members_are_set_once() {
    for row in [r#"{"dt":null,"meta":null}"#, r#"{"d\u0074":1,"meta":{"dt":1,"dt":2},"dt":2}"#] {
        let (written, _) = json(RecordEventTime, row).unwrap();
        assert_eq!(written, r#"{"dt":"2023-11-14T22:13:20.12Z","meta":{"dt":NOW}}"#);
    }
}

#[test]
fn a_bad_json_row_is_an_error_that_says_why() {
    for (row, reason) in [
        ("{}", "null or missing"),
        (r#"{"dt":null}"#, "null or missing"),
        (r#"{"dt":17}"#, "string, not \"17\""),
        (r#"{"dt":"2024-03-09T17:30:00"}"#, "`dt`: cannot read"),
        (r#"{"dt":"1969-12-31T23:59:59.9999Z"}"#, "from 1970 on"),
        (r#"{"dt":"1970-01-01T00:00:00Z","meta":[]}"#, "`meta` must be a JSON object"),
        ("[1]", "a row must be a JSON object"),
    ] {
        let error = json(RowEventTime, row).unwrap_err();
        assert!(error.contains(reason), "{row}: {error}");
    }
}

#[derive(Debug, PartialEq)]
struct Typed(Option<Timestamp>, Option<Timestamp>);

impl EventRow for Typed {
    fn event_time(&self) -> Option<Timestamp> {
        self.0
    }

    fn set_event_time(&mut self, time: Timestamp) {
        self.0 = Some(time);
    }

    fn set_ingestion_time(&mut self, time: Timestamp) {
        self.1 = Some(time);
    }
}

#[test]
fn typed_rows_follow_the_same_rules_and_survive_an_error() {
    let (own, early) = (Timestamp::EPOCH, Timestamp::from_nanos(-1));
    for (strategy, dt, record, picked, after) in [
        (RecordEventTime, Some(own), Some(RECORD), Some(RECORD), Typed(Some(RECORD), Some(NOW))),
        (RowEventTime, Some(own), Some(RECORD), Some(own), Typed(Some(own), Some(NOW))),
        (RowIngestionTime, None, None, Some(NOW), Typed(None, Some(NOW))),
        (RecordEventTime, Some(own), None, None, Typed(Some(own), None)),
        (RecordEventTime, Some(own), Some(early), None, Typed(Some(own), None)),
        (RowEventTime, None, Some(RECORD), None, Typed(None, None)),
    ] {
        let mut row = Typed(dt, None);
        assert_eq!((strategy.stamp(&mut row, record, NOW).ok(), row), (picked, after));
    }
}

#[test]
fn only_the_original_names_parse() {
    let names = ["FLINK_RECORD_EVENT_TIME", "ROW_EVENT_TIME", "ROW_INGESTION_TIME"];
    assert_eq!(names.map(|name| name.parse::<OutputTimestamp>().unwrap()), OutputTimestamp::ALL);
    let error = "row_event_time".parse::<OutputTimestamp>().unwrap_err().to_string();
    assert!(error.ends_with(&names.join(", ")), "{error}");
}
