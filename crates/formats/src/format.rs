//! The formats whose records have named fields.

use std::path::Path;

/// A format whose records have named fields.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Format {
    /// One JSON object on each line.
    JsonLines,
    /// Comma-separated values under a header, quoted as in RFC 4180.
    Csv,
    /// A web server's log in the common or combined format. Its fields are `client`, `ident`,
    /// `user`, `time`, `request`, `method`, `path`, `protocol`, `status`, `bytes`, `referrer` and
    /// `agent`. Each is as it was logged, escapes included, except that `-` bytes are 0.
    AccessLog,
}

impl Format {
    /// The format that a file's name implies: `.csv`; `.jsonl`, `.ndjson` or `.json`; otherwise an
    /// access log. Letter case does not matter, and `.gz` may follow.
    ///
    /// ```
    /// # use highwater_formats::Format;
    /// assert_eq!(Format::from_path("2024/TRIPS.CSV.gz"), Format::Csv);
    /// assert_eq!(Format::from_path("access.log.1"), Format::AccessLog);
    /// ```
    pub fn from_path(path: impl AsRef<Path>) -> Self {
        let name = path.as_ref().to_string_lossy().to_ascii_lowercase();
        match name.strip_suffix(".gz").unwrap_or(&name).rsplit_once('.') {
            Some((_, "csv")) => Self::Csv,
            Some((_, "jsonl" | "ndjson" | "json")) => Self::JsonLines,
            _ => Self::AccessLog,
        }
    }
}
