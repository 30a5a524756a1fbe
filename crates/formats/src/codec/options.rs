//! What the user has said about how files are written.

use crate::{Format, TimeOptions};

/// How to read files. What is `None` is found from each file.
#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// The format, for named fields.
    pub format: Option<Format>,
    /// What stands between the cells of CSV.
    pub delimiter: Option<char>,
    /// What stands before the fraction in a number that is written as text.
    pub decimal_mark: Option<char>,
    /// The longest record, without its line ending.
    pub max_record_bytes: usize,
    /// How [`Field::time`](crate::Field::time) reads.
    pub times: TimeOptions,
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            format: None,
            delimiter: None,
            decimal_mark: None,
            max_record_bytes: 16 << 20,
            times: TimeOptions::default(),
        }
    }
}
