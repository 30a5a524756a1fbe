//! Groups each user's clicks into visits, which end after half an hour without one.

use std::time::Duration;

use highwater::sources::Files;
use highwater::{BoxError, Pipeline, Session, Timestamp, WatermarkStrategy};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Click {
    at: Timestamp,
    user: String,
}

const CLICKS: &str = "at,user
2027-01-16T09:00:00Z,ada
2027-01-16T09:05:00Z,bo
2027-01-16T09:20:00Z,ada
2027-01-16T11:00:00Z,ada";

fn main() -> Result<(), BoxError> {
    let pipeline = Pipeline::new();
    pipeline
        .source(Files::in_memory("clicks.csv", CLICKS).csv::<Click>())
        .timestamps(|click| click.at)
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(Duration::from_secs(60)))
        .key_by_ref(|click| &click.user)
        .window(Session::with_gap(Duration::from_secs(30 * 60)))
        .aggregate(|a| a.count())
        .sort_by_time(|visit| visit.key.clone())
        .for_each(|visit| println!("{} from {}: {}", visit.key, visit.start, visit.value));
    pipeline.run()?;
    Ok(())
}
