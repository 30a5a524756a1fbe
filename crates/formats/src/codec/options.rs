//! What the user has said about how files are written.

use super::cells::Dialect;
use crate::number::DecimalMark;
use crate::{Format, LogFormat, TimeOptions};

/// How to read files. What is `None` is found from each file.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The format, for named fields.
    pub format: Option<Format>,
    /// What stands between the cells of CSV.
    pub delimiter: Option<char>,
    /// What stands before the fraction in a number that is written as text.
    pub decimal_mark: Option<char>,
    /// The names of the columns of CSV that has no header.
    pub columns: Option<Vec<String>>,
    /// The member of a JSON object whose array holds the records.
    pub records: Option<String>,
    /// The layout of access log lines, where it is not the common or the combined one.
    pub log_format: Option<LogFormat>,
    /// The longest record, without its line ending.
    pub max_record_bytes: usize,
    /// How [`Field::time`](crate::Field::time) reads.
    pub times: TimeOptions,
}

impl ReadOptions {
    pub(super) fn check(&self) -> Result<(), String> {
        if let Some(found) = self.delimiter.filter(|&delimiter| !Dialect::allows(delimiter)) {
            return Err(format!(
                "the option `delimiter` is {found:?}; use an ASCII character other than a quote \
                 or a line ending"
            ));
        }
        if self.columns.as_ref().is_some_and(Vec::is_empty) {
            return Err("the option `columns` is empty; give a name for each column".into());
        }
        match self.decimal_mark {
            None | Some('.' | ',') => Ok(()),
            Some(found) => Err(format!("the option `decimal_mark` is {found:?}; use '.' or ','")),
        }
    }

    /// Spreadsheets write semicolons where the comma is the decimal mark.
    pub(super) fn mark_in(&self, dialect: Dialect) -> DecimalMark {
        match self.decimal_mark {
            Some(',') => DecimalMark::Comma,
            Some(_) => DecimalMark::Point,
            None if dialect.delimiter == b';' => DecimalMark::Unknown,
            None => DecimalMark::LikelyPoint,
        }
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            delimiter: None,
            decimal_mark: None,
            columns: None,
            records: None,
            log_format: None,
            max_record_bytes: 16 << 20,
            times: TimeOptions::default(),
        }
    }
}
