//! Groups each key's events into sessions, and prints each session once it is over.

use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use clap::{CommandFactory, Parser, error::ErrorKind};
use compact_str::CompactString;
use highwater::{Pipeline, Session, Timestamp};
use highwater_examples::{Common, Sample, TimeFields, positive_duration, stdout};
use serde::{Deserialize, Serialize};

const SAMPLE: Sample = Sample { name: "sample.log", text: include_str!("sample.log") };

/// Groups each key's events into sessions, and prints them as JSON Lines, ordered by end and key.
#[derive(Parser)]
#[command(name = "sessionize", version)]
struct Args {
    /// A silence longer than this ends a session, as in 500ms, 10s, 30m, 1h or 7d
    #[arg(long, default_value = "30m", value_name = "DURATION", value_parser = positive_duration)]
    gap: Duration,

    /// The field to group by [default in access logs: client]
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,

    /// The field that holds the time. Give it twice for a date and a time of day [default in access logs: time]
    #[arg(long, value_name = "FIELD")]
    time: Vec<String>,

    #[command(flatten)]
    common: Common,
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    /// Up to 24 bytes need no allocation.
    key: CompactString,
    at: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
struct Row {
    key: CompactString,
    start: Timestamp,
    end: Timestamp,
    events: u64,
}

fn sessionize(args: &Args, output: impl Write + Send + 'static) -> Pipeline {
    let (key, time) = (args.key.as_deref().unwrap_or("client"), TimeFields::new(&args.time));
    let pipeline =
        args.common.pipeline(&[("--gap", &args.gap), ("--key", &key), ("--time", &time)]);
    let events = args.common.timed_field(&pipeline, SAMPLE, (time, key), |at, key| {
        Ok(Event { at, key: key.key()?.into() })
    });

    let rows = (args.common.on_time(events, |event| event.at, args.gap))
        .key_by_ref(|event| &event.key)
        .window(Session::with_gap(args.gap))
        .aggregate(|a| a.count())
        .id("sessions")
        .map(|s| Row { key: s.key, start: s.start, end: s.end, events: s.value })
        .sort_by_time(|row| row.key.clone())
        .id("order");
    args.common.write(rows, output);
    pipeline
}

fn main() -> ExitCode {
    let args = Args::parse();
    if args.common.has_other_than_logs() && (args.key.is_none() || args.time.is_empty()) {
        let message = "CSV and JSON Lines need --key FIELD and --time FIELD; for access logs, give --format log";
        Args::command().error(ErrorKind::MissingRequiredArgument, message).exit();
    }
    args.common.run(sessionize(&args, stdout()))
}

#[cfg(test)]
mod tests;
#[cfg(test)]
mod watching_tests;
