//! Finds the header of CSV, and with it the delimiter, and matches names to its columns.

use highwater_time::BoxError;

use super::cells::{Dialect, unquote};
use super::framing::{FrameKind, Framing};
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
#[derive(Default)]
pub(super) struct Header {
    /// Without the empty cells at the end.
    pub names: Vec<String>,
    pub dialect: Dialect,
    /// The bytes and the lines up to the first row.
    end: (usize, u64),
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
                return Ok(Some(header));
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
            if let FrameKind::Broken(why) = frame.kind {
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
        let name = |cell| {
            let name = String::from_utf8_lossy(unquote(cell, &mut Vec::new())).into_owned();
            name.trim().to_owned()
        };
        let mut names: Vec<_> = loose.cells(text).map(name).collect();
        let width = names.len();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let strict = Dialect { padded: false, ..loose };
        let mut later = strict.cells(text).take(names.len()).skip(1);
        let padded = names.len() > 1 && later.next().is_some_and(|cell| cell.starts_with(b" "));
        Self { names, dialect: Dialect { padded, width, ..loose }, end: (0, 0) }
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
        let has_exact = self.names.iter().any(|known| known == name.trim());
        let mut found = self.names.iter().enumerate().filter(|(_, known)| {
            if has_exact { *known == name.trim() } else { is_alike(known, name) }
        });
        match (found.next(), found.next()) {
            (Some((column, _)), None) => Ok(column),
            (Some(_), Some(_)) => Err(format!("two columns are named {name:?}; rename one").into()),
            (None, _) => Err(self.no_column(name)),
        }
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
            _ if self.has_numbers() => "if that is a row, put a line of names above it",
            [_] => "if that is several names, set the option `delimiter`",
            _ => "use one of these names",
        };
        format!("no column {name:?}: the header has {}; {advice}", names.join(", ")).into()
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
