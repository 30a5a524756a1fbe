//! The 23 queries of Nexmark. Each row is a tuple, which is written as a JSON array.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::time::Duration;

use compact_str::CompactString;
use highwater::formats::TimeOptions;
use highwater::{
    Aggregate, Aggregates, Offset, Session, Sliding, Stream, Timestamp, Tumbling, WatermarkStrategy,
};
use serde::Serialize;

use crate::events::{
    Auction, AuctionTerms, Bid, BidChannel, BidPrice, BidText, BidUrl, Input, Person,
};

pub trait Row: Serialize + Send + 'static {}

impl<T: Serialize + Send + 'static> Row for T {}

const TEN_SECONDS: Duration = Duration::from_secs(10);
const DAY: Duration = Duration::from_secs(86_400);
const NANOSECOND: Duration = Duration::from_nanos(1);

fn at(millis: i64) -> Timestamp {
    Timestamp::clamped(i128::from(millis) * 1_000_000)
}

/// As in `2027-01-16` or `23:59`, in UTC.
fn printer(pattern: &'static str) -> impl Fn(Timestamp) -> String {
    let times = TimeOptions::new();
    move |time| times.print(time, pattern)
}

/// Every bid.
pub fn q0(input: &Input<'_>) -> Stream<impl Row + use<>> {
    input.read().map(|b: BidText| (b.auction, b.bidder, b.price, b.time, b.extra))
}

/// Every bid, in thousandths of a euro.
pub fn q1(input: &Input<'_>) -> Stream<impl Row + use<>> {
    input.read().map(|b: BidText| (b.auction, b.bidder, b.price * 908, b.time, b.extra))
}

/// The bids on some auctions.
pub fn q2(input: &Input<'_>) -> Stream<impl Row + use<>> {
    input.read::<BidPrice>().filter(|b| b.auction % 123 == 0).map(|b| (b.auction, b.price))
}

/// Who in three states sells in category 10?
pub fn q3(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let people = input.read::<Person>().filter(|p| ["CA", "ID", "OR"].contains(&&*p.state));
    let auctions = input.read::<AuctionTerms>().filter(|a| a.category == 10);
    let pairs = people.key_by(|p| p.id).join(auctions.key_by(|a| a.seller)).inner();
    pairs.map(|(p, a)| (p.name, p.city, p.state, a.id))
}

/// Each auction with the price and time of its highest bid. Of equal bids, the earlier wins.
fn winners(input: &Input<'_>) -> Stream<(AuctionTerms, u64, i64)> {
    let bids = input.read::<BidPrice>().key_by(|b| b.auction);
    (input.read::<AuctionTerms>().key_by(|a| a.id))
        .join_until(bids, |a| at(a.expires))
        .aggregate(|a| a.max(|b| (b.price, Reverse(b.time))))
        .filter_map(|(auction, best)| best.map(|(price, time)| (auction, price, time.0)))
}

/// The average winning price in each category.
pub fn q4(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (winners(input).key_by(|(auction, ..)| auction.category).running().at_end())
        .aggregate(|a| (a.sum(|(_, price, _)| *price), a.count()))
        .map(|(category, (sum, count))| (category, sum / count))
}

/// The auctions with the most bids in each sliding window.
pub fn q5(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<BidPrice>().key_by(|b| b.auction))
        .window(Sliding::of(TEN_SECONDS, Duration::from_secs(2)))
        .aggregate(|a| a.count())
        .across_keys(|a| a.max_with_ties(|bids| bids.value, |bids| (bids.key, bids.value)))
        .flat_map(|hottest| hottest.value)
}

/// Each winning price, averaged with the seller's ten before it.
pub fn q6(input: &Input<'_>) -> Stream<impl Row + use<>> {
    // The order is that of the bids, and an auction may run for any time after its winning one.
    (winners(input).reassign_timestamps(|(.., time), _| Ok(at(*time))))
        .reassign_watermarks(WatermarkStrategy::none())
        .key_by(|(auction, ..)| auction.seller)
        .rolling_records(11)
        .aggregate(|a| (a.sum(|(_, price, _)| *price), a.count()))
        .map(|((auction, ..), (sum, count))| (auction.seller, sum / count))
}

/// The bids at a window's top price, from its start up to and including its end.
pub fn q7(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let bids = input.read::<BidText>();
    let row = |b: BidText| (b.auction, b.bidder, b.price, b.time, b.extra);
    let windows = bids.clone().window(Tumbling::of(TEN_SECONDS));
    let tops = windows.aggregate(|a| a.max_with_ties(|b| b.price, BidText::clone)).map(|w| w.value);
    // A bid at a window's end comes an instant after that window's result.
    let at_ends = bids.filter(|b| b.time % 10_000 == 0).key_by(|b| b.price);
    let ties = (tops.clone().map(|top| top[0].price).key_by(|price| *price))
        .interval_join(at_ends, Offset::after(NANOSECOND)..=Offset::after(NANOSECOND))
        .inner();
    tops.flat_map(|top| top).union(ties.map(|(_, b)| b)).map(row)
}

/// The people who open an auction in the window in which they joined.
pub fn q8(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let windows = Tumbling::of(TEN_SECONDS);
    let auctions = input.read::<AuctionTerms>().key_by(|a| a.seller);
    let sellers = auctions.window(windows).aggregate(|a| a.count()).key_by(|seller| seller.key);
    let pairs = input.read::<Person>().key_by(|p| p.id).window_join(sellers, windows).inner();
    pairs.map(|pair| (pair.key, pair.value.0.name, pair.start.as_millis()))
}

/// Each auction with its winning bid.
pub fn q9(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<Auction>().key_by(|a| a.id))
        .join_until(input.read::<BidText>().key_by(|b| b.auction), |a| at(a.expires))
        .aggregate(|a| a.top_k_by(1, |b| (b.price, Reverse(b.time)), BidText::clone))
        .filter_map(|(auction, best)| Some((auction, best?.pop()?)))
        .map(|(a, b)| {
            let Auction { id, item, description, initial_bid, reserve, seller, category, .. } = a;
            let BidText { auction, bidder, price, .. } = b;
            (
                id,
                item,
                description,
                initial_bid,
                reserve,
                a.time,
                a.expires,
                seller,
                category,
                a.extra,
                auction,
                bidder,
                price,
                b.time,
                b.extra,
            )
        })
}

/// Every bid with the partition of its file.
pub fn q10(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let (day, minute) = (printer("%F"), printer("%H:%M"));
    input.read().map(move |b: BidText| {
        (b.auction, b.bidder, b.price, b.time, b.extra, day(at(b.time)), minute(at(b.time)))
    })
}

/// Each bidder's sessions.
pub fn q11(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<BidPrice>().key_by(|b| b.bidder))
        .window(Session::with_gap(TEN_SECONDS))
        .aggregate(|a| a.count())
        .map(|s| (s.key, s.value, s.start.as_millis(), s.end.as_millis()))
}

/// Each bidder's bids in windows of the wall clock. Its pipeline runs in processing time.
pub fn q12(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<BidPrice>().key_by(|b| b.bidder))
        .window(Tumbling::of(TEN_SECONDS))
        .aggregate(|a| a.count())
        .map(|w| (w.key, w.value, w.start.as_millis(), w.end.as_millis()))
}

/// Every bid with a value from the side file.
pub fn q13(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let side =
        input.side().broadcast(HashMap::new(), |all, row| _ = all.insert(row.key, row.value));
    input.read::<BidPrice>().join_broadcast(side, |b, side| {
        let value = side.get(&(b.auction % 10_000))?;
        Some((b.auction, b.bidder, b.price, b.time, value.clone()))
    })
}

/// The bids in a range of prices, with the time of day.
pub fn q14(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let euros = 1_000_000_001..50_000_000_000;
    input.read::<BidText>().filter(move |b| euros.contains(&(b.price * 908))).map(|b| {
        let label = match b.time / 3_600_000 % 24 {
            7 | 19 => "otherTime",
            8..=18 => "dayTime",
            _ => "nightTime",
        };
        let count = b.extra.bytes().filter(|&letter| letter == b'c').count();
        (b.auction, b.bidder, b.price * 908, label, b.time, b.extra, count)
    })
}

type Bands = (u64, Option<u64>, Option<u64>, Option<u64>);

/// A count of all bids, and of those with a low, a middling and a high price.
fn bands<A: Aggregate<BidChannel, Out = u64>>(
    a: Aggregates<BidChannel>,
    count: impl Fn() -> A,
) -> impl Aggregate<BidChannel, Out = Bands> {
    let band = |prices: std::ops::Range<u64>| a.filter(move |b| prices.contains(&b.price), count());
    (count(), band(0..10_000), band(10_000..1_000_000), band(1_000_000..u64::MAX))
}

fn counts((all, low, middling, high): Bands) -> [u64; 4] {
    [all, low.unwrap_or(0), middling.unwrap_or(0), high.unwrap_or(0)]
}

/// The bands of bids, bidders and auctions.
fn totals(a: Aggregates<BidChannel>) -> impl Aggregate<BidChannel, Out = (Bands, Bands, Bands)> {
    let bidders = bands(a, move || a.count_distinct(|b| b.bidder));
    (bands(a, move || a.count()), bidders, bands(a, move || a.count_distinct(|b| b.auction)))
}

/// The totals of each day.
pub fn q15(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let day = printer("%F");
    input.read().window(Tumbling::of(DAY)).aggregate(totals).map(move |w| {
        let [[a, b, c, d], [e, f, g, h], [i, j, k, l]] = <[_; 3]>::from(w.value).map(counts);
        (day(w.start), a, b, c, d, e, f, g, h, i, j, k, l)
    })
}

/// The totals of each channel and day.
pub fn q16(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let (day, minute) = (printer("%F"), printer("%H:%M"));
    (input.read::<BidChannel>().key_by_ref(|b| &b.channel))
        .window(Tumbling::of(DAY))
        .aggregate(|a| (a.max(|b| b.time), totals(a)))
        .map(move |w| {
            let [[a, b, c, d], [e, f, g, h], [i, j, k, l]] = <[_; 3]>::from(w.value.1).map(counts);
            (w.key, day(w.start), minute(at(w.value.0)), a, b, c, d, e, f, g, h, i, j, k, l)
        })
}

/// The prices of each auction and day.
pub fn q17(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let (day, price) = (printer("%F"), |b: &BidChannel| b.price);
    (input.read::<BidChannel>().key_by(|b| b.auction))
        .window(Tumbling::of(DAY))
        .aggregate(|a| (bands(a, move || a.count()), a.min(price), a.max(price), a.sum(price)))
        .map(move |w| {
            let ([all, low, middling, high], (_, min, max, sum)) = (counts(w.value.0), w.value);
            (w.key, day(w.start), all, low, middling, high, min, max, sum / all, sum)
        })
}

/// Each bidder's last bid on each auction.
pub fn q18(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<Bid>().key_by(|b| (b.bidder, b.auction)).running().at_end())
        .aggregate(|a| a.last(Bid::clone))
        .map(|(_, b)| (b.auction, b.bidder, b.price, b.channel, b.url, b.time, b.extra))
}

/// Each auction's ten highest bids.
pub fn q19(input: &Input<'_>) -> Stream<impl Row + use<>> {
    (input.read::<Bid>().key_by(|b| b.auction).running().at_end())
        .aggregate(|a| a.top_k_by(10, |b| (b.price, Reverse(b.time)), Bid::clone))
        .flat_map(|(_, bids)| bids.into_iter().zip(1..))
        .map(|(b, rank)| (b.auction, b.bidder, b.price, b.channel, b.url, b.time, b.extra, rank))
}

/// The bids on auctions of category 10, at any time.
pub fn q20(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let auctions = input.read::<Auction>().filter(|a| a.category == 10).key_by(|a| a.id);
    input.read::<Bid>().key_by(|b| b.auction).join(auctions).inner().map(|(b, a)| {
        let Auction { item, description, initial_bid, reserve, expires, seller, category, .. } = a;
        (
            b.auction,
            b.bidder,
            b.price,
            b.channel,
            b.url,
            b.time,
            b.extra,
            item,
            description,
            initial_bid,
            reserve,
            a.time,
            expires,
            seller,
            category,
            a.extra,
        )
    })
}

/// Each bid's channel as a number.
pub fn q21(input: &Input<'_>) -> Stream<impl Row + use<>> {
    let known = [("apple", "0"), ("google", "1"), ("facebook", "2"), ("baidu", "3")];
    input.read().filter_map(move |b: BidUrl| {
        let id = match known.iter().find(|(name, _)| name.eq_ignore_ascii_case(&b.channel)) {
            Some((_, id)) => id,
            None => b.url.split('&').find_map(|part| part.strip_prefix("channel_id="))?,
        };
        Some((b.auction, b.bidder, b.price, b.channel, CompactString::new(id)))
    })
}

/// The first three folders of each bid's address.
pub fn q22(input: &Input<'_>) -> Stream<impl Row + use<>> {
    input.read().map(|b: BidUrl| {
        let mut folders = b.url.split('/').skip(3).map(CompactString::new);
        let [first, second, third] = [(); 3].map(|()| folders.next().unwrap_or_default());
        (b.auction, b.bidder, b.price, b.channel, first, second, third)
    })
}
