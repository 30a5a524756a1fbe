//! Runs a query of Nexmark on a folder of CSV files, and prints its rows or how long it took.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "a command-line tool")]

mod events;
mod queries;

use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use cpu_time::ProcessTime;
use highwater::sinks::JsonLines;
use highwater::{BoxError, Pipeline, Stream, TimeCharacteristic};

use crate::events::Input;
use crate::queries::Row;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str = "usage: nexmark [--measure] [--workers N] [--memory BYTES] QUERY DIR
QUERY is q0 to q22. DIR has person.csv, auction.csv, bid.csv and side.csv.";

fn finish(rows: Stream<impl Row>, is_measuring: bool) {
    if is_measuring {
        rows.inspect(|row| _ = std::hint::black_box(row)).discard();
    } else {
        rows.sink(JsonLines::new(io::stdout()));
    }
}

fn build(query: &str, input: &Input<'_>, is_measuring: bool) -> Result<(), BoxError> {
    macro_rules! any_of {
        ($($name:ident)+) => {
            match query {
                $(stringify!($name) => finish(queries::$name(input), is_measuring),)+
                _ => return Err(format!("there is no query {query:?}\n{USAGE}").into()),
            }
        };
    }
    any_of!(q0 q1 q2 q3 q4 q5 q6 q7 q8 q9 q10 q11 q12 q13 q14 q15 q16 q17 q18 q19 q20 q21 q22);
    Ok(())
}

/// In all three files, whichever the query reads.
fn count_events(folder: &Path) -> io::Result<usize> {
    let rows = |name| {
        let (mut file, mut lines) = (BufReader::new(File::open(folder.join(name))?), 0_usize);
        while file.skip_until(b'\n')? > 0 {
            lines += 1;
        }
        Ok(lines.saturating_sub(1))
    };
    ["person.csv", "auction.csv", "bid.csv"].into_iter().map(rows).sum()
}

fn run(mut args: &[&str]) -> Result<(), BoxError> {
    let (mut pipeline, mut is_measuring) = (Pipeline::new(), false);
    let (query, folder) = loop {
        let number = |text: &str| text.parse::<u64>().map_err(|_| format!("{text:?} is no number"));
        match *args {
            ["--measure", ref rest @ ..] => (is_measuring, args) = (true, rest),
            ["--workers", count, ref rest @ ..] => {
                (pipeline, args) = (pipeline.workers(number(count)? as usize), rest);
            }
            ["--memory", bytes, ref rest @ ..] => {
                (pipeline, args) = (pipeline.memory(number(bytes)?), rest);
            }
            [query, folder] => break (query, Path::new(folder)),
            _ => return Err(USAGE.into()),
        }
    };
    if query == "q12" {
        pipeline = pipeline.time(TimeCharacteristic::Processing);
    }
    build(query, &Input { pipeline: &pipeline, folder }, is_measuring)?;
    let (started, cpu) = (Instant::now(), ProcessTime::now());
    let report = pipeline.run()?;
    let [seconds, cpu] = [started.elapsed(), cpu.elapsed()].map(|it| it.as_secs_f64());
    if report.late() > 0 {
        return Err(format!("{} events were late; sort the files by time", report.late()).into());
    }
    if is_measuring {
        let events = count_events(folder)?;
        println!(
            r#"{{"query":"{query}","events":{events},"seconds":{seconds:.3},"cpu_seconds":{cpu:.3}}}"#
        );
    }
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let args: Option<Vec<_>> = args.iter().map(|arg| arg.to_str()).collect();
    match run(&args.unwrap_or_default()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("nexmark: {error}");
            ExitCode::FAILURE
        }
    }
}
