//! Files in a folder for each partition, which appear once they are whole and a checkpoint covers them.

mod folders;
mod format;
mod parts;

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use highwater_core::{SinkContext, TwoPhaseSink};
use highwater_formats::TimeOptions;
use highwater_time::{BoxError, Watermark};
use serde::Serialize;

use crate::csv::CsvEncoder;
use crate::json_lines::JsonEncoder;
use folders::Level;
pub use format::PartEncoder;
use format::{MakeEncoder, Rows};
use parts::{Parts, PartsTransaction};

/// A sink that writes files such as `day=2027-01-16/part-0.jsonl`. Give it to
/// `Stream::sink_exactly_once`.
///
/// A file is closed when it has reached its size or its age, or the input has ended. It appears with
/// the next checkpoint, or without checkpoints at the end. Until then it is in the folder `.pending`.
/// A sink that does not start from a checkpoint needs an empty directory.
///
/// ```
/// # use highwater_sinks::Partitioned;
/// let sink = Partitioned::json_lines("sales")
///     .by_time("day", "%F")
///     .by("country", |sale: &(String, u32)| sale.0.clone());
/// ```
pub struct Partitioned<T> {
    levels: Vec<Level<T>>,
    times: TimeOptions,
    roll_bytes: u64,
    roll_age: Duration,
    parts: Parts<T>,
    /// The folder of the latest record.
    folder: String,
}

impl<T: Serialize + 'static> Partitioned<T> {
    /// Files of JSON Lines under this directory, written as [`JsonLines`](crate::JsonLines) writes them.
    pub fn json_lines(directory: impl AsRef<Path>) -> Self {
        Self::in_format(directory, "jsonl", Box::new(|| Ok(Box::new(Rows(JsonEncoder::default())))))
    }

    /// CSV files under this directory, each written as [`Csv`](crate::Csv) writes one.
    pub fn csv(directory: impl AsRef<Path>) -> Self {
        Self::in_format(directory, "csv", Box::new(|| Ok(Box::new(Rows(CsvEncoder::new())))))
    }
}

impl<T> Partitioned<T> {
    #[doc(hidden)]
    pub fn in_format(
        directory: impl AsRef<Path>,
        extension: &'static str,
        make: MakeEncoder<T>,
    ) -> Self {
        Self {
            levels: Vec::new(),
            times: TimeOptions::new(),
            roll_bytes: 128 << 20,
            roll_age: Duration::from_secs(60),
            parts: Parts::new(directory.as_ref(), extension, make),
            folder: String::new(),
        }
    }

    /// Adds a level of folders called `name=value`. In both, all but letters, digits, `-`, `_` and `.`
    /// is percent-encoded, so no text can lead out of the directory.
    #[must_use]
    pub fn by<V: fmt::Display>(
        mut self,
        name: &str,
        value: impl Fn(&T) -> V + Send + 'static,
    ) -> Self {
        self.levels.push(Level::by(name, Box::new(move |record| value(record).to_string())));
        self
    }

    /// Adds a level of folders for the records' timestamps, in a format such as `%F` or `%H`.
    #[must_use]
    pub fn by_time(mut self, name: &str, format: &str) -> Self {
        self.levels.push(Level::by_time(name, format));
        self
    }

    /// Has [`by_time`](Self::by_time) use the zone of these options. The default is UTC.
    #[must_use]
    pub fn times(self, times: TimeOptions) -> Self {
        Self { times, ..self }
    }

    /// Closes a file once it has this many bytes. The default is 128 MiB.
    #[must_use]
    pub fn roll_at(self, bytes: u64) -> Self {
        Self { roll_bytes: bytes, ..self }
    }

    /// Closes a file at the first checkpoint at which it is this old on the wall clock. The default is
    /// a minute.
    #[must_use]
    pub fn roll_after(self, age: Duration) -> Self {
        Self { roll_age: age, ..self }
    }
}

impl<T: 'static> TwoPhaseSink<T> for Partitioned<T> {
    type Transaction = PartsTransaction;

    fn open(
        &mut self,
        restored: Option<PartsTransaction>,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        // A process that joins a cluster has no transaction either.
        if !cx.is_restored() || restored.is_none() && cx.process() == 0 {
            self.parts.require_empty()?;
        }
        self.parts.recover(cx.process(), restored.unwrap_or_default())
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.folder.clear();
        for level in &mut self.levels {
            level.append(&record, (cx.timestamp(), &self.times), &mut self.folder)?;
        }
        self.parts.write(&self.folder, &record, self.roll_bytes, cx)
    }

    fn prepare(&mut self, cx: &SinkContext<'_>) -> Result<PartsTransaction, BoxError> {
        let has_ended = cx.watermark() == Some(Watermark::END);
        self.parts.prepare(|opened| has_ended || opened.saturating_add(self.roll_age) <= cx.now())
    }

    fn commit(&mut self, round: PartsTransaction, _: &SinkContext<'_>) -> Result<(), BoxError> {
        self.parts.commit(&round)
    }

    fn commit_departed(
        &mut self,
        transactions: &mut BTreeMap<usize, PartsTransaction>,
        _: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        transactions.iter_mut().try_for_each(|(&process, round)| self.parts.settle(process, round))
    }

    fn output_file(&self) -> Option<PathBuf> {
        Some(self.parts.first_file())
    }
}

impl<T> fmt::Debug for Partitioned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Partitioned").field(&self.parts.directory).finish()
    }
}
