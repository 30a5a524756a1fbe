//! Whole records: plain lines, and users' types through serde.

use csv::{ByteRecord, DeserializeErrorKind, ErrorKind};
use highwater_time::BoxError;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::cells::{Header, cells, unquote};
use super::{Decoder, Fault, Framing};
use crate::error::{excerpt, utf8};

/// A decoder of lines as they are.
pub fn lines() -> Box<dyn Decoder<String>> {
    Box::new(Lines)
}

/// A decoder of one JSON value on each line.
pub fn json_lines<T: DeserializeOwned>() -> Box<dyn Decoder<T>> {
    Box::new(JsonLines)
}

/// A decoder of CSV rows, which matches a struct's fields to the header's names.
pub fn csv<T: DeserializeOwned>(_options: &super::ReadOptions) -> Box<dyn Decoder<T>> {
    Box::new(Csv::default())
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
    fn framing(&self) -> Framing {
        Framing::Lines
    }

    fn decode(&mut self, raw: &[u8]) -> Result<String, Fault> {
        Ok(utf8(raw)?.to_owned())
    }
}

struct JsonLines;

impl<T: DeserializeOwned> Decoder<T> for JsonLines {
    fn framing(&self) -> Framing {
        Framing::NonBlankLines
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        serde_json::from_str(utf8(raw)?).map_err(|error| {
            // serde_json sees one line at a time, so its line number would mislead.
            let message = error.to_string();
            match message.strip_suffix(&format!(" at line 1 column {}", error.column())) {
                Some(cause) => format!("{cause} at byte {}", error.column()).into(),
                None => message.into(),
            }
        })
    }
}

#[derive(Default)]
struct Csv {
    header: Header,
    names: ByteRecord,
    row: ByteRecord,
    scratch: Vec<u8>,
}

impl<T: DeserializeOwned> Decoder<T> for Csv {
    fn framing(&self) -> Framing {
        Framing::Csv
    }

    fn header(&mut self, raw: &[u8]) -> Result<(), BoxError> {
        self.header = Header::new(raw);
        self.names = self.header.0.iter().collect();
        Ok(())
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        self.row.clear();
        for cell in cells(raw) {
            self.row.push_field(unquote(cell, &mut self.scratch));
        }
        let (found, wanted) = (self.row.len(), self.names.len());
        if found < wanted || self.row.iter().skip(wanted).any(|extra| !extra.is_empty()) {
            return Err(format!(
                "the header has {wanted} cells and this row has {found}; give every column a \
                 cell, and quote cells that hold a comma"
            )
            .into());
        }
        self.row.truncate(wanted);
        self.row.deserialize(Some(&self.names)).map_err(|error| self.explain(&error))
    }
}

impl Csv {
    #[cold]
    fn explain(&self, error: &csv::Error) -> Fault {
        let ErrorKind::Deserialize { err, .. } = error.kind() else {
            return error.to_string().into();
        };
        // Only serde knows which of a type's fields are required, and it tells only in words.
        if let DeserializeErrorKind::Message(message) = err.kind()
            && let Some(name) = message.strip_prefix("missing field `")
        {
            return Fault::File(self.header.no_column(name.trim_end_matches('`')));
        }
        let cell = err.field().and_then(|column| {
            Some((self.names.get(column as usize)?, self.row.get(column as usize)?))
        });
        match cell {
            Some((name, text)) => {
                format!("column {} is {}: {}", excerpt(name), excerpt(text), err.kind()).into()
            }
            None => err.kind().to_string().into(),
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

    fn fault(decoder: &mut dyn Decoder<Trip>, raw: &str) -> String {
        match decoder.decode(raw.as_bytes()).unwrap_err() {
            Fault::Record(cause) => format!("record: {cause}"),
            Fault::File(cause) => format!("file: {cause}"),
        }
    }

    #[test]
    fn csv_columns_are_matched_by_name() {
        let mut decoder = csv::<Trip>(&Default::default());
        decoder.header(b"fare,other,zone").unwrap();
        let trip = Trip { zone: "007, \"x\"".into(), fare: 5, tip: None };
        assert_eq!(decoder.decode(b"5,,\"007, \"\"x\"\"\",,").unwrap(), trip);
        assert!(fault(&mut *decoder, "x,,a").starts_with("record: column \"fare\" is \"x\": "));
        assert!(fault(&mut *decoder, "5,,a,b").starts_with("record: the header has 3 cells"));
        assert!(fault(&mut *decoder, "5,").starts_with("record: the header has 3 cells"));
    }

    #[test]
    fn a_missing_column_is_the_fault_of_the_file() {
        let mut decoder = csv::<Trip>(&Default::default());
        decoder.header(b"Fare,zone").unwrap();
        let error = fault(&mut *decoder, "5,a");
        assert!(error.starts_with("file: no column \"fare\": the header has \"Fare\""), "{error}");
    }

    #[test]
    fn a_json_error_claims_no_line_number() {
        let error = fault(&mut *json_lines(), r#"{"zone":"a"}"#);
        assert_eq!(error, "record: missing field `fare` at byte 12");
    }
}
