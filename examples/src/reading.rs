//! The flags that say how input files are written.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use highwater::formats::{DecodeError, EpochUnit, Format, RepeatedTime, TimeOptions};
use highwater::sources::Files;

use crate::terminal::say;

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "How the files are written")]
pub(crate) struct Reading {
    /// The format, where a file's name does not tell
    #[arg(long, value_parser = one_of(&[
        ("csv", Format::Csv), ("jsonl", Format::JsonLines), ("json", Format::JsonLines), ("log", Format::AccessLog),
    ]))]
    pub format: Option<Format>,

    /// The text encoding, as in utf-8, utf-16le or windows-1252 [default: detected]
    #[arg(long, value_name = "LABEL")]
    encoding: Option<String>,

    /// What separates the cells of CSV: one character, or the word tab [default: detected]
    #[arg(long, value_name = "CHARACTER", value_parser = delimiter)]
    delimiter: Option<char>,

    /// What stands before the fraction of a number
    #[arg(long, value_name = "CHARACTER", value_parser = one_of(&[(".", '.'), (",", ',')]))]
    decimal_mark: Option<char>,

    /// The layout of times, as in "%d/%m/%Y %H:%M"
    #[arg(long, value_name = "LAYOUT", value_parser = checked_by(TimeOptions::format))]
    time_format: Option<String>,

    /// The time zone of times that have none, as in Europe/Berlin [default: UTC]
    #[arg(long, value_parser = checked_by(TimeOptions::zone))]
    zone: Option<String>,

    /// Which is meant by a local time that came twice, as the clocks went back
    #[arg(long, value_name = "WHICH", value_parser = one_of(&[
        ("earlier", RepeatedTime::Earlier), ("later", RepeatedTime::Later),
    ]))]
    repeated_time: Option<RepeatedTime>,

    /// The unit of times that are numbers [default: inferred from their size]
    #[arg(long, value_name = "UNIT", value_parser = one_of(&[
        ("s", EpochUnit::Seconds), ("ms", EpochUnit::Milliseconds),
        ("us", EpochUnit::Microseconds), ("ns", EpochUnit::Nanoseconds),
    ]))]
    epoch_unit: Option<EpochUnit>,

    /// A longer record is unreadable [default: 16 MiB]
    #[arg(long, value_name = "BYTES")]
    max_record_bytes: Option<usize>,
}

impl Reading {
    pub fn apply(&self, files: Files) -> Files {
        let files = files.times(self.times().expect("each flag was checked when it was parsed"));
        let files = self.format.into_iter().fold(files, Files::format);
        let files = self.encoding.iter().fold(files, Files::encoding);
        let files = self.delimiter.into_iter().fold(files, Files::delimiter);
        let files = self.decimal_mark.into_iter().fold(files, Files::decimal_mark);
        self.max_record_bytes.into_iter().fold(files, Files::max_record_bytes)
    }

    fn times(&self) -> Result<TimeOptions, DecodeError> {
        let times = match self.epoch_unit {
            Some(unit) => TimeOptions::new().epoch_unit(unit),
            None => TimeOptions::new().infer_epoch_unit(|unit| {
                say(format_args!(
                    "reading numbers as {unit} since 1970; --epoch-unit overrides that"
                ));
            }),
        };
        let times = self.repeated_time.into_iter().fold(times, TimeOptions::repeated_time);
        let times = self.zone.as_deref().into_iter().try_fold(times, TimeOptions::zone)?;
        self.time_format.as_deref().into_iter().try_fold(times, TimeOptions::format)
    }
}

fn one_of<V: Copy + Send + Sync>(
    choices: &'static [(&'static str, V)],
) -> impl TypedValueParser<Value = V> {
    PossibleValuesParser::new(choices.iter().map(|&(name, _)| name)).try_map(|given| {
        choices.iter().find(|(name, _)| *name == given).map(|&(_, value)| value).ok_or("unknown")
    })
}

fn checked_by(
    set: fn(TimeOptions, &str) -> Result<TimeOptions, DecodeError>,
) -> impl TypedValueParser<Value = String> {
    move |text: &str| set(TimeOptions::new(), text).map(|_| text.to_owned())
}

fn delimiter(text: &str) -> Result<char, &'static str> {
    if matches!(text, "tab" | "\\t") {
        Ok('\t')
    } else {
        text.parse().map_err(|_| "expected one character, or tab")
    }
}
