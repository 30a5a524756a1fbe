//! Writes records as JSON Lines.

use std::fmt;
use std::io::{self, Write};

use highwater_core::{Sink, SinkContext};
use highwater_formats::OutputTimestamp;
use highwater_formats::codec::write_json_line;
use highwater_time::BoxError;
use serde::Serialize;

const BUFFER_BYTES: usize = 64 * 1024;

/// A sink that writes each record as one line of JSON, to a file, standard output or any [`Write`].
///
/// It hands the writer whole lines, many at a time, and flushes after each burst of records, so
/// the writer needs no buffer. A failed write stops the job, and `Error::cause` finds the
/// [`io::Error`]. JSON has no NaN or infinity: they are written as `null`.
///
/// ```
/// # use highwater_sinks::JsonLines;
/// let sink = JsonLines::new(std::io::stdout());
/// ```
pub struct JsonLines<W> {
    writer: W,
    lines: Vec<u8>,
    timestamps: Option<OutputTimestamp>,
}

impl<W: Write> JsonLines<W> {
    /// A sink that writes to `writer`.
    pub fn new(writer: W) -> Self {
        Self { writer, lines: Vec::new(), timestamps: None }
    }

    /// Sets `dt` and `meta.dt` in each row, as [`OutputTimestamp::stamp_json`] does. A row on which
    /// the strategy fails stops the job. For rows that call their times something else, see
    /// [`Stamped`](crate::Stamped).
    #[must_use]
    pub fn timestamps(self, strategy: OutputTimestamp) -> Self {
        Self { timestamps: Some(strategy), ..self }
    }

    fn add(&mut self, record: &impl Serialize) -> Result<(), BoxError> {
        write_json_line(record, &mut self.lines)?;
        self.hand_over_if_full()
    }

    fn hand_over_if_full(&mut self) -> Result<(), BoxError> {
        if self.lines.len() >= BUFFER_BYTES {
            self.hand_over()?;
        }
        Ok(())
    }

    fn hand_over(&mut self) -> io::Result<()> {
        let written = self.writer.write_all(&self.lines);
        self.lines.clear();
        written
    }
}

impl<T: Serialize, W: Write + Send + 'static> Sink<T> for JsonLines<W> {
    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let Some(strategy) = self.timestamps else { return self.add(&record) };
        strategy.stamp_json(&record, cx.timestamp(), cx.now(), &mut self.lines)?;
        self.lines.push(b'\n');
        self.hand_over_if_full()
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        self.hand_over()?;
        Ok(self.writer.flush()?)
    }
}

impl<W> fmt::Debug for JsonLines<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JsonLines").finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn only_whole_lines_are_written() {
        let mut sink = JsonLines::new(Vec::new());
        sink.add(&("a\nb", 1)).unwrap();
        assert!(sink.add(&BTreeMap::from([((1, 2), 3)])).is_err());
        sink.add(&2).unwrap();
        Sink::<()>::flush(&mut sink).unwrap();
        assert_eq!(sink.writer, b"[\"a\\nb\",1]\n2\n");
    }

    #[test]
    fn a_full_writer_fails_with_its_io_error_before_the_buffer_grows() {
        let mut sink = JsonLines::new(io::Cursor::new([0; 10]));
        let error = (0..BUFFER_BYTES).try_for_each(|n| sink.add(&n)).unwrap_err();
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::WriteZero);
    }
}
