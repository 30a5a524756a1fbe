//! Finds a tiny payment that is directly followed by a large one, and looks up the card's owner.

use std::time::Duration;

use highwater::{BoxError, Pipeline, Timestamp, WatermarkStrategy, sources};

#[derive(Clone, serde::Serialize, serde::Deserialize)]
struct Payment {
    card: u32,
    second: i64,
    cents: u64,
}

/// Stands for a request to a database.
async fn owner_of(card: u32) -> Result<String, BoxError> {
    Ok(format!("the owner of card {card}"))
}

fn main() -> Result<(), BoxError> {
    let payments = [(1, 0, 50), (2, 5, 90_000), (1, 20, 70_000)]
        .map(|(card, second, cents)| Payment { card, second, cents });

    let pipeline = Pipeline::new();
    pipeline
        .source(sources::iter(payments))
        .try_timestamps(|payment| Ok(Timestamp::from_secs(payment.second)?))
        .watermarks(WatermarkStrategy::monotonous())
        .key_by(|payment| payment.card)
        .pattern("probe", |payment| payment.cents < 100)
        .next("large", |payment| payment.cents > 50_000)
        .within(Duration::from_secs(60))
        .matches()
        .filter_map(|found| found.last("large").map(|payment| payment.card))
        .map_async(owner_of)
        .results()
        .for_each(|owner| println!("call {owner}"));
    pipeline.run()?;
    Ok(())
}
