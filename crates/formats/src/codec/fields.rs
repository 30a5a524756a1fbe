//! Decodes only the fields that were asked for by name, in any format.

use std::path::Path;
use std::sync::Arc;

use highwater_time::BoxError;

use super::cells::{Dialect, Splitter};
use super::framing::Framing;
use super::header::{Header, Wanted, declared_delimiter};
use super::json_names::KnownNames;
use super::json_scan::{Token, member_at, members};
use super::record_kind::RecordKind;
use super::{Decoder, Fault, Head, ReadOptions, Start, Stop, access_log};
use crate::field::Value;
use crate::number::DecimalMark;
use crate::{DecodeError, Field, Format, LogFormat, TimeOptions};

/// A decoder that hands the fields called `names` to `build`.
pub fn fields<T, F, const N: usize>(
    path: &Path,
    options: &ReadOptions,
    names: Arc<[String; N]>,
    build: Arc<F>,
) -> Result<Box<dyn Decoder<T>>, BoxError>
where
    F: Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
{
    options.check()?;
    Ok(Box::new(Fields {
        told: (options.format.or(options.log_format.as_ref().map(|_| Format::AccessLog)))
            .or_else(|| Format::from_path(path))
            .or(options.columns.as_ref().map(|_| Format::Csv))
            .or(options.records.as_ref().map(|_| Format::JsonLines)),
        format: Format::AccessLog,
        log: options.log_format.clone().unwrap_or_default(),
        header: Header::default(),
        splitter: Splitter::default(),
        mark: options.mark_in(Dialect::default()),
        names,
        times: options.times.clone(),
        columns: [0; N],
        scratch: std::array::from_fn(|_| Vec::new()),
        name_scratch: Vec::new(),
        known: KnownNames::default(),
        build,
    }))
}

struct Fields<F, const N: usize> {
    /// The format, if an option or the name tells it.
    told: Option<Format>,
    format: Format,
    log: LogFormat,
    header: Header,
    splitter: Splitter,
    mark: DecimalMark,
    names: Arc<[String; N]>,
    times: TimeOptions,
    /// Where each field stands in a record. For JSON, where its name first stands in `names`.
    columns: [usize; N],
    /// For the fields that must be unescaped.
    scratch: [Vec<u8>; N],
    name_scratch: Vec<u8>,
    known: KnownNames,
    build: Arc<F>,
}

impl<T, F, const N: usize> Decoder<T> for Fields<F, N>
where
    F: Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
{
    fn fork(&self) -> Box<dyn Decoder<T>> {
        Box::new(Self {
            log: self.log.clone(),
            header: self.header.clone(),
            splitter: Splitter::new(self.header.dialect),
            names: Arc::clone(&self.names),
            times: self.times.clone(),
            scratch: self.scratch.clone(),
            name_scratch: Vec::new(),
            known: KnownNames::default(),
            build: Arc::clone(&self.build),
            ..*self
        })
    }

    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        let names = self.names.each_ref().map(String::as_str);
        self.format = self.told.map_or_else(|| format_of(head, &names), Ok)?;
        match self.format {
            Format::JsonLines => {
                self.columns = json_columns(&self.names);
                head.cut_as_json(RecordKind::Other, &names)
            }
            Format::AccessLog => {
                self.columns = find_columns(&self.names, |name| self.log.column(name))?;
                self.times = self.log.times(head.options.times.clone());
                head.cut_as(Framing::NonBlankLines)
            }
            Format::Csv => {
                let Some(header) = Header::find(head, Wanted { names: &names, enough: N })? else {
                    return Header::default().rows(head);
                };
                self.columns = find_columns(&self.names, |name| header.column(name))?;
                self.mark = head.options.mark_in(header.dialect);
                (self.splitter, self.header) = (Splitter::new(header.dialect), header);
                self.header.rows(head)
            }
        }
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        let Self { names, times, columns, scratch, name_scratch, known, .. } = self;
        let values = match self.format {
            Format::JsonLines => json_values(raw, names, columns, known, name_scratch, scratch)?,
            Format::Csv => {
                let row = self.splitter.split(raw);
                self.header.check(row, raw, true)?;
                columns.map(|column| row.get(column).map_or(Value::Missing, Value::Text))
            }
            Format::AccessLog => log_values(&self.log, raw, columns)?,
        };
        Ok((self.build)(std::array::from_fn(|i| Field {
            name: &names[i],
            value: values[i],
            times,
            mark: self.mark,
        }))?)
    }
}

/// The format of the first line that is plainly in one.
fn format_of(head: &Head<'_>, names: &[&str]) -> Result<Format, Stop> {
    if head.has_json_values(RecordKind::Other)? {
        return Ok(Format::JsonLines);
    }
    let delimiter = head.options.delimiter.map(|set| set as u8);
    let mut has_some_names = false;
    for line in head.lines() {
        let line = line?;
        let opens_object = line.text.trim_ascii_start().strip_prefix(b"{");
        if opens_object.is_some_and(|inside| inside.trim_ascii_start().starts_with(b"\"")) {
            return Ok(Format::JsonLines);
        }
        if access_log::is_plainly_one(line.text) {
            return Ok(Format::AccessLog);
        }
        let header = Header::at(head, line, delimiter, names)?;
        let matches = header.map_or(0, |header| header.matches(names));
        if matches == names.len() || declared_delimiter(line.text).is_some() {
            return Ok(Format::Csv);
        }
        has_some_names |= matches > 0;
    }
    if has_some_names || head.is_blank() {
        Ok(Format::Csv)
    } else if names.iter().all(|name| LogFormat::default().column(name).is_ok()) {
        Ok(Format::AccessLog)
    } else {
        Err(format!(
            "the name tells no format, and the first lines are not JSON, an access log or a CSV \
             header with any of {names:?}; check the names, or set the option `format` or, for \
             CSV without a header, `columns`"
        )
        .into())
    }
}

pub(super) fn json_columns<const N: usize>(names: &[String; N]) -> [usize; N] {
    names.each_ref().map(|name| names.iter().take_while(|&other| other != name).count())
}

pub(super) fn find_columns<const N: usize>(
    names: &[String; N],
    find: impl Fn(&str) -> Result<usize, BoxError>,
) -> Result<[usize; N], BoxError> {
    let mut columns = [0; N];
    for (column, name) in columns.iter_mut().zip(names) {
        *column = find(name)?;
    }
    Ok(columns)
}

/// Of two members with one name, the later counts.
pub(super) fn json_values<'a, const N: usize>(
    raw: &'a [u8],
    names: &[String; N],
    columns: &[usize; N],
    known: &mut KnownNames,
    name_scratch: &mut Vec<u8>,
    scratch: &'a mut [Vec<u8>; N],
) -> Result<[Value<'a>; N], DecodeError> {
    let mut tokens = [Token::MISSING; N];
    let field_of = |name: Token<'_>| {
        let name = name.value(name_scratch);
        names.iter().position(|wanted| name == Value::Text(wanted.as_bytes()))
    };
    members(raw, known, field_of, |field, value| tokens[field] = value)?;
    let tokens = columns.map(|column| tokens[column]);
    let mut values = [Value::Missing; N];
    for (((value, mut token), scratch), name) in
        values.iter_mut().zip(tokens).zip(scratch).zip(names)
    {
        if token.is_missing() && name.contains('.') {
            token = member_at(raw, name.as_bytes(), name_scratch);
        }
        *value = token.value(scratch);
    }
    Ok(values)
}

#[inline]
pub(super) fn log_values<'a, const N: usize>(
    log: &LogFormat,
    raw: &'a [u8],
    columns: &[usize; N],
) -> Result<[Value<'a>; N], DecodeError> {
    Ok(log.fields(raw, columns)?.map(|part| part.map_or(Value::Missing, Value::Text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(format: Format, names: [&str; 3]) -> Result<Box<dyn Decoder<String>>, BoxError> {
        let join = |fields: [Field<'_>; 3]| Ok(fields.map(|f| f.text().unwrap_or("?")).join("|"));
        let options = ReadOptions { format: Some(format), ..Default::default() };
        let mut decoder =
            fields("".as_ref(), &options, Arc::new(names.map(String::from)), Arc::new(join))?;
        crate::codec::start(b"a,b,c", true, &options, &mut *decoder)?;
        Ok(decoder)
    }

    #[test]
    fn json_fields_come_from_the_top_level_in_the_order_asked() {
        let mut decoder = texts(Format::JsonLines, ["b", "a", "b"]).unwrap();
        let line = br#"{"a":"old","\u0061":"x\ty","o":{"a":"inner"},"n":NaN,"b":"\u00e9"}"#;
        assert_eq!(decoder.decode(line).unwrap(), "é|x\ty|é");
        assert_eq!(decoder.decode(br#"{"a":"1"}"#).unwrap(), "?|1|?");
        assert!(decoder.decode(br#"{"a":"1","b":"2","c":"#).is_err());
    }

    #[test]
    fn csv_fields_follow_the_header() {
        let mut decoder = texts(Format::Csv, ["c", "a", "c"]).unwrap();
        assert_eq!(decoder.decode(b"\"1,\"\"\",\xFF,3").unwrap(), "3|1,\"|3");
        assert_eq!(decoder.decode(b"1,2").unwrap(), "?|1|?");
    }

    #[test]
    fn an_access_log_has_fixed_names() {
        let mut decoder = texts(Format::AccessLog, ["status", "client", "agent"]).unwrap();
        assert_eq!(decoder.decode(b"::1 - - [t] \"-\" 408 0").unwrap(), "408|::1|?");
        let error = texts(Format::AccessLog, ["ip", "time", "time"]).err().unwrap().to_string();
        assert!(error.contains("no field \"ip\"") && error.contains("client, ident"), "{error}");
    }
}
