//! Waits ten seconds for records that are out of order, and keeps those that come later still.

use std::time::Duration;

use highwater::{BoxError, Pipeline, Timestamp, Tumbling, WatermarkStrategy, sinks, sources};

fn main() -> Result<(), BoxError> {
    // Each number is both a record and its time in seconds. 55 is out of order, and 30 is late.
    let seconds = [20, 62, 55, 75, 30];
    let (counts, too_late) = (sinks::Collector::new(), sinks::Collector::new());

    let pipeline = Pipeline::new();
    let (on_time, late) = pipeline
        .source(sources::iter(seconds))
        .try_timestamps(|second| Ok(Timestamp::from_secs(*second)?))
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(Duration::from_secs(10)))
        .split_late();
    on_time
        .window(Tumbling::of(Duration::from_secs(60)))
        .aggregate(|a| a.count())
        .map(|minute| minute.value)
        .sink(counts.clone());
    late.sink(too_late.clone());
    pipeline.run()?;

    println!("each minute: {:?}, late: {:?}", counts.take(), too_late.take());
    Ok(())
}
