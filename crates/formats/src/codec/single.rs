//! Reads named fields from records that come one by one, with no file around them.

use highwater_time::BoxError;

use super::fields::{find_columns, json_columns, json_values, log_values};
use super::json_names::KnownNames;

use crate::{DecodeError, Field, Format, LogFormat, TimeOptions};

/// Reads fields by name from one record at a time, such as the payload of a message.
///
/// The fields are those that `Files::fields` finds in a line of a file.
///
/// ```
/// # use highwater_formats::{FieldDecoder, Format};
/// let decoder = FieldDecoder::new(Format::JsonLines, ["user.name", "bytes"])?;
/// let record = br#"{"bytes": 512, "user": {"name": "Ada"}}"#;
/// let read = decoder.decode(record, |[name, bytes]| Ok((name.key()?.to_owned(), bytes.integer()?)));
/// assert_eq!(read?, ("Ada".to_owned(), 512));
/// # Ok::<(), Box<dyn std::error::Error + Send + Sync>>(())
/// ```
#[derive(Clone, Debug)]
pub struct FieldDecoder<const N: usize> {
    /// Absent for JSON.
    log: Option<LogFormat>,
    names: [String; N],
    columns: [usize; N],
    times: TimeOptions,
}

impl<const N: usize> FieldDecoder<N> {
    /// Fails for CSV, whose rows need a header, and for a name that an access log does not have.
    pub fn new(format: Format, names: [impl AsRef<str>; N]) -> Result<Self, DecodeError> {
        match format {
            Format::JsonLines => {
                let names = names.map(|name| name.as_ref().to_owned());
                Ok(Self {
                    log: None,
                    columns: json_columns(&names),
                    names,
                    times: TimeOptions::new(),
                })
            }
            Format::AccessLog => Self::for_log(LogFormat::default(), names),
            Format::Csv => Err(DecodeError::new(
                "a lone CSV row has no header to name its fields; use JSON or an access log line",
            )),
        }
    }

    /// For access log lines in this format. Fails for a name that the format does not have.
    pub fn for_log(log: LogFormat, names: [impl AsRef<str>; N]) -> Result<Self, DecodeError> {
        let names = names.map(|name| name.as_ref().to_owned());
        let columns = find_columns(&names, |name| log.column(name))
            .map_err(|unknown| DecodeError::new(unknown.to_string()))?;
        Ok(Self { times: log.times(TimeOptions::new()), log: Some(log), names, columns })
    }

    /// Sets how [`Field::time`] reads.
    #[must_use]
    pub fn times(self, times: TimeOptions) -> Self {
        Self { times: self.log.iter().fold(times, |times, log| log.times(times)), ..self }
    }

    /// Hands the fields of `record` to `build`. A byte order mark and a line ending are passed over.
    pub fn decode<T>(
        &self,
        record: &[u8],
        build: impl FnOnce([Field<'_>; N]) -> Result<T, BoxError>,
    ) -> Result<T, BoxError> {
        let Self { names, columns, times, .. } = self;
        let record = record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record).trim_ascii_end();
        let mut scratch = std::array::from_fn(|_| Vec::new());
        let values = match &self.log {
            None => {
                let known = &mut KnownNames::forgetful();
                json_values(record, names, columns, known, &mut Vec::new(), &mut scratch)?
            }
            Some(_) if record.contains(&b'\n') => {
                return Err("expected one access log line, but found several lines".into());
            }
            Some(log) => log_values(log, record, columns)?,
        };
        build(std::array::from_fn(|i| Field::new(&names[i], values[i], times)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(format: Format, names: [&str; 2], record: &str) -> Result<String, BoxError> {
        let join = |fields: [Field<'_>; 2]| Ok(fields.map(|f| f.text().unwrap_or("?")).join("|"));
        FieldDecoder::new(format, names)?.decode(record.as_bytes(), join)
    }

    #[test]
    fn a_record_may_span_lines_and_end_in_one() {
        let json = "\u{feff}{\r\n  \"a\": \"x\\ty\",\n  \"o\": {\"b\": \"z\"}\n}\n";
        assert_eq!(texts(Format::JsonLines, ["o.b", "a"], json).unwrap(), "z|x\ty");
        let line = "::1 - - [t] \"-\" 408 17\r\n";
        assert_eq!(texts(Format::AccessLog, ["bytes", "client"], line).unwrap(), "17|::1");
    }

    #[test]
    fn what_is_not_one_record_is_refused() {
        for record in ["", "[{}]", "{\"a\":\"1\"}\n{\"a\":\"2\"}"] {
            assert!(texts(Format::JsonLines, ["a", "b"], record).is_err(), "{record}");
        }
        let two = "::1 - - [t] \"-\" 408 17\n::2 - - [t] \"-\" 408 17";
        assert!(texts(Format::AccessLog, ["time", "client"], two).is_err());
        let error = |format| texts(format, ["a", "b"], "").unwrap_err().to_string();
        assert!(error(Format::Csv).contains("no header"));
        assert!(error(Format::AccessLog).contains("no field \"a\""));
    }
}
