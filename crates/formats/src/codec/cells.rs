//! Splits a row of CSV into cells, and finds the quotes that `csv-core` would accept in error.

use csv_core::{Reader, ReaderBuilder, Terminator};

use crate::words::{equal, places_of, run_before, whole_number};

/// How one file writes its rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Dialect {
    pub delimiter: u8,
    /// Whether spaces around a cell are passed over.
    pub padded: bool,
    /// The header's cells, or 0 before it is known.
    pub width: usize,
}

impl Default for Dialect {
    fn default() -> Self {
        Self { delimiter: b',', padded: false, width: 0 }
    }
}

/// How a line leaves the quotes of its record.
pub(super) enum Quotes {
    Closed,
    Open,
    /// A quoted cell ends in mid-cell, so one of its quotes is not what it seems.
    Stray,
}

impl Dialect {
    pub fn allows(delimiter: char) -> bool {
        delimiter.is_ascii() && !matches!(delimiter, '"' | '\r' | '\n')
    }

    /// A quote opens a cell only at its start, so `6" nail` is text.
    #[inline]
    pub fn quotes_after(self, line: &[u8], starts_open: bool) -> Quotes {
        // After a close that may be false, a lone quote shows that it was.
        let (mut at, mut is_open, mut in_doubt) = (0, starts_open, starts_open);
        loop {
            if is_open {
                let Some(close) = closing_quote(&line[at..]) else { return Quotes::Open };
                in_doubt |= line[..at + close].ends_with(b"\\");
                at += close + 1;
                let mut rest = line[at..].iter().take_while(|&&byte| byte != self.delimiter);
                if rest.any(|&byte| byte != b' ') {
                    return Quotes::Stray;
                }
            }
            let Some(found) = next_quote(&line[at..]) else { return Quotes::Closed };
            let before = line[..at + found].iter().rfind(|&&byte| !self.padded || byte != b' ');
            (at, is_open) = (at + found + 1, before.is_none_or(|&byte| byte == self.delimiter));
            if in_doubt && !is_open {
                return Quotes::Stray;
            }
        }
    }

    /// Whether a line holds only empty cells. `""` alone is how a lone empty cell is written.
    #[inline]
    pub fn is_blank(self, line: &[u8]) -> bool {
        let mut cells = line.split(|&byte| byte == self.delimiter);
        cells.all(|cell| matches!(cell.trim_ascii(), b"" | b"\"\"")) && line != b"\"\""
    }
}

#[inline]
fn next_quote(text: &[u8]) -> Option<usize> {
    Some(run_before(text, |word| equal(word, b'"'))).filter(|&at| at < text.len())
}

/// The first quote that is not one of a pair.
#[inline]
fn closing_quote(text: &[u8]) -> Option<usize> {
    let mut at = 0;
    loop {
        at += next_quote(&text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// Splits the rows of one file.
#[derive(Default)]
pub(super) struct Splitter {
    dialect: Dialect,
    /// Made at the first quote, since its tables take long to build.
    reader: Option<Box<Reader>>,
    unquoted: Vec<u8>,
    cells: Vec<Cell>,
}

/// Where a cell is in the text of its [`Row`].
pub(super) struct Cell {
    start: usize,
    end: usize,
    /// Known for `NULL`, and for a cell that starts with a space.
    pub is_quoted: bool,
}

/// The cells of one row, unquoted.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    text: &'a [u8],
    /// Beyond the header's width, only the first that is filled.
    pub cells: &'a [Cell],
    /// How many cells were written.
    pub count: usize,
}

impl<'a> Row<'a> {
    #[inline]
    pub fn get(self, column: usize) -> Option<&'a [u8]> {
        self.cells.get(column).map(|cell| &self.text[cell.start..cell.end])
    }

    /// The cell's value, if it is plainly a whole number.
    #[inline(always)]
    pub fn whole_number(self, column: usize) -> Option<u64> {
        let Cell { start, end, .. } = *self.cells.get(column)?;
        whole_number(self.text.get(start..)?, end - start)
    }

    #[inline]
    pub fn iter(self) -> impl Iterator<Item = &'a [u8]> {
        self.cells.iter().map(move |cell| &self.text[cell.start..cell.end])
    }
}

impl Splitter {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, ..Self::default() }
    }

    #[inline]
    pub fn split<'a>(&'a mut self, record: &'a [u8]) -> Row<'a> {
        let Dialect { delimiter, padded, width } = self.dialect;
        self.cells.clear();
        // With nothing to unquote, cells are borrowed. Having `csv-core` copy them takes `sessionize`
        // about an eighth more instructions on the rows of `benches/compare-files`.
        let mut start = 0;
        // Further cells are rare, and a line may have millions.
        let most = if width == 0 { usize::MAX } else { width };
        for offset in (0..record.len()).step_by(64) {
            let [mut delimiters, quotes] = places_of([delimiter, b'"'], record, offset);
            if quotes != 0 || self.cells.len() >= most {
                return self.unquote(record);
            }
            while delimiters != 0 {
                let end = offset + delimiters.trailing_zeros() as usize;
                self.cells.push(Cell { start, end, is_quoted: false });
                (start, delimiters) = (end + 1, delimiters & (delimiters - 1));
            }
        }
        if self.cells.len() >= most {
            return self.unquote(record);
        }
        self.cells.push(Cell { start, end: record.len(), is_quoted: false });
        for cell in if padded { &mut self.cells[..] } else { &mut [] } {
            cell.start +=
                record[cell.start..cell.end].iter().take_while(|&&byte| byte == b' ').count();
            cell.end -= spaces_at_end(&record[cell.start..cell.end]);
        }
        Row { text: record, cells: &self.cells, count: self.cells.len() }
    }

    fn unquote(&mut self, mut rest: &[u8]) -> Row<'_> {
        self.cells.clear();
        let Dialect { delimiter, padded, width } = self.dialect;
        let reader = self.reader.get_or_insert_with(|| {
            let ending = Terminator::Any(b'\n');
            Box::new(ReaderBuilder::new().delimiter(delimiter).terminator(ending).build())
        });
        reader.reset();
        self.unquoted.resize(rest.len(), 0);
        // `csv-core` keeps spaces beside quotes, and does not tell `"NULL"` from `NULL`. For those
        // it is stopped after each cell, by having room for one end.
        let pairs = rest.iter().zip(&rest[1..]);
        let one_by_one =
            pairs.fold(padded, |found, (&a, &b)| found | (a == b'"') & ((b == b' ') | (b == b'N')));
        let ends = &mut [0; 32][..if one_by_one { 1 } else { 32 }];
        let (mut start, mut filled, mut count) = (0, 0, 0);
        loop {
            while padded && let [b' ', after @ ..] = rest {
                rest = after;
            }
            let (mut read, mut written, mut found) = (0, 0, 0);
            if !rest.is_empty() {
                (_, read, written, found) =
                    reader.read_record(rest, &mut self.unquoted[filled..], ends);
            }
            filled += written;
            let raw = &rest[..read - found];
            let is_quoted = one_by_one && raw.starts_with(b"\"");
            let spaces = if is_quoted || padded { spaces_at_end(raw) } else { 0 };
            let last_end = (found < ends.len()).then_some(filled);
            for end in ends[..found].iter().copied().chain(last_end) {
                let cell = Cell { start, end: end - spaces, is_quoted };
                keep(&mut self.cells, cell, &self.unquoted, width);
                (start, count) = (end, count + 1);
            }
            if last_end.is_some() {
                return Row { text: &self.unquoted, cells: &self.cells, count };
            }
            rest = &rest[read..];
        }
    }
}

fn spaces_at_end(text: &[u8]) -> usize {
    text.iter().rev().take_while(|&&byte| byte == b' ').count()
}

#[inline(always)]
fn keep(cells: &mut Vec<Cell>, cell: Cell, text: &[u8], width: usize) {
    let is_filled = || !text[cell.start..cell.end].trim_ascii().is_empty();
    if cells.len() < width || width == 0 || cells.len() == width && is_filled() {
        cells.push(cell);
    }
}
