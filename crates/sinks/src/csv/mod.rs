//! Writes records as CSV.

mod encoder;
mod flatten;

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use highwater_core::SinkContext;
use highwater_time::BoxError;
use serde::Serialize;

pub(crate) use self::encoder::CsvEncoder;
use crate::appending::RowEnd;
use crate::output::Output;
use crate::rows::{RowEncoder, sink_of_rows};

/// A sink that writes a header and then each record as a row of CSV, to a file or any [`Write`].
///
/// | In a record | In the file |
/// |---|---|
/// | a struct's fields, a tuple's items | a column each, named by its path: `key`, `value.0` |
/// | a map or list that is the whole record | likewise |
/// | a number or text that is the whole record | one column, `value` |
/// | `None`, `()`, a skipped field | an empty cell |
/// | an inner list or map, an enum with data, an optional struct or tuple | JSON in one cell |
///
/// The first record gives the header, so an empty stream gives an empty file. A later record may
/// lack columns, but one that brings a new column stops the job. The text is UTF-8, and rows end
/// in `\n`. It writes, flushes and fails as [`JsonLines`](crate::JsonLines) does.
///
/// ```
/// # use highwater_sinks::Csv;
/// let for_people = Csv::create("totals.csv");
/// let for_a_program = Csv::new(std::io::stdout()).escape_formulas(false);
/// ```
pub struct Csv {
    encoder: CsvEncoder,
    output: Output,
}

impl Csv {
    /// A sink that writes to `writer`.
    pub fn new(writer: impl Write + Send + 'static) -> Self {
        Self { encoder: CsvEncoder::new(), output: Output::writer(writer) }
    }

    /// A sink that creates or replaces the file at `path`, and syncs it at checkpoints and at the end.
    /// Across restarts it keeps its one header, and otherwise behaves as
    /// [`JsonLines::create`](crate::JsonLines::create) does, exactly once or not.
    pub fn create(path: impl AsRef<Path>) -> Self {
        Self { encoder: CsvEncoder::new(), output: Output::file(path.as_ref()) }
    }

    /// Whether to put a `'` before text that a spreadsheet would take for a formula. It is on by
    /// default.
    ///
    /// That is any cell or column name that starts with a tab or a line break, or with `=`, `+`,
    /// `-` or `@` after any blanks. A negative number stays as it is, even as text: `-12.5`.
    #[must_use]
    pub fn escape_formulas(mut self, escape: bool) -> Self {
        self.encoder.escapes_formulas = escape;
        self
    }
}

impl RowEncoder for CsvEncoder {
    fn row_end(&self) -> RowEnd {
        RowEnd::UnquotedLineBreak
    }

    fn resume(&mut self, file: File) -> io::Result<()> {
        self.adopt_header(file)
    }

    fn append(
        &mut self,
        record: &impl Serialize,
        _: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        self.encode(record, out)
    }
}

sink_of_rows!(Csv);

impl fmt::Debug for Csv {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Csv").finish_non_exhaustive()
    }
}
