//! Prints an as-of join or a rolling aggregate of CSV files, for a comparison with SQL.

use std::io;
use std::time::Duration;

use highwater::sinks::JsonLines;
use highwater::sources::Files;
use highwater::{BoxError, Pipeline, Timestamp, WatermarkStrategy};
use serde::{Deserialize, Serialize};

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    id: u64,
    key: String,
    second: i64,
    value: i64,
}

fn main() -> Result<(), BoxError> {
    let (args, pipeline): (Vec<_>, _) = (std::env::args().skip(1).collect(), Pipeline::new());
    let by_key = |path: &str| {
        let rows = pipeline.source(Files::new(path).csv::<Row>());
        let rows = rows.try_timestamps(|row| Ok(Timestamp::from_secs(row.second)?));
        rows.watermarks(WatermarkStrategy::none()).key_by_ref(|row| &row.key)
    };
    let output = JsonLines::new(io::stdout());
    match &args.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["as_of", records, table] => {
            let rows = by_key(records).as_of_join(by_key(table)).left_outer();
            rows.map(|(record, row)| (record.id, row.map(|row| row.id))).sink(output)
        }
        ["rolling", records, seconds] => by_key(records)
            .rolling(Duration::from_secs(seconds.parse()?))
            .aggregate(|a| {
                let value = |row: &Row| row.value;
                (a.count(), a.sum(value), a.min(value), a.max(value), a.count_distinct(value))
            })
            .map(|(row, (count, sum, min, max, distinct))| (row.id, count, sum, min, max, distinct))
            .sink(output),
        _ => {
            return Err("usage: frames as_of RECORDS TABLE | frames rolling RECORDS SECONDS".into());
        }
    };
    Ok(pipeline.run().map(drop)?)
}
