//! Turns records into rows of CSV under one header.

use std::collections::HashMap;
use std::io::{self, Read};

use highwater_time::BoxError;
use serde::Serialize;

use super::flatten::Cells;

pub(crate) struct CsvEncoder {
    pub escapes_formulas: bool,
    /// Empty until the first record.
    columns: Vec<String>,
    places: HashMap<String, usize>,
    cells: Cells,
}

impl CsvEncoder {
    pub fn new() -> Self {
        let (columns, places, cells) = Default::default();
        Self { escapes_formulas: true, columns, places, cells }
    }

    /// Goes on under the header that an earlier run wrote at the start of `file`.
    pub fn adopt_header(&mut self, file: impl Read) -> io::Result<()> {
        for (place, cell) in ::csv::Reader::from_reader(file).headers()?.iter().enumerate() {
            let name = cell.strip_prefix('\'').filter(|rest| is_formula(rest)).unwrap_or(cell);
            // The apostrophe may be an escape, or part of the name.
            self.places.insert(name.to_owned(), place);
            self.places.entry(cell.to_owned()).or_insert(place);
            self.columns.push(name.to_owned());
        }
        Ok(())
    }

    /// Appends one row, after the header if it is the first. After an error `out` is as it was.
    pub fn encode(&mut self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self.try_encode(record, out)
            .map_err(|why| format!("cannot write a record as CSV: {why}").into())
    }

    fn try_encode(&mut self, record: &impl Serialize, out: &mut Vec<u8>) -> Result<(), String> {
        self.cells.fill(record)?;
        if self.columns.is_empty() {
            self.take_columns()?;
            self.write_row(self.columns.iter().map(String::as_str), out);
        }
        if self.cells.iter().map(|(name, _)| name).eq(&self.columns) {
            self.write_row(self.cells.iter().map(|(_, text)| text), out);
        } else {
            self.write_row(self.arranged()?.into_iter().map(Option::unwrap_or_default), out);
        }
        Ok(())
    }

    fn take_columns(&mut self) -> Result<(), String> {
        let mut places = HashMap::new();
        for (place, (name, _)) in self.cells.iter().enumerate() {
            if places.insert(name.to_owned(), place).is_some() {
                return Err(twice(name));
            }
        }
        if places.is_empty() {
            return Err("the first record has no fields to make a header of".to_owned());
        }
        self.places = places;
        self.columns = self.cells.iter().map(|(name, _)| name.to_owned()).collect();
        Ok(())
    }

    /// The cells in the header's order.
    fn arranged(&self) -> Result<Vec<Option<&str>>, String> {
        let mut row = vec![None; self.columns.len()];
        for (name, text) in self.cells.iter() {
            let Some(&place) = self.places.get(name) else {
                return Err(format!(
                    "it has the column {name:?}, but the first record made the header {:?}; give \
                     all records the same fields, or write JSON Lines",
                    self.columns
                ));
            };
            if row[place].replace(text).is_some() {
                return Err(twice(name));
            }
        }
        Ok(row)
    }

    fn write_row<'a>(&self, cells: impl Iterator<Item = &'a str>, out: &mut Vec<u8>) {
        let start = out.len();
        for (place, text) in cells.enumerate() {
            if place > 0 {
                out.push(b',');
            }
            self.write_cell(text, out);
        }
        // Readers skip a blank line.
        if out.len() == start {
            out.extend_from_slice(b"\"\"");
        }
        out.push(b'\n');
    }

    fn write_cell(&self, text: &str, out: &mut Vec<u8>) {
        // Spreadsheets may also split at semicolons and tabs.
        let is_quoted =
            text.bytes().any(|b| matches!(b, b',' | b'"' | b'\n' | b'\r' | b';' | b'\t'));
        out.extend(is_quoted.then_some(b'"'));
        out.extend((self.escapes_formulas && is_formula(text)).then_some(b'\''));
        for part in text.split_inclusive('"') {
            out.extend_from_slice(part.as_bytes());
            out.extend(part.ends_with('"').then_some(b'"'));
        }
        out.extend(is_quoted.then_some(b'"'));
    }
}

fn twice(name: &str) -> String {
    format!("it has two columns called {name:?}; rename one")
}

fn is_formula(text: &str) -> bool {
    // Spreadsheets in East Asian locales take the full-width signs too.
    const SIGNS: [char; 8] = ['=', '+', '-', '@', '＝', '＋', '－', '＠'];
    let is_negative_number =
        || matches!(text.as_bytes(), [b'-', b'0'..=b'9', ..]) && text.parse::<f64>().is_ok();
    text.starts_with(['\t', '\r', '\n'])
        || (text.trim_start().starts_with(SIGNS) && !is_negative_number())
}
