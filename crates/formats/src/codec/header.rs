//! Finds the header of CSV and its delimiter, and matches names and rows to its columns.

use std::cell::OnceCell;

use highwater_time::BoxError;

use super::Fault;
use super::cells::{Dialect, Row, Splitter};
use super::framing::{Flaw, FrameKind, Framing};
use super::head::{Head, Line, Start, Stop};
use crate::error::excerpt;

const DELIMITERS: &[u8] = b",;\t|";

/// What tells the header from the lines above it.
#[derive(Clone, Copy)]
pub(super) struct Wanted<'a> {
    pub names: &'a [&'a str],
    /// A line with so many of the names is the header. Without names, so many columns.
    pub enough: usize,
}

/// The names of a file's columns.
#[derive(Clone, Default)]
pub(super) struct Header {
    /// Without the empty cells at the end.
    pub names: Vec<String>,
    pub dialect: Dialect,
    /// The line as it is written.
    pub text: Vec<u8>,
    /// The bytes and the lines up to the first row.
    end: (usize, u64),
    /// A bit for each byte that may start a line with the names, by its lowest five bits and whether it is a letter.
    first_bytes: OnceCell<u64>,
}

/// How a line with a time or a long number is written.
struct Form {
    line: u64,
    width: usize,
    /// For each cell that has one, which of its bytes are digits.
    digits: Vec<Option<Vec<bool>>>,
    filled: usize,
}

impl Form {
    fn of(row: Row<'_>, line: u64) -> Option<Self> {
        let digits = |cell: &[u8]| {
            let digits: Vec<_> = cell.iter().map(u8::is_ascii_digit).collect();
            (digits.iter().filter(|&&is_digit| is_digit).count() >= 6).then_some(digits)
        };
        let filled = row.iter().filter(|cell| !cell.trim_ascii().is_empty()).count();
        let digits: Vec<_> = row.iter().map(digits).collect();
        digits.iter().any(Option::is_some).then_some(Self {
            line,
            width: row.count,
            digits,
            filled,
        })
    }

    /// Whether both have a time or a long number in one column, and those `agree`.
    fn shares(&self, other: &Self, agree: impl Fn(&[bool], &[bool]) -> bool) -> bool {
        let mut columns = self.digits.iter().zip(&other.digits);
        columns.any(|(a, b)| a.as_ref().zip(b.as_ref()).is_some_and(|(a, b)| agree(a, b)))
    }
}

fn first_of_several<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_some())
}

impl Header {
    /// The first line that is what is `wanted`, or else the nearest to it. A blank file has none.
    pub fn find(head: &Head<'_>, wanted: Wanted<'_>) -> Result<Option<Self>, Stop> {
        let mut delimiter = head.options.delimiter.map(|set| set as u8);
        let (mut best, mut unclosed) = (None::<(Self, (usize, bool))>, None);
        for line in head.lines() {
            let line = line?;
            if let (None, Some(declared)) = (&best, declared_delimiter(line.text)) {
                delimiter = delimiter.or(Some(declared));
                continue;
            }
            if let Some(columns) = &head.options.columns {
                return Self::given(head, line, delimiter, columns).map(Some);
            }
            let header = match Self::at(head, line, delimiter, wanted.names)? {
                Ok(header) => header,
                Err(why) => {
                    unclosed = unclosed.or(best.is_none().then_some(why));
                    continue;
                }
            };
            let (matches, width) = (header.matches(wanted.names), header.names.len());
            // With no names to go by, numbers mark a row, which must not be taken for the header.
            let may_be_header = unclosed.is_none() && (best.is_none() || !header.has_numbers());
            if wanted.names.is_empty() && !may_be_header && width > 1 {
                break;
            }
            if wanted.enough <= if wanted.names.is_empty() { width } else { matches } {
                return header.check_lines_above(head, line).map(|()| Some(header));
            }
            let rank = (matches, width > 1 && may_be_header);
            if width > 0 && best.as_ref().is_none_or(|(_, best)| rank > *best) {
                best = Some((header, rank));
            }
        }
        match (best, unclosed) {
            (None | Some((_, (0, _))), Some(why)) => Err(format!("in the header, {why}").into()),
            (best, _) => Ok(best.map(|(header, _)| header)),
        }
    }

    /// Refuses rows above the header, as `sort` or `tac` leave them. A row is told from a title by
    /// its width, and by a time or a long number where the nearest row has one.
    fn check_lines_above(&self, head: &Head<'_>, own: Line<'_>) -> Result<(), Stop> {
        let mut splitter = Splitter::new(self.dialect);
        let (mut above, mut below) = (Vec::new(), None);
        for line in head.lines() {
            let line = line?;
            let form = Form::of(splitter.split(line.text), line.lines + 1);
            if line.offset < own.offset {
                above.extend(form);
            } else if above.is_empty() || line.offset >= self.end.0 {
                below = form;
                break;
            }
        }
        let last_above = || above.iter().rfind(|it| it.width == self.dialect.width);
        let Some(nearest) = below.as_ref().or_else(last_above) else { return Ok(()) };
        let widths = [self.dialect.width, nearest.width];
        let rows = above.iter().filter(|it| widths.contains(&it.width));
        let same = rows.clone().filter(|it| it.shares(nearest, |a, b| a == b));
        let alike =
            rows.filter(|it| it.filled >= nearest.filled && it.shares(nearest, |_, _| true));
        // A label and a date, as in `Exported,2024-03-09`, have the width of two columns.
        let first = match self.names.len() {
            ..=2 => first_of_several(same),
            _ => same.clone().next().or(first_of_several(alike)),
        };
        first.map_or(Ok(()), |Form { line, .. }| {
            Err(format!(
                "line {line} looks like a row, but the header is on line {}; move the header to \
                 the top, or delete the line if it is a title",
                own.lines + 1
            )
            .into())
        })
    }

    /// The header of a file that has none, and whose first row is `line`.
    fn given(
        head: &Head<'_>,
        line: Line<'_>,
        delimiter: Option<u8>,
        names: &[String],
    ) -> Result<Self, Stop> {
        let mut best = None::<Dialect>;
        let misfit = |found: Dialect| (found.width < 2, found.width.abs_diff(names.len()));
        let only = delimiter.or((names.len() == 1).then_some(b','));
        for &delimiter in only.as_ref().map_or(DELIMITERS, std::slice::from_ref) {
            let found = Self::at(head, line, Some(delimiter), &[])?
                .map_or(Dialect { delimiter, ..Dialect::default() }, |first| first.dialect);
            best = best.filter(|&best| misfit(best) <= misfit(found)).or(Some(found));
        }
        let dialect = Dialect { width: names.len(), ..best.unwrap_or_default() };
        let names = names.iter().map(|name| name.trim().to_owned()).collect();
        Ok(Self {
            names,
            dialect,
            text: Vec::new(),
            end: (line.offset, line.lines),
            first_bytes: OnceCell::new(),
        })
    }

    /// `line` as a header, with the delimiter that gives most of `names`, and then most columns.
    pub fn at(
        head: &Head<'_>,
        line: Line<'_>,
        delimiter: Option<u8>,
        names: &[&str],
    ) -> Result<Result<Self, String>, Stop> {
        let rank = |header: &Self| (header.matches(names), header.dialect.width);
        let (mut best, mut flaw) = (None::<Self>, None);
        for &delimiter in delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref) {
            let loose = Dialect { delimiter, padded: delimiter != b' ', width: 0 };
            let Some((frame, text)) = head.frame_at(line.offset, Framing::Csv(loose))? else {
                return Ok(Err("there is no line ending within 1 MiB; check the file".into()));
            };
            if let FrameKind::Broken(why @ Flaw::UnclosedQuote) = frame.kind {
                flaw = Some(why.to_string());
                continue;
            }
            let mut header = Self::new(text, loose);
            header.end = (line.offset + frame.length, line.lines + frame.lines);
            if frame.kind == FrameKind::Blank {
                header.names.clear();
                return Ok(Ok(header));
            }
            if best.as_ref().is_none_or(|best| rank(&header) > rank(best)) {
                best = Some(header);
            }
        }
        let best = best.filter(|header| flaw.is_none() || header.dialect.width > 1);
        Ok(best.ok_or_else(|| flaw.unwrap_or_default()))
    }

    fn new(text: &[u8], loose: Dialect) -> Self {
        let name = |cell| String::from_utf8_lossy(cell).trim().to_owned();
        let mut splitter = Splitter::new(loose);
        let mut names: Vec<_> = splitter.split(text).iter().map(name).collect();
        let width = names.len();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let mut strict = Splitter::new(Dialect { padded: false, ..loose });
        let row = strict.split(text);
        let padded = names.len() > 1
            && row.get(1).is_some_and(|cell| cell.starts_with(b" ") && !row.cells[1].is_quoted);
        Self {
            names,
            dialect: Dialect { padded, width, ..loose },
            text: text.into(),
            end: (0, 0),
            first_bytes: OnceCell::new(),
        }
    }

    /// Refuses a row whose cells are not under their names. One that `may_be_short` can lack the
    /// last cells, unless it spans lines, as the rows between two stray quotes do.
    #[inline]
    pub fn check(&self, row: Row<'_>, raw: &[u8], may_be_short: bool) -> Result<(), Fault> {
        let (named, width) = (self.names.len(), self.dialect.width);
        if row.count != named {
            let is_short = row.count < named;
            let spans_lines = || raw.iter().any(|byte| matches!(byte, b'\r' | b'\n'));
            let is_filled = |cell: &[u8]| !cell.trim_ascii().is_empty();
            let may_spill = row.count > width || !self.names.iter().any(String::is_empty);
            if may_spill && row.iter().skip(named).any(is_filled)
                || is_short && (!may_be_short || spans_lines())
            {
                return Err(self.misfit(row.count));
            }
        }
        // In a lone column, a value that is also the name is as likely as a second header.
        let may_be_name = |cell: &[u8]| {
            cell.is_empty()
                || self.names.iter().any(|name| cell.eq_ignore_ascii_case(name.as_bytes()))
        };
        let class = |byte: &u8| 1_u64 << (byte & 31 | (byte & 64) >> 1);
        let first_bytes = self.first_bytes.get_or_init(|| {
            self.names
                .iter()
                .filter_map(|name| name.as_bytes().first())
                .map(class)
                .fold(0, |all, bit| all | bit)
        });
        let starts_otherwise = row
            .get(0)
            .and_then(<[u8]>::first)
            .is_some_and(|byte| *byte > b' ' && class(byte) & first_bytes == 0);
        if !starts_otherwise && named > 1 && row.iter().all(|cell| may_be_name(cell.trim_ascii())) {
            return self.check_repeated(row);
        }
        Ok(())
    }

    #[cold]
    fn check_repeated(&self, row: Row<'_>) -> Result<(), Fault> {
        let mut found: Vec<_> = row
            .iter()
            .take(self.names.len())
            .map(|c| c.trim_ascii().to_ascii_lowercase())
            .collect();
        let mut names: Vec<_> =
            self.names.iter().map(|n| n.as_bytes().to_ascii_lowercase()).collect();
        if found == names {
            return Err(Fault::NoRecord);
        }
        found.sort();
        names.sort();
        let problem = "a second header has the columns in another order; save the rows under it as \
                       a file of their own";
        if found == names { Err(Fault::File(problem.into())) } else { Ok(()) }
    }

    #[cold]
    fn misfit(&self, count: usize) -> Fault {
        let (named, delimiter) = (self.names.len(), char::from(self.dialect.delimiter));
        let names = if self.text.is_empty() { "option `columns`" } else { "header" };
        Fault::from(format!(
            "the {names} has {named} cells and this row has {count}; give every column a cell, and \
             quote cells that hold {delimiter:?}"
        ))
    }

    pub fn rows(&self, head: &Head<'_>) -> Result<Start, Stop> {
        let (length, lines) = self.end;
        Ok(Start { length, lines, ..head.cut_as(Framing::Csv(self.dialect))? })
    }

    fn has_numbers(&self) -> bool {
        self.names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit()))
    }

    /// How many of `names` are here.
    pub fn matches(&self, names: &[&str]) -> usize {
        names.iter().filter(|wanted| self.names.iter().any(|name| is_alike(name, wanted))).count()
    }

    /// The column called `name`, or else the one that differs only in letter case.
    pub fn column(&self, name: &str) -> Result<usize, BoxError> {
        find_column(&self.names, name)?.ok_or_else(|| self.no_column(name))
    }

    pub fn no_column(&self, name: &str) -> BoxError {
        const MOST_LISTED: usize = 100;
        let listed = self.names.iter().take(MOST_LISTED);
        let mut names: Vec<_> = listed.map(|name| excerpt(name.as_bytes())).collect();
        if self.names.len() > MOST_LISTED {
            names.push("...".to_owned());
        }
        let advice = match &self.names[..] {
            [first, ..] if first.starts_with(['{', '[']) => "for JSON, set the option `format`",
            _ if self.has_numbers() => {
                "if that is a row, name the columns with the option `columns`"
            }
            [_] => "if that is several names, set the option `delimiter`",
            _ => "use one of these names or, if that is a row, set the option `columns`",
        };
        format!("no column {name:?}: the header has {}; {advice}", names.join(", ")).into()
    }
}

/// The column with this name or, if there is none, with it in another letter case.
pub fn find_column(names: &[String], name: &str) -> Result<Option<usize>, BoxError> {
    let has_exact = names.iter().any(|known| known == name.trim());
    let mut found = names
        .iter()
        .enumerate()
        .filter(|(_, known)| if has_exact { *known == name.trim() } else { is_alike(known, name) });
    match (found.next(), found.next()) {
        (_, Some(_)) => Err(format!("two columns are named {name:?}; rename one").into()),
        (first, None) => Ok(first.map(|(column, _)| column)),
    }
}

fn is_alike(name: &str, wanted: &str) -> bool {
    let lower = char::to_lowercase;
    name.chars().flat_map(lower).eq(wanted.trim().chars().flat_map(lower))
}

/// The delimiter in Excel's `sep=;` line.
pub(super) fn declared_delimiter(line: &[u8]) -> Option<u8> {
    let (word, rest) = line.strip_prefix(b"\"").unwrap_or(line).split_at_checked(4)?;
    let (&delimiter, rest) = rest.split_first()?;
    let is_alone = rest.iter().all(|&byte| byte == delimiter || b"\", ".contains(&byte));
    (word.eq_ignore_ascii_case(b"sep=") && is_alone && Dialect::allows(delimiter.into()))
        .then_some(delimiter)
}
