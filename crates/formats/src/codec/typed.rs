//! Whole records: plain lines, and users' types through serde.

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::{DeserializeOwned, value};

use super::cells::unquote;
use super::framing::Framing;
use super::header::{Header, Wanted};
use super::row::{Row, RowReader};
use super::shape::Shape;
use super::{Decoder, Fault, Head, ReadOptions, Start, Stop};
use crate::error::{excerpt, utf8};
use crate::number::DecimalMark;

/// A decoder of lines as they are.
pub fn lines() -> Box<dyn Decoder<String>> {
    Box::new(Lines)
}

/// A decoder of one JSON value on each line, or in each element of an array.
pub fn json_lines<T: DeserializeOwned>() -> Box<dyn Decoder<T>> {
    Box::new(JsonLines)
}

/// A decoder of CSV rows, which matches a struct's fields to the header's names.
pub fn csv<T: DeserializeOwned>(options: &ReadOptions) -> Box<dyn Decoder<T>> {
    let (header, names, row, scratch) = Default::default();
    Box::new(Csv { header, names, row, scratch, mark: options.mark_in(Default::default()) })
}

/// Appends `record` as one line of JSON, or nothing if it has no JSON form.
pub fn write_json_line(record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), BoxError> {
    let start = out.len();
    if let Err(error) = serde_json::to_writer(&mut *out, record) {
        out.truncate(start);
        return Err(format!("cannot write a record as JSON: {error}").into());
    }
    out.push(b'\n');
    Ok(())
}

struct Lines;

impl Decoder<String> for Lines {
    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        head.cut_as(Framing::Lines)
    }

    fn decode(&mut self, raw: &[u8]) -> Result<String, Fault> {
        Ok(utf8(raw)?.to_owned())
    }
}

struct JsonLines;

impl<T: DeserializeOwned> Decoder<T> for JsonLines {
    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        head.cut_as_json(Shape::of::<T>())
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        serde_json::from_str(utf8(raw)?).map_err(|error| {
            // serde_json sees one record at a time, so its line number would mislead.
            let message = error.to_string();
            match message.strip_suffix(&format!(" at line 1 column {}", error.column())) {
                Some(cause) => format!("{cause} at byte {}", error.column()).into(),
                None if error.line() > 1 => format!("{message} of the record").into(),
                None => message.into(),
            }
        })
    }
}

struct Csv {
    header: Header,
    /// The header's names, spelled as the type spells them.
    names: Vec<String>,
    mark: DecimalMark,
    row: Row,
    scratch: Vec<u8>,
}

impl<T: DeserializeOwned> Decoder<T> for Csv {
    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        let wanted = match Shape::of::<T>() {
            // Not all of them, since some may be optional or aliases.
            Shape::Struct(names) => Wanted { names, enough: names.len().clamp(1, 2) },
            Shape::Sequence(enough @ 1..) => Wanted { names: &[], enough },
            Shape::Single => Wanted { names: &[], enough: 1 },
            Shape::Sequence(0) | Shape::Other => Wanted { names: &[], enough: 2 },
        };
        self.header = Header::find(head, wanted)?.unwrap_or_default();
        self.mark = head.options.mark_in(self.header.dialect);
        self.names.clone_from(&self.header.names);
        for name in wanted.names.iter().filter(|name| self.header.matches(&[name]) > 0) {
            let known = &mut self.names[self.header.column(name)?];
            if !wanted.names.contains(&known.as_str()) {
                *known = (*name).to_owned();
            }
        }
        self.header.rows(head)
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        let (named, width) = (self.names.len(), self.header.dialect.width);
        let mut cells = self.header.dialect.cells(raw);
        self.row.clear();
        for cell in cells.by_ref().take(width) {
            self.row.push(unquote(cell, &mut self.scratch));
        }
        if self.row.len() < named || cells.any(|cell| !unquote(cell, &mut self.scratch).is_empty())
        {
            return Err(format!(
                "the header has {named} cells and this row has {}; give every column a cell, and \
                 quote cells that hold {:?}",
                self.header.dialect.cells(raw).count(),
                char::from(self.header.dialect.delimiter),
            )
            .into());
        }
        self.row.trim_to(named);
        let mut reader = RowReader::new(&self.row, &self.names, self.mark);
        T::deserialize(&mut reader).map_err(|error| self.explain(&error, reader.current))
    }
}

impl Csv {
    #[cold]
    fn explain(&self, error: &value::Error, column: Option<usize>) -> Fault {
        let message = error.to_string();
        // Only serde knows which of a type's fields are required, and it tells only in words.
        if let (None, Some(name)) = (column, message.strip_prefix("missing field `")) {
            return Fault::File(self.header.no_column(name.trim_end_matches('`')));
        }
        match column.and_then(|at| Some((self.header.names.get(at)?, self.row.get(at)?))) {
            Some((name, text)) => {
                format!("column {} is {}: {message}", excerpt(name.as_bytes()), excerpt(text))
                    .into()
            }
            None => message.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, serde::Deserialize)]
    struct Trip {
        zone: String,
        fare: u32,
        tip: Option<u32>,
    }

    fn under(header: &[u8]) -> Box<dyn Decoder<Trip>> {
        let options = ReadOptions::default();
        let mut decoder = csv(&options);
        crate::codec::start(header, true, &options, &mut *decoder).unwrap();
        decoder
    }

    fn fault(decoder: &mut dyn Decoder<Trip>, raw: &str) -> String {
        match decoder.decode(raw.as_bytes()).unwrap_err() {
            Fault::Record(cause) => format!("record: {cause}"),
            Fault::File(cause) => format!("file: {cause}"),
        }
    }

    #[test]
    fn csv_columns_are_matched_by_name() {
        let mut decoder = under(b"fare,other,zone");
        let trip = Trip { zone: "007, \"x\"".into(), fare: 5, tip: None };
        assert_eq!(decoder.decode(b"5,,\"007, \"\"x\"\"\",,").unwrap(), trip);
        assert!(fault(&mut *decoder, "x,,a").starts_with("record: column \"fare\" is \"x\": "));
        assert!(fault(&mut *decoder, "5,,a,b").starts_with("record: the header has 3 cells"));
        assert!(fault(&mut *decoder, "5,").starts_with("record: the header has 3 cells"));
    }

    #[test]
    fn a_missing_column_is_the_fault_of_the_file() {
        let mut decoder = under(b"Fair,zone");
        let error = fault(&mut *decoder, "5,a");
        assert!(error.starts_with("file: no column \"fare\": the header has \"Fair\""), "{error}");
    }

    #[test]
    fn a_json_error_claims_no_line_number() {
        let error = fault(&mut *json_lines(), r#"{"zone":"a"}"#);
        assert_eq!(error, "record: missing field `fare` at byte 12");
    }
}
