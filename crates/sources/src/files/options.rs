//! The options of [`Files`] that say how records are written.

use highwater_formats::{Format, LogFormat, TimeOptions};

use super::Files;

impl Files {
    /// The format in which [`fields`](Self::fields) reads every file, whatever its name.
    #[must_use]
    pub fn format(mut self, format: Format) -> Self {
        self.options.format = Some(format);
        self
    }

    /// What stands between the cells of CSV. Without this, each file's header tells whether it is a
    /// comma, a semicolon, a tab or a pipe.
    ///
    /// A quote, a line ending or a character outside ASCII stops the job with an error.
    #[must_use]
    pub fn delimiter(mut self, delimiter: char) -> Self {
        self.options.delimiter = Some(delimiter);
        self
    }

    /// Whether `'.'` or `','` stands before the fraction in numbers that are written as text. The
    /// other may then group thousands. Any other character stops the job with an error.
    ///
    /// Without this, a number that can be read only one way is read, such as `2,5` or `1.234,5`.
    /// `1,234` is unreadable, and so is `1.234` in CSV that is separated by semicolons.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let fares = Files::new("fahrten.csv").decimal_mark(',').csv::<(String, f64)>();
    /// ```
    #[must_use]
    pub fn decimal_mark(mut self, mark: char) -> Self {
        self.options.decimal_mark = Some(mark);
        self
    }

    /// Says that CSV has no header, and names all its columns in order. A line that holds just
    /// these names is passed over.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let fares = Files::new("fares.csv").columns(["zone", "fare"]).csv::<(String, f64)>();
    /// ```
    #[must_use]
    pub fn columns(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.options.columns = Some(names.into_iter().map(|name| name.as_ref().into()).collect());
        self
    }

    /// The member whose array holds the records, in JSON such as `{"Records": [...]}`. A path such
    /// as `hits.hits` leads through nested objects. Only one record is held at a time.
    ///
    /// A file may have several such objects. One that lacks the array is unreadable.
    #[must_use]
    pub fn records(mut self, member: impl Into<String>) -> Self {
        self.options.records = Some(member.into());
        self
    }

    /// Has [`fields`](Self::fields) read every file as an access log in this format.
    ///
    /// ```
    /// # use highwater_formats::LogFormat;
    /// # use highwater_sources::Files;
    /// let format = LogFormat::new(r#"%v:%p %h %l %u %t "%r" %>s %O"#)?;
    /// let hosts = Files::new("other_vhosts_access.log")
    ///     .log_format(format)
    ///     .fields(["server_name"], |[host]| Ok(host.key()?.to_owned()));
    /// # Ok::<(), highwater_formats::DecodeError>(())
    /// ```
    #[must_use]
    pub fn log_format(mut self, format: LogFormat) -> Self {
        self.options.log_format = Some(format);
        self
    }

    /// The longest record, 16 MiB unless set. A longer one is unreadable, and no more than this
    /// much of it is held in memory.
    #[must_use]
    pub fn max_record_bytes(mut self, bytes: usize) -> Self {
        self.options.max_record_bytes = bytes;
        self
    }

    /// How [`Field::time`](highwater_formats::Field::time) reads times. It is for [`fields`](Self::fields)
    /// alone.
    #[must_use]
    pub fn times(mut self, times: TimeOptions) -> Self {
        (self.options.times, self.has_times) = (times, true);
        self
    }

    pub(super) fn option_ignored_by_fields(&self) -> Option<String> {
        let options = &self.options;
        let (option, _, needed) = [
            ("a delimiter", options.delimiter.is_some(), Format::Csv),
            ("the option `columns`", options.columns.is_some(), Format::Csv),
            ("the option `records`", options.records.is_some(), Format::JsonLines),
            ("the option `log_format`", options.log_format.is_some(), Format::AccessLog),
        ]
        .into_iter()
        .find(|&(_, is_set, needed)| is_set && options.format.is_some_and(|set| set != needed))?;
        let needed = match needed {
            Format::Csv => "CSV",
            Format::AccessLog => "an access log",
            _ => "JSON",
        };
        Some(format!("{option} is set, but the format is not {needed}; leave one of them out"))
    }

    /// Names an option that `method`, which reads whole records in `format`, has no use for.
    pub(super) fn ignored_option(&self, method: &str, format: Option<Format>) -> Option<String> {
        if self.has_times {
            let cure = "read the time as a `String`, and call `TimeOptions::parse` on it in \
                        `try_timestamps`";
            return Some(format!("the option `times` is for `fields` alone; {cure}"));
        }
        let (options, is_csv) = (&self.options, format == Some(Format::Csv));
        let ignored = [
            ("format", options.format.is_some() && options.format != format),
            ("delimiter", options.delimiter.is_some() && !is_csv),
            ("decimal_mark", options.decimal_mark.is_some() && !is_csv),
            ("columns", options.columns.is_some() && !is_csv),
            ("records", options.records.is_some() && format != Some(Format::JsonLines)),
            ("log_format", options.log_format.is_some()),
        ];
        let (option, _) = ignored.into_iter().find(|&(_, is_ignored)| is_ignored)?;
        Some(format!("the option `{option}` does nothing when reading `{method}`; leave it out"))
    }
}
