//! Counts words in windows of time, and prints each window once it is complete.

mod words;

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use compact_str::CompactString;
use highwater::{Pipeline, Stream, TimeCharacteristic, Timestamp, Tumbling};
use highwater_examples::{Common, Sample, TimeFields, positive_duration, stdout};
use serde::{Deserialize, Serialize};

use crate::words::words;

const SAMPLE: Sample = Sample { name: "sample.jsonl", text: include_str!("sample.jsonl") };

/// Counts the words in each window of time, and prints them as JSON Lines, ordered by end and word.
///
/// A word is a run of letters and digits in any script, with their combining marks. It is
/// normalised to NFC and lower-cased.
#[derive(Parser)]
#[command(name = "word_count", mut_arg("outliers", |flag| flag.requires("time")), version)]
struct Args {
    /// The field that holds the time; give it twice for a date and a time of day. Without it, records are plain text, timed as they are read
    #[arg(long, value_name = "FIELD", requires = "text")]
    time: Vec<String>,

    /// The field that holds the text
    #[arg(long, value_name = "FIELD", requires = "time")]
    text: Option<String>,

    /// The length of a window, as in 500ms, 10s, 30m, 1h or 7d
    #[arg(long, default_value = "1h", value_name = "DURATION", value_parser = positive_duration)]
    window: Duration,

    #[command(flatten)]
    common: Common,
}

impl Args {
    fn pipeline(&self) -> Pipeline {
        let Self { time, text, window, common } = self;
        common.pipeline(&[
            ("--time", &TimeFields::new(time)),
            ("--text", text),
            ("--window", window),
        ])
    }
}

struct Message {
    at: Timestamp,
    text: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    start: Timestamp,
    end: Timestamp,
    word: CompactString,
    count: u64,
}

/// The texts of the records that are on time, in event time.
fn timed_texts(args: &Args) -> (Pipeline, Stream<String>) {
    let names = (TimeFields::new(&args.time), args.text.as_deref().unwrap_or("text"));
    let pipeline = args.pipeline();
    let messages = args.common.timed_field(&pipeline, SAMPLE, names, |at, text| {
        Ok(Message { at, text: text.text()?.into() })
    });
    let on_time = args.common.on_time(messages, |message| message.at, args.window);
    (pipeline, on_time.map(|message| message.text))
}

/// Every line, in ingestion time.
fn plain_lines(args: &Args) -> (Pipeline, Stream<String>) {
    let pipeline = args.pipeline().time(TimeCharacteristic::Ingestion);
    let (lines, unreadable) = args.common.lines(&pipeline).id("input").split_unreadable();
    args.common.reject(unreadable, None);
    (pipeline, lines)
}

fn word_count(args: &Args, output: impl Write + Send + 'static) -> Pipeline {
    let is_plain = args.time.is_empty() && !args.common.files.is_empty();
    let (pipeline, texts) = if is_plain { plain_lines(args) } else { timed_texts(args) };
    let rows = texts
        .flat_map(words)
        .key_by_ref(|word| word)
        .window(Tumbling::of(args.window))
        .aggregate(|a| a.count())
        .id("counts")
        .sort_by_time(|counted| counted.key.clone())
        .id("order")
        .map(|c| Row { start: c.start, end: c.end, word: c.key, count: c.value });
    args.common.write(rows, output);
    pipeline
}

fn main() -> ExitCode {
    let args = Args::parse();
    args.common.run(word_count(&args, stdout()))
}

#[cfg(test)]
mod tests;
