//! Writes records as JSON Lines.

use std::fmt;
use std::io::Write;
use std::path::Path;

use highwater_core::SinkContext;
use highwater_formats::OutputTimestamp;
use highwater_formats::codec::write_json_line;
use highwater_time::BoxError;
use serde::Serialize;

use crate::appending::RowEnd;
use crate::json_controls::escape_controls;
use crate::output::Output;
use crate::rows::{RowEncoder, sink_of_rows};

/// A sink that writes each record as one line of JSON, to a file, standard output or any [`Write`].
///
/// It hands on whole lines, many at a time, and flushes after each burst of records, so a writer
/// needs no buffer. A failed write stops the job, and `Error::find_cause` finds the [`std::io::Error`].
/// JSON has no NaN or infinity: they are written as `null`. All control characters are escaped.
///
/// ```
/// # use highwater_sinks::JsonLines;
/// let to_file = JsonLines::create("totals.jsonl");
/// let to_terminal = JsonLines::new(std::io::stdout());
/// ```
pub struct JsonLines {
    encoder: JsonEncoder,
    output: Output,
}

impl JsonLines {
    /// A sink that writes to `writer`.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self { encoder: JsonEncoder::default(), output: Output::writer(writer) }
    }

    /// A sink that creates or replaces the file at `path`, and syncs it to disk when the stream ends.
    /// A file that is there keeps its contents until the first row is written, a checkpoint is taken
    /// or the stream ends, so a run that is refused leaves it as it was.
    ///
    /// Given to `Stream::sink_exactly_once`, the file gets rows only once a checkpoint covers them,
    /// and no crash loses or repeats one. Until then they wait in hidden files beside it.
    ///
    /// Given to `Stream::sink`, a job that starts from a checkpoint appends to the file, and
    /// repeats the rows written since. Each checkpoint syncs it first.
    pub fn create(path: impl AsRef<Path>) -> Self {
        Self { encoder: JsonEncoder::default(), output: Output::file(path.as_ref()) }
    }

    /// Sets `dt` and `meta.dt` in each row, as [`OutputTimestamp::stamp_json`] does. A row on which
    /// the strategy fails stops the job. For rows that call their times something else, see
    /// [`Stamped`](crate::Stamped).
    #[must_use]
    pub fn output_timestamp(mut self, strategy: OutputTimestamp) -> Self {
        self.encoder.timestamps = Some(strategy);
        self
    }
}

sink_of_rows!(JsonLines);

impl fmt::Debug for JsonLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonLines").finish_non_exhaustive()
    }
}

/// Turns records into lines of JSON.
#[derive(Default)]
pub(crate) struct JsonEncoder {
    timestamps: Option<OutputTimestamp>,
}

impl RowEncoder for JsonEncoder {
    fn row_end(&self) -> RowEnd {
        RowEnd::AnyLineBreak
    }

    fn append(
        &mut self,
        record: &impl Serialize,
        cx: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        let start = out.len();
        match self.timestamps {
            None => write_json_line(record, out)?,
            Some(strategy) => {
                strategy.stamp_json(record, cx.timestamp(), cx.now(), out)?;
                out.push(b'\n');
            }
        }
        escape_controls(out, start);
        Ok(())
    }
}
