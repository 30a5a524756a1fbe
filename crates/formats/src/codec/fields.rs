//! Decodes only the fields that were asked for by name, in any format.

use std::sync::Arc;

use highwater_time::BoxError;

use super::cells::{Header, cells, unquote};
use super::json_scan::{Token, members};
use super::{Decoder, Fault, Framing, access_log};
use crate::field::Value;
use crate::{DecodeError, Field, Format, TimeOptions};

/// A decoder that hands the fields called `names` to `build`.
pub fn fields<T, F, const N: usize>(
    path: &std::path::Path,
    options: &super::ReadOptions,
    names: Arc<[String; N]>,
    build: Arc<F>,
) -> Result<Box<dyn Decoder<T>>, BoxError>
where
    F: Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
{
    let format = options.format.unwrap_or_else(|| Format::from_path(path));
    let mut columns = [0; N];
    if format == Format::AccessLog {
        columns = find_columns(&names, access_log::column)?;
    }
    let scratch = std::array::from_fn(|_| Vec::new());
    Ok(Box::new(Fields {
        format,
        names,
        times: options.times.clone(),
        columns,
        scratch,
        name_scratch: Vec::new(),
        build,
    }))
}

struct Fields<F, const N: usize> {
    format: Format,
    names: Arc<[String; N]>,
    times: TimeOptions,
    /// Where each field stands, in the formats that fix this for a whole file.
    columns: [usize; N],
    /// For the fields that must be unescaped.
    scratch: [Vec<u8>; N],
    name_scratch: Vec<u8>,
    build: Arc<F>,
}

impl<T, F, const N: usize> Decoder<T> for Fields<F, N>
where
    F: Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync,
{
    fn framing(&self) -> Framing {
        match self.format {
            Format::Csv => Framing::Csv,
            Format::JsonLines | Format::AccessLog => Framing::NonBlankLines,
        }
    }

    fn header(&mut self, raw: &[u8]) -> Result<(), BoxError> {
        let header = Header::new(raw);
        self.columns = find_columns(&self.names, |name| header.column(name))?;
        Ok(())
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        let Self { names, times, columns, scratch, name_scratch, .. } = self;
        let last = columns.iter().copied().max().unwrap_or(0);
        let values = match self.format {
            Format::JsonLines => json_values(raw, names, name_scratch, scratch)?,
            Format::Csv => csv_values(raw, columns, last, scratch),
            Format::AccessLog => {
                let parts = access_log::split(raw, last)?;
                columns.map(|column| parts[column].map_or(Value::Missing, Value::Text))
            }
        };
        Ok((self.build)(std::array::from_fn(|i| Field {
            name: &names[i],
            value: values[i],
            times,
        }))?)
    }
}

fn find_columns<const N: usize>(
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
fn json_values<'a, const N: usize>(
    raw: &'a [u8],
    names: &[String; N],
    name_scratch: &mut Vec<u8>,
    scratch: &'a mut [Vec<u8>; N],
) -> Result<[Value<'a>; N], DecodeError> {
    let mut tokens = [Token::MISSING; N];
    members(raw, |name, value| {
        let name = name.value(name_scratch);
        for (token, wanted) in tokens.iter_mut().zip(names) {
            if name == Value::Text(wanted.as_bytes()) {
                *token = value;
            }
        }
    })?;
    let mut values = [Value::Missing; N];
    for ((value, token), scratch) in values.iter_mut().zip(tokens).zip(scratch) {
        *value = token.value(scratch);
    }
    Ok(values)
}

fn csv_values<'a, const N: usize>(
    raw: &'a [u8],
    columns: &[usize; N],
    last: usize,
    scratch: &'a mut [Vec<u8>; N],
) -> [Value<'a>; N] {
    let mut quoted = [None; N];
    for (column, cell) in cells(raw).take(last + 1).enumerate() {
        for (slot, &wanted) in quoted.iter_mut().zip(columns) {
            if column == wanted {
                *slot = Some(cell);
            }
        }
    }
    let mut values = [Value::Missing; N];
    for ((value, cell), scratch) in values.iter_mut().zip(quoted).zip(scratch) {
        if let Some(cell) = cell {
            *value = Value::Text(unquote(cell, scratch));
        }
    }
    values
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(format: Format, names: [&str; 3]) -> Result<Box<dyn Decoder<String>>, BoxError> {
        let join = |fields: [Field<'_>; 3]| Ok(fields.map(|f| f.text().unwrap_or("?")).join("|"));
        let options = super::super::ReadOptions { format: Some(format), ..Default::default() };
        fields("".as_ref(), &options, Arc::new(names.map(String::from)), Arc::new(join))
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
        decoder.header(b"a,b,c").unwrap();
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
