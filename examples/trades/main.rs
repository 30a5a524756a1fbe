//! Gives each trade the quote of its time, and prints bars without gaps, each with a rolling average.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use highwater::{Aggregate, Aggregates, Either, Pipeline, Timestamp, Tumbling};
use highwater_examples::{Common, Sample, duration, positive_duration, stdout};
use serde::{Deserialize, Serialize};

const SAMPLE: Sample = Sample { name: "sample.csv", text: include_str!("sample.csv") };

/// Prints each symbol's bars as JSON Lines, ordered by time and symbol.
///
/// Records have the fields time, type ("trade" or "quote"), symbol and price. A quote's price is the
/// middle of the market. A bar without trades repeats the last close.
#[derive(Parser)]
#[command(name = "trades", version)]
struct Args {
    /// The length of a bar, as in 10s, 1m or 1h
    #[arg(long, default_value = "1m", value_name = "DURATION", value_parser = positive_duration)]
    bar: Duration,

    /// The average is of the closes of this many bars
    #[arg(long, default_value = "5", value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    average: u32,

    /// A symbol gets no more bars after this long without a trade, and a quote this old is not used
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = duration)]
    forget_after: Duration,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Serialize, Deserialize)]
struct Price {
    symbol: String,
    price: f64,
}

/// A trade, and the quote of its time if there is one.
type Quoted = (Price, Option<Price>);

#[derive(Clone, Serialize, Deserialize)]
struct Bar {
    trades: u64,
    open: f64,
    high: f64,
    low: f64,
    close: f64,
    /// How far the trades that had a quote were above it, on average.
    above_quote: Option<f64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    symbol: String,
    start: Timestamp,
    #[serde(flatten)]
    bar: Bar,
    average: f64,
}

type Totals = (u64, f64, f64, f64, f64, Option<f64>);

fn totals(a: Aggregates<Quoted>) -> impl Aggregate<Quoted, Out = Totals> {
    let price = |(trade, _): &Quoted| trade.price;
    let above = a.mean(|(trade, quote)| quote.as_ref().map_or(0.0, |it| trade.price - it.price));
    let above = a.filter(|(_, quote)| quote.is_some(), above);
    (a.count(), a.first(price), a.max(price), a.min(price), a.last(price), above)
}

fn bars(args: &Args, output: impl Write + Send + 'static) -> Pipeline {
    let Args { bar, average, forget_after, ref common } = *args;
    let pipeline = common.pipeline(&[("--bar", &bar), ("--average", &average)]);
    let names = ["time", "type", "symbol", "price"];
    let events = common.fields(&pipeline, SAMPLE, names, |[time, kind, symbol, price]| {
        let price = Price { symbol: symbol.key()?.into(), price: price.number()? };
        let event = match kind.text()?.trim() {
            kind if kind.eq_ignore_ascii_case("trade") => Either::Left(price),
            kind if kind.eq_ignore_ascii_case("quote") => Either::Right(price),
            other => return Err(format!("the type is {other:?}; expected trade or quote").into()),
        };
        Ok((time.time()?, event))
    });
    let (trades, quotes) = common.on_time(events, |(at, _)| *at, bar).split(|(_, event)| event);

    let rows = trades
        .key_by_ref(|trade| &trade.symbol)
        .as_of_join(quotes.key_by_ref(|quote| &quote.symbol))
        .max_age(forget_after)
        // The quotes share their watermark with the trades, so they cannot hold those back.
        .wait_for_table()
        .left_outer()
        .id("quotes")
        .key_by_ref(|(trade, _)| &trade.symbol)
        .window(Tumbling::of(bar))
        .aggregate(totals)
        .id("bars")
        .fill_gaps(forget_after, |&(.., close, _)| (0, close, close, close, close, None))
        .id("gaps")
        .key_by_ref(|bar| &bar.key)
        .rolling(bar.saturating_mul(average - 1))
        .aggregate(|a| a.mean(|bar| bar.value.4))
        .id("averages")
        .map(|(window, average)| {
            let (trades, open, high, low, close, above_quote) = window.value;
            let bar = Bar { trades, open, high, low, close, above_quote };
            Row { symbol: window.key, start: window.start, bar, average }
        })
        .sort_by_time(|row| row.symbol.clone())
        .id("order");
    common.write(rows, output);
    pipeline
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.run(bars(&args, stdout()))
}

#[cfg(test)]
mod tests;
