//! The syntax of CSV: where cells end, what quotes mean, and the header's names.
//!
//! A quote is special only at the start of a cell. Text after the closing quote joins the cell.

use highwater_time::BoxError;
use memchr::memchr;

use crate::error::excerpt;

const SEPARATOR: u8 = b',';

/// How a line leaves the quotes of its record.
pub(super) enum Quotes {
    Closed,
    Open,
    /// A quote from an earlier line is closed in mid-cell: this is another record's opening quote.
    Stray,
}

#[inline]
pub(super) fn quotes_after(line: &[u8], starts_open: bool) -> Quotes {
    let mut at = 0;
    if starts_open {
        let Some(close) = closing_quote(line) else { return Quotes::Open };
        at = close + 1;
        if line.get(at).is_some_and(|&next| next != SEPARATOR) {
            return Quotes::Stray;
        }
    }
    while let Some(found) = memchr(b'"', &line[at..]) {
        let quote = at + found;
        at = quote + 1;
        if quote == 0 || line[quote - 1] == SEPARATOR {
            let Some(close) = closing_quote(&line[at..]) else { return Quotes::Open };
            at += close + 1;
        }
    }
    Quotes::Closed
}

/// The first quote that is not one of a pair.
#[inline]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The cells of a record, still quoted.
#[inline]
pub(super) fn cells(record: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(record);
    std::iter::from_fn(move || {
        let text = rest?;
        let from = match text {
            [b'"', inside @ ..] => closing_quote(inside).map_or(text.len(), |close| close + 2),
            _ => 0,
        };
        let end = memchr(SEPARATOR, &text[from..]).map_or(text.len(), |at| from + at);
        rest = text.get(end + 1..);
        Some(&text[..end])
    })
}

/// A cell's text, which is built in `scratch` only if it cannot be borrowed.
#[inline]
pub(super) fn unquote<'a>(cell: &'a [u8], scratch: &'a mut Vec<u8>) -> &'a [u8] {
    let Some(mut rest) = cell.strip_prefix(b"\"") else { return cell };
    scratch.clear();
    while let Some(at) = memchr(b'"', rest) {
        if at + 1 == rest.len() && scratch.is_empty() {
            return &rest[..at];
        }
        scratch.extend_from_slice(&rest[..at]);
        rest = &rest[at + 1..];
        let Some(after_pair) = rest.strip_prefix(b"\"") else { break };
        scratch.push(b'"');
        rest = after_pair;
    }
    scratch.extend_from_slice(rest);
    scratch
}

/// The names of a file's columns.
#[derive(Default)]
pub(super) struct Header(pub Vec<Vec<u8>>);

impl Header {
    pub fn new(record: &[u8]) -> Self {
        Self(cells(record).map(|cell| unquote(cell, &mut Vec::new()).to_vec()).collect())
    }

    pub fn column(&self, name: &str) -> Result<usize, BoxError> {
        let mut found = (0..self.0.len()).filter(|&column| self.0[column] == name.as_bytes());
        match (found.next(), found.next()) {
            (Some(column), None) => Ok(column),
            (Some(_), Some(_)) => Err(format!("two columns are named {name:?}; rename one").into()),
            (None, _) => Err(self.no_column(name)),
        }
    }

    pub fn no_column(&self, name: &str) -> BoxError {
        const MOST_LISTED: usize = 100;
        let mut names: Vec<_> = self.0.iter().take(MOST_LISTED).map(|name| excerpt(name)).collect();
        if self.0.len() > MOST_LISTED {
            names.push("...".to_owned());
        }
        let advice = match self.0.len() {
            1 => "the first line must be the header, with commas between the names",
            _ => "use one of these names, exactly as written",
        };
        format!("no column {name:?}: the header has {}; {advice}", names.join(", ")).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_agree_with_the_csv_crate() {
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2_000 {
            let line: Vec<u8> =
                (0..rng.usize(1..14)).map(|_| b"ab ,\"\""[rng.usize(..6)]).collect();
            let text = [&line[..], b"\nnext"].concat();
            let mut reader = csv::ReaderBuilder::new();
            let reader = reader.has_headers(false).flexible(true).from_reader(&text[..]);
            let theirs: Vec<_> = reader.into_byte_records().map(Result::unwrap).collect();
            let closed = matches!(quotes_after(&line, false), Quotes::Closed);
            assert_eq!(closed, theirs.len() == 2, "{}", excerpt(&line));
            if closed {
                assert_eq!(theirs[0], Header::new(&line).0, "{}", excerpt(&line));
            }
        }
    }

    #[test]
    fn a_missing_or_repeated_column_is_named() {
        let header = Header::new(b"a,\"b\",a");
        assert_eq!(header.column("b").unwrap(), 1);
        assert!(header.column("a").unwrap_err().to_string().contains("two columns"));
        let error = header.column("B").unwrap_err().to_string();
        assert!(error.starts_with(r#"no column "B": the header has "a", "b", "a""#), "{error}");
    }
}
