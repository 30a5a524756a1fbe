//! The flags that say how input files and messages are written.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use highwater::BoxError;
use highwater::formats::{
    DecodeError, EpochUnit, FieldDecoder, Format, LogFormat, RepeatedTime, TimeOptions,
};
use highwater::sources::Files;

use crate::hosts::Setting;
use crate::terminal::{in_terms_of_flags, refuse, say};

const CHECKED: &str = "each flag was checked when it was parsed";

#[derive(clap::Args, Debug)]
#[command(next_help_heading = "How the files are written")]
pub(crate) struct Reading {
    /// The format, where a file's name does not tell [default in topics: json]
    #[arg(long, value_parser = one_of(&[
        ("csv", Format::Csv), ("jsonl", Format::JsonLines), ("json", Format::JsonLines), ("log", Format::AccessLog),
    ]))]
    format: Option<Format>,

    /// The layout of access log lines, as Apache's LogFormat or nginx's log_format gives it
    /// [default: common or combined]
    #[arg(long, value_name = "LAYOUT", value_parser = |text: &str| LogFormat::new(text).map(|_| text.to_owned()).map_err(|it| in_terms_of_flags(&it)))]
    log_format: Option<String>,

    /// The names of all columns, for CSV that has no header
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    columns: Option<Vec<String>>,

    /// The member that holds the records, for JSON that wraps them in an object, as in hits.hits
    #[arg(long, value_name = "MEMBER")]
    records: Option<String>,

    /// The text encoding of files without a byte-order mark, as in utf-16le or windows-1252 [default: utf-8]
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

    /// The unit of times that are numbers; days are a spreadsheet's [default: inferred from their size]
    #[arg(long, value_name = "UNIT", value_parser = one_of(&[
        ("s", EpochUnit::Seconds), ("ms", EpochUnit::Milliseconds),
        ("us", EpochUnit::Microseconds), ("ns", EpochUnit::Nanoseconds),
        ("days", EpochUnit::SpreadsheetDays),
    ]))]
    epoch_unit: Option<EpochUnit>,

    /// A longer record is unreadable [default in files: 16 MiB]
    #[arg(long, value_name = "BYTES")]
    pub max_record_bytes: Option<usize>,
}

impl Reading {
    pub fn apply(&self, files: Files) -> Files {
        let files = self.format.into_iter().fold(files, Files::format);
        let files = self.log_format().into_iter().fold(files, Files::log_format);
        let files = self.columns.iter().fold(files, Files::columns);
        let files = self.records.iter().fold(files, Files::records);
        let files = self.encoding.iter().fold(files, Files::encoding);
        let files = self.delimiter.into_iter().fold(files, Files::delimiter);
        let files = self.decimal_mark.into_iter().fold(files, Files::decimal_mark);
        self.max_record_bytes.into_iter().fold(files, Files::max_record_bytes)
    }

    /// The flags that decide what a record means.
    pub fn settings(&self) -> [Setting<'_>; 11] {
        [
            ("--format", &self.format),
            ("--log-format", &self.log_format),
            ("--columns", &self.columns),
            ("--records", &self.records),
            ("--encoding", &self.encoding),
            ("--delimiter", &self.delimiter),
            ("--decimal-mark", &self.decimal_mark),
            ("--time-format", &self.time_format),
            ("--zone", &self.zone),
            ("--repeated-time", &self.repeated_time),
            ("--epoch-unit", &self.epoch_unit),
        ]
    }

    /// The format, if a flag tells it.
    pub fn format(&self) -> Option<Format> {
        (self.format.or(self.log_format.as_ref().map(|_| Format::AccessLog)))
            .or(self.columns.as_ref().map(|_| Format::Csv))
            .or(self.records.as_ref().map(|_| Format::JsonLines))
    }

    fn log_format(&self) -> Option<LogFormat> {
        self.log_format.as_ref().map(|text| LogFormat::new(text).expect(CHECKED))
    }

    pub fn message_format(&self) -> Format {
        self.format().unwrap_or(Format::JsonLines)
    }

    pub fn message_decoder<const N: usize>(&self, names: [&str; N]) -> FieldDecoder<N> {
        let decoder = match self.log_format() {
            Some(log) => FieldDecoder::for_log(log, names),
            None => FieldDecoder::new(self.message_format(), names),
        };
        decoder
            .unwrap_or_else(|problem| refuse(in_terms_of_flags(&problem)))
            .times(self.checked_times())
    }

    /// Makes `decode` keep to the flags, and refuses those that only files can follow.
    pub fn for_messages<T, F: Fn(&[u8]) -> Result<T, BoxError>>(
        &self,
        decode: F,
    ) -> impl Fn(&[u8]) -> Result<T, BoxError> + use<T, F> {
        for (flag, is_given) in [
            ("--encoding", self.encoding.is_some()),
            ("--delimiter", self.delimiter.is_some()),
            ("--decimal-mark", self.decimal_mark.is_some()),
            ("--columns", self.columns.is_some()),
            ("--records", self.records.is_some()),
        ] {
            if is_given {
                refuse(format_args!("{flag} is for files; leave it out for topics"));
            }
        }
        let most = self.max_record_bytes.unwrap_or(usize::MAX);
        move |message| match message.len() {
            length if length > most => {
                Err(format!("the message has {length} bytes; --max-record-bytes is {most}").into())
            }
            _ => decode(message),
        }
    }

    pub fn checked_times(&self) -> TimeOptions {
        self.times().expect(CHECKED)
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
