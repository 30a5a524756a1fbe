//! Where the records come from: files, topics or the app's sample.

use std::fmt;
use std::sync::Arc;

use highwater::formats::{Field, Format};
use highwater::sources::{Files, Source};
use highwater::{BoxError, Pipeline, Stream, Timestamp};

use crate::hosts::Role;
use crate::terminal::{self, refuse};
use crate::topic::Topic;
use crate::{Common, parquet};

/// The fields of a flag `--time`, which is given once, or twice for a date and a time of day.
#[derive(Clone, Copy)]
pub enum TimeFields<'a> {
    /// One field holds both.
    One(&'a str),
    /// The date's field, and that of the time of day.
    Two(&'a str, &'a str),
}

impl<'a> TimeFields<'a> {
    /// With no name given, the field is `time`.
    pub fn new(names: &'a [String]) -> Self {
        match names {
            [] => Self::One("time"),
            [name] => Self::One(name),
            [date, clock] => Self::Two(date, clock),
            _ => refuse("--time names one field, or two: a date and a time of day"),
        }
    }
}

/// Checkpoints store this form.
impl fmt::Debug for TimeFields<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::One(name) => write!(f, "{name:?}"),
            Self::Two(date, clock) => write!(f, "{date:?} and {clock:?}"),
        }
    }
}

/// What an app reads when it is given no input.
#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// A file name, which tells the format.
    pub name: &'static str,
    /// The contents.
    pub text: &'static str,
}

impl Common {
    /// The records that `build` makes from their time and the field called `name`.
    pub fn timed_field<T: Send + 'static>(
        &self,
        pipeline: &Pipeline,
        sample: Sample,
        (time, name): (TimeFields<'_>, &str),
        build: impl Fn(Timestamp, Field<'_>) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Stream<T> {
        match time {
            TimeFields::One(time) => {
                self.fields(pipeline, sample, [name, time], move |[field, time]| {
                    build(time.time()?, field)
                })
            }
            TimeFields::Two(date, clock) => {
                self.fields(pipeline, sample, [name, date, clock], move |[field, date, clock]| {
                    build(date.time_with(&clock)?, field)
                })
            }
        }
    }

    /// The records that `build` makes from the fields called `names`.
    pub fn fields<T: Send + 'static, const N: usize>(
        &self,
        pipeline: &Pipeline,
        sample: Sample,
        names: [&str; N],
        build: impl Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> Stream<T> {
        let (times, seen) = (self.reading.checked_times(), Arc::clone(&self.seen));
        let build = move |fields: [Field<'_>; N]| build(fields).inspect(|_| seen.note(true));
        if self.files.is_empty() {
            let hint =
                if self.hosts.role() == Role::Alone { "; give - for standard input" } else { "" };
            terminal::say(format_args!("no FILE was given, so this is the built-in sample{hint}"));
            let sample = self.reading.apply(Files::in_memory(sample.name, sample.text));
            return pipeline.source(sample.times(times).fields(names, build));
        }
        if self.reads_parquet() {
            return parquet::read(pipeline, self.named_files().times(times), names, build);
        }
        let Some(topics) = self.topics() else {
            return pipeline
                .source(self.shareable(self.named_files().times(times).fields(names, build)));
        };
        let decoder = self.reading.message_decoder(names);
        let decode = self.reading.for_messages(move |message| decoder.decode(message, &build));
        self.kafka.read(pipeline, &topics, self.follow, decode)
    }

    /// Each line of the files, or each message of the topics, as text.
    pub fn lines(&self, pipeline: &Pipeline) -> Stream<String> {
        if self.reads_parquet() {
            refuse("Parquet has no lines; name the column to read");
        }
        let lines = match self.topics() {
            None => pipeline.source(self.shareable(self.named_files().lines())),
            Some(topics) => {
                let decode =
                    self.reading.for_messages(|bytes| Ok(str::from_utf8(bytes)?.to_owned()));
                self.kafka.read(pipeline, &topics, self.follow, decode)
            }
        };
        let seen = Arc::clone(&self.seen);
        lines.decode(move |line| {
            seen.note(true);
            Ok(line)
        })
    }

    /// Whether the flags or the inputs' names say that some are not access logs.
    pub fn has_other_than_logs(&self) -> bool {
        if self.topics().is_some() {
            return self.reading.message_format() != Format::AccessLog;
        }
        let format = |path| self.reading.format().or_else(|| Format::from_path(path));
        self.reads_parquet()
            || self.files.iter().any(|path| format(path).is_some_and(|it| it != Format::AccessLog))
    }

    fn reads_parquet(&self) -> bool {
        self.reading.format().is_none() && self.files.iter().any(|path| parquet::is_input(path))
    }

    /// The inputs, if they are topics.
    pub(crate) fn topics(&self) -> Option<Vec<Topic<'_>>> {
        let topics: Vec<_> = self.files.iter().filter_map(|path| Topic::named_by(path)).collect();
        if !topics.is_empty() && topics.len() < self.files.len() {
            refuse("the inputs mix files and topics; give only files or only topics");
        }
        (!topics.is_empty()).then_some(topics)
    }

    /// Each process would read a local source whole, and so count its records once more.
    fn shareable<S: Source>(&self, source: S) -> S {
        if self.hosts.role() != Role::Alone && source.is_local() {
            refuse(
                "processes cannot share standard input or another descriptor; with --hosts, give files or topics",
            );
        }
        source
    }

    fn named_files(&self) -> Files {
        let files = self.reading.apply(Files::all(&self.files));
        // In a cluster, a process's share would never fill the bar.
        if self.hosts.role() == Role::Alone {
            terminal::show_progress(files.progress());
        }
        if self.follow { files.follow() } else { files }
    }
}
