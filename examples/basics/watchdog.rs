//! Raises an alert for each sensor that has been silent for more than a minute.

use std::time::Duration;

use highwater::sources::Files;
use highwater::{BoxError, Pipeline, Timestamp, WatermarkStrategy};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Reading {
    at: Timestamp,
    sensor: String,
}

const READINGS: &str = "at,sensor
2027-01-16T09:00:00Z,boiler
2027-01-16T09:00:10Z,pump
2027-01-16T09:00:50Z,boiler
2027-01-16T09:01:40Z,boiler";

fn main() -> Result<(), BoxError> {
    let pipeline = Pipeline::new();
    pipeline
        // For a live file: Files::new("readings.csv").follow()
        .source(Files::in_memory("readings.csv", READINGS).csv::<Reading>())
        .timestamps(|reading| reading.at)
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(Duration::from_secs(5)))
        .key_by(|reading| reading.sensor.clone())
        .silences(Duration::from_secs(60))
        .for_each(|(sensor, since)| println!("{sensor} is silent since {since}"));
    pipeline.run()?;
    Ok(())
}
