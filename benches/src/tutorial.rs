//! What the later steps of docs/tutorial.md keep from the earlier ones.

pub use std::time::Duration;

pub use highwater::sources::Files;
use highwater::{BoxError, Stream, Timestamp, Tumbling};
pub use highwater::{Pipeline, WatermarkStrategy, sinks};
use tempfile::TempDir;

/// That of step 1.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Sale {
    /// When it was made.
    pub at: Timestamp,
    /// Where it was made.
    pub shop: String,
    /// Its price.
    pub cents: u64,
}

/// That of step 2.
pub fn per_minute(sales: Stream<Sale>) -> Stream<(String, u64)> {
    sales
        .key_by(|sale| sale.shop.clone())
        .window(Tumbling::of(Duration::from_secs(60)))
        .aggregate(|a| a.sum(|sale| sale.cents))
        .id("minutes")
        .sort_by_time(|total| total.key.clone())
        .id("order")
        .map(|total| (total.key, total.value))
}

/// Moves to a new directory that has the tutorial's `sales.csv`.
pub fn enter() -> Result<TempDir, BoxError> {
    let page =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md"))?;
    let block = page.split("```").find_map(|it| it.strip_prefix("csv\n"));
    let folder = tempfile::tempdir()?;
    std::env::set_current_dir(&folder)?;
    std::fs::write("sales.csv", block.ok_or("the tutorial has no CSV")?)?;
    Ok(folder)
}
