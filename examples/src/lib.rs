//! What the example apps share: their common flags, and what they say on standard error.

use std::io::{self, ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use highwater::sources::Files;
use highwater::{Error, Pipeline, Report, Unreadable, WatermarkStrategy};

/// The flags of every app.
#[derive(clap::Args, Debug)]
pub struct Common {
    /// CSV (.csv), JSON Lines (.jsonl, .ndjson, .json) or access logs (any other name), gzipped or
    /// not. With none, a built-in sample is read
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,

    /// A record further than this behind the latest earlier one in its file is late, and left out
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = duration)]
    pub lag: Duration,

    /// Leave out each file's N latest times when judging what is late, so that a few wrong clocks
    /// do no harm. Their records still count
    #[arg(long, default_value = "0", value_name = "N")]
    pub outliers: usize,

    /// Worker threads [default: one for each core]
    #[arg(long, value_name = "N")]
    pub workers: Option<NonZeroUsize>,
}

impl Common {
    /// An empty pipeline with the workers that were asked for.
    pub fn pipeline(&self) -> Pipeline {
        match self.workers {
            Some(workers) => Pipeline::new().workers(workers.get()),
            None => Pipeline::new(),
        }
    }

    /// The watermarks that were asked for. A file that gets more than `max_drift` ahead of the
    /// others waits, so that memory does not grow with the length of the files.
    pub fn watermarks<T: 'static>(&self, max_drift: Duration) -> WatermarkStrategy<T> {
        WatermarkStrategy::bounded_out_of_orderness(self.lag)
            .with_outliers(self.outliers)
            .with_alignment("input", max_drift)
    }

    /// The files that were named, or else the app's sample.
    pub fn files_or(&self, sample_name: &str, sample: &str) -> Files {
        if self.files.is_empty() {
            Files::in_memory(sample_name, sample)
        } else {
            Files::new(&self.files)
        }
    }
}

/// Reads a duration such as `30m`.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const EXPECTED: &str = "expected a whole number and a unit, as in 500ms, 60s, 30m, 1h or 7d";
    let (count, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).ok_or(EXPECTED)?);
    let millis_each: u64 = match unit {
        _ if count.is_empty() => return Err(EXPECTED),
        "ms" => 1,
        "s" => 1_000,
        "m" => 60_000,
        "h" => 3_600_000,
        "d" => 86_400_000,
        _ => return Err(EXPECTED),
    };
    let millis = count.parse().ok().and_then(|count| millis_each.checked_mul(count));
    millis.map(Duration::from_millis).ok_or("that is too long")
}

/// Reads a [`duration`] that is more than zero.
pub fn positive_duration(text: &str) -> Result<Duration, &'static str> {
    Some(duration(text)?).filter(|length| !length.is_zero()).ok_or("it must be more than zero")
}

/// Shows the first few unreadable records, so that a wrong field name explains itself.
pub fn show_first_few() -> impl FnMut(Unreadable) + Send + 'static {
    let mut left = 3;
    move |record| {
        if left > 0 {
            left -= 1;
            say(format_args!("unreadable: {record}"));
        }
    }
}

/// Prints the totals or the error, and gives the exit code.
pub fn conclude(outcome: Result<Report, Error>) -> ExitCode {
    match outcome {
        Ok(report) => {
            let (read, late, unreadable) = (report.read(), report.late(), report.unreadable());
            let nothing_readable = read > 0 && unreadable == read;
            if nothing_readable {
                say("error: no record was readable; check the field names and the file's format");
            }
            say(format_args!("{read} records, {late} late, {unreadable} unreadable"));
            ExitCode::from(u8::from(nothing_readable))
        }
        // The reader has seen enough, as with `| head`.
        Err(error) if error.cause().map(io::Error::kind) == Some(ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            say(format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

/// Unlike `eprintln!`, this does not panic when standard error is closed.
fn say(line: impl std::fmt::Display) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_is_a_whole_number_and_a_unit() {
        for (text, millis) in [("5ms", 5), ("0s", 0), ("2m", 120_000), ("1d", 86_400_000)] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["", "30", "m", "1.5h", "-1s", "1 s", "1M", "999999999999999999d"] {
            assert!(duration(text).is_err(), "{text}");
        }
        assert!(positive_duration("0h").is_err());
    }
}
