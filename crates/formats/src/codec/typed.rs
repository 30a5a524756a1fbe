//! Whole records: plain lines, and users' types through serde.

use highwater_time::BoxError;
use serde::Serialize;
use serde::de::{DeserializeOwned, value};

use super::cells::{Dialect, Row, Splitter};
use super::framing::Framing;
use super::header::{Header, Wanted};
use super::record_kind::RecordKind;
use super::row::RowReader;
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
    let (header, names, splitter) = Default::default();
    Box::new(Csv {
        header,
        names,
        splitter,
        mark: options.mark_in(Default::default()),
        unknown: 0,
        unwanted: 0,
    })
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
    fn fork(&self) -> Box<dyn Decoder<String>> {
        lines()
    }

    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        head.cut_as(Framing::Lines)
    }

    fn decode(&mut self, raw: &[u8]) -> Result<String, Fault> {
        Ok(utf8(raw)?.to_owned())
    }
}

struct JsonLines;

impl<T: DeserializeOwned> Decoder<T> for JsonLines {
    fn fork(&self) -> Box<dyn Decoder<T>> {
        json_lines()
    }

    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        let record_kind = RecordKind::of::<T>();
        head.cut_as_json(
            record_kind,
            if let RecordKind::Struct(names) = record_kind { names } else { &[] },
        )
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
    splitter: Splitter,
    /// A bit for each column that is no field of the struct. They are unwanted once it has taken a row
    /// with them.
    unknown: u64,
    unwanted: u64,
}

impl<T: DeserializeOwned> Decoder<T> for Csv {
    fn fork(&self) -> Box<dyn Decoder<T>> {
        let (header, names) = (self.header.clone(), self.names.clone());
        Box::new(Self { splitter: Splitter::new(header.dialect), header, names, ..*self })
    }

    fn start(&mut self, head: &Head<'_>) -> Result<Start, Stop> {
        let record_kind = RecordKind::of::<T>();
        let wanted = match record_kind {
            // Not all of them, since some may be optional or aliases.
            RecordKind::Struct(names) => Wanted { names, enough: names.len().clamp(1, 2) },
            RecordKind::Sequence(enough @ 1..) => Wanted { names: &[], enough },
            RecordKind::Single => Wanted { names: &[], enough: 1 },
            RecordKind::Sequence(0) | RecordKind::Other => Wanted { names: &[], enough: 2 },
        };
        self.header = Header::find(head, wanted)?.unwrap_or_default();
        self.mark = head.options.mark_in(self.header.dialect);
        self.splitter = Splitter::new(self.header.dialect);
        self.names.clone_from(&self.header.names);
        for name in wanted.names.iter().filter(|name| self.header.matches(&[name]) > 0) {
            let known = &mut self.names[self.header.column(name)?];
            if !wanted.names.contains(&known.as_str()) {
                *known = (*name).to_owned();
            }
        }
        if let RecordKind::Struct(fields) = record_kind {
            self.unknown = self
                .names
                .iter()
                .take(64)
                .rev()
                .fold(0, |bits, name| bits << 1 | u64::from(!fields.contains(&&**name)));
        }
        if let [first, ..] = wanted.names
            && !self.names.is_empty()
            && self.header.matches(wanted.names) == 0
        {
            return Err(self.header.no_column(first).into());
        }
        if !self.header.text.is_empty() && self.header_is_row::<T>(record_kind) {
            return Err(Stop::from(format!(
                "the header {} looks like a row; name the columns with the option `columns` (a line \
                 that holds those names is passed over)",
                excerpt(&self.header.text)
            )));
        }
        self.header.rows(head)
    }

    fn decode(&mut self, raw: &[u8]) -> Result<T, Fault> {
        let mut row = self.splitter.split(raw);
        self.header.check(row, raw, false)?;
        while row.cells.len() > self.names.len() && row.get(row.cells.len() - 1) == Some(b"") {
            row.cells = &row.cells[..row.cells.len() - 1];
        }
        read(row, (&self.names, self.unwanted), self.mark)
            .inspect(|_| self.unwanted = self.unknown)
            .map_err(|(error, at)| explain(&self.header, row, &error, at))
    }
}

impl Csv {
    /// With no names to go by, a number or a time marks a row, and so does a line that is a `T`
    /// where mere words are not. The keys of a map may be years, but hardly the first.
    fn header_is_row<T: DeserializeOwned>(&mut self, record_kind: RecordKind) -> bool {
        let is_value = |name: &String| {
            let is_part = |c: char| !c.is_alphabetic() || "eETZUC".contains(c);
            name.trim_start_matches(['-', '+', '.']).starts_with(|c: char| c.is_ascii_digit())
                && name.chars().all(is_part)
        };
        let Dialect { delimiter, width, .. } = self.header.dialect;
        let mut is_record =
            |line| read::<T>(self.splitter.split(line), (&self.names, 0), self.mark).is_ok();
        let words = [b'?', delimiter].repeat(width);
        match record_kind {
            RecordKind::Struct(_) => false,
            RecordKind::Other => self.header.names.first().is_some_and(is_value),
            RecordKind::Sequence(_) | RecordKind::Single => {
                self.header.names.iter().any(is_value)
                    || is_record(&self.header.text) && !is_record(&words)
            }
        }
    }
}

/// An error comes with its column. Only `T` knows which cells are times, so one that ends in
/// ` UTC` is respelled once it has been refused.
#[inline]
fn read<T: DeserializeOwned>(
    row: Row<'_>,
    (names, unwanted): (&[String], u64),
    mark: DecimalMark,
) -> Result<T, (value::Error, Option<usize>)> {
    let mut in_utc = Vec::new();
    loop {
        let mut reader = RowReader::new(row, names, mark, &in_utc);
        reader.unwanted = unwanted;
        let outcome = T::deserialize(&mut reader);
        let is_utc = |at| row.get(at).is_some_and(|cell| cell.ends_with(b" UTC"));
        match (outcome, reader.current) {
            (Err(_), Some(at)) if is_utc(at) && !in_utc.contains(&at) => in_utc.push(at),
            (outcome, column) => return outcome.map_err(|error| (error, column)),
        }
    }
}

#[cold]
fn explain(header: &Header, row: Row<'_>, error: &value::Error, column: Option<usize>) -> Fault {
    let message = error.to_string();
    // Only serde knows which of a type's fields are required, and it tells only in words.
    if let (None, Some(name)) = (column, message.strip_prefix("missing field `")) {
        return Fault::File(header.no_column(name.trim_end_matches('`')));
    }
    match column.and_then(|at| Some((header.names.get(at)?, row.get(at)?))) {
        Some((name, text)) => {
            format!("column {} is {}: {message}", excerpt(name.as_bytes()), excerpt(text)).into()
        }
        None => message.into(),
    }
}
