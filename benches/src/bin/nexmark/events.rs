//! The files of an auction site, as streams. A query names only the columns that it needs.

use std::path::Path;
use std::time::Duration;

use compact_str::CompactString;
use highwater::sources::Files;
use highwater::{Pipeline, Stream, Timestamp, WatermarkStrategy};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The suite's own.
const LAG: Duration = Duration::from_secs(4);

/// A row of one of the files.
pub trait Event: DeserializeOwned + Send + 'static {
    const FILE: &str;

    fn millis(&self) -> i64;
}

macro_rules! events {
    ($($name:ident in $file:literal { $($field:ident: $type:ty),+ })+) => {$(
        #[derive(Clone, Serialize, Deserialize)]
        pub struct $name {
            pub time: i64,
            $(pub $field: $type),+
        }

        impl Event for $name {
            const FILE: &str = $file;

            fn millis(&self) -> i64 {
                self.time
            }
        }
    )+};
}

events! {
    Person in "person.csv" { id: u64, name: CompactString, city: CompactString, state: CompactString }
    Auction in "auction.csv" {
        id: u64, item: CompactString, description: String, initial_bid: u64, reserve: u64,
        expires: i64, seller: u64, category: u64, extra: String
    }
    AuctionTerms in "auction.csv" { id: u64, expires: i64, seller: u64, category: u64 }
    Bid in "bid.csv" {
        auction: u64, bidder: u64, price: u64, channel: CompactString, url: String, extra: String
    }
    BidPrice in "bid.csv" { auction: u64, bidder: u64, price: u64 }
    BidText in "bid.csv" { auction: u64, bidder: u64, price: u64, extra: String }
    BidChannel in "bid.csv" { auction: u64, bidder: u64, price: u64, channel: CompactString }
    BidUrl in "bid.csv" { auction: u64, bidder: u64, price: u64, channel: CompactString, url: String }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Side {
    pub key: u64,
    pub value: CompactString,
}

pub struct Input<'a> {
    pub pipeline: &'a Pipeline,
    pub folder: &'a Path,
}

impl Input<'_> {
    pub fn read<T: Event>(&self) -> Stream<T> {
        self.pipeline
            .source(Files::new(self.folder.join(T::FILE)).csv::<T>())
            .try_timestamps(|event| Ok(Timestamp::from_millis(event.millis())?))
            .watermarks(WatermarkStrategy::bounded_out_of_orderness(LAG))
    }

    pub fn side(&self) -> Stream<Side> {
        self.pipeline.source(Files::new(self.folder.join("side.csv")).csv())
    }
}
