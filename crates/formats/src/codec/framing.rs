//! Finds where records end in a stream of bytes that arrives in pieces.

use std::fmt;

use memchr::{memchr, memchr_iter, memchr2};
use serde::{Deserialize, Serialize};

use super::cells::{Dialect, Quotes};
use super::json_framing::{Joined, Nesting, lone_object_end};
use super::json_wrapper::member;

pub(super) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
/// How much of a record that is too long is kept to show.
const SHOWN_BYTES: usize = 1024;

/// What makes one record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Framing {
    /// Every line.
    Lines,
    /// Every line that holds more than white space.
    NonBlankLines,
    /// Every line with a cell that is not empty, with the further lines that its quotes span.
    Csv(Dialect),
    /// Every line that is not blank, or each JSON value where several share it.
    JsonLines,
    /// Every element of an array at the top level, and every value outside one.
    JsonValues,
}

/// A stretch at the front of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// What it is.
    pub kind: FrameKind,
    /// Its length without the line ending.
    pub content: usize,
    /// How many bytes to remove: its length with the line ending, unless it is too long.
    pub length: usize,
    /// How many lines it takes.
    pub lines: u64,
}

/// What a [`Frame`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A record to decode.
    Record,
    /// Bytes to pass over.
    Blank,
    /// What cannot be a record, and why.
    Broken(Flaw),
}

/// Why a [`Frame`] cannot be a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    /// The frame is the line on which the quote opens.
    UnclosedQuote,
    /// The same, but the search ended at the limit of so many bytes.
    LongQuote(usize),
    /// The frame is a line on which a quoted cell ends in mid-cell.
    StrayQuote,
    /// The frame is the start of a record that has more than so many bytes.
    TooLong(usize),
    /// The frame is empty, and at the end of the input.
    UnclosedArray,
    /// The frame is empty, at JSON that does not lead to the array that the user named.
    NoRecords,
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const RAISE: &str = "raise the option `max_record_bytes`";
        match self {
            Self::UnclosedQuote => f.write_str(
                "a quoted cell is not closed; close it, and write each quote inside it as two",
            ),
            Self::StrayQuote => f.write_str(
                "a quoted cell goes on after its closing quote; write each quote inside it as two, \
                 and not with a backslash",
            ),
            Self::NoRecords => f.write_str(
                "expected a JSON object with an array under the name in the option `records`",
            ),
            Self::LongQuote(limit) => {
                write!(f, "a quoted cell is not closed within {limit} bytes; close it, or {RAISE}")
            }
            Self::TooLong(limit) => {
                write!(f, "the record is longer than {limit} bytes; if that is right, {RAISE}")
            }
            Self::UnclosedArray => {
                f.write_str("the JSON has no closing ] or }; the file may be cut short")
            }
        }
    }
}

/// What a [`Framer`] carries from one frame to the next. It is part of a saved position.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FramerState {
    /// A quote that is open at a line ending within this many bytes is known not to close.
    unclosed_within: usize,
    in_array: bool,
    /// Set while the rest of a record that is too long is passed over.
    discarding: Option<Nesting>,
    /// How many objects are open on the way to the array of records, and whether it was found.
    #[serde(default, skip_serializing_if = "is_zero")]
    wrappers: usize,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_records: bool,
}

fn is_zero(number: &usize) -> bool {
    *number == 0
}

/// How far the record at the front has been searched.
#[derive(Debug, Default)]
struct Search {
    searched: usize,
    /// The bytes that are whole lines ending inside quotes, and their count.
    open_bytes: usize,
    open_lines: u64,
    nesting: Nesting,
    joined: Joined,
}

/// Cuts one input into frames, in time linear in its length however it arrives.
#[derive(Debug)]
pub struct Framer {
    framing: Framing,
    /// Whether CR alone ends a line, as LF and CRLF always do.
    cr_ends_lines: bool,
    longest: usize,
    /// The path to the array of records, if objects wrap it.
    records: Option<Box<str>>,
    state: FramerState,
    search: Search,
}

impl Framer {
    pub(super) fn new(framing: Framing, cr_ends_lines: bool, longest: usize) -> Self {
        let (state, search) = Default::default();
        Self { framing, cr_ends_lines, longest, records: None, state, search }
    }

    /// Cuts only the elements of the arrays that `path` leads to.
    pub(super) fn inside(self, path: &str) -> Self {
        Self { records: Some(path.into()), ..self }
    }

    /// Another for the same file, which goes on from `state`.
    pub fn fork(&self, state: FramerState) -> Self {
        Self { records: self.records.clone(), state, search: Search::default(), ..*self }
    }

    /// The state after the latest frame.
    pub fn state(&self) -> FramerState {
        self.state
    }

    /// Goes on from the frame after which `state` was taken.
    pub fn resume(&mut self, state: FramerState) {
        (self.state, self.search) = (state, Search::default());
    }

    /// Whether the end of the input would give one more frame, even with no bytes left.
    pub fn is_open(&self) -> bool {
        self.state.in_array || self.state.wrappers > 0
    }

    /// The frame at the front of `input`, which the caller must then remove. After `None`, call
    /// again with the same bytes and more. `ended` says that there are no more.
    #[inline]
    pub fn next(&mut self, input: &[u8], ended: bool) -> Option<Frame> {
        if input.is_empty() {
            return (ended && self.is_open()).then(|| {
                self.state = FramerState::default();
                self.cut(FrameKind::Broken(Flaw::UnclosedArray), 0, 0, 0)
            });
        }
        match (self.state.discarding, self.framing) {
            (Some(nesting), _) => self.discard(nesting, input, ended),
            // Files that were joined have a mark at the start of each.
            _ if input[0] == BYTE_ORDER_MARK[0] && input.starts_with(BYTE_ORDER_MARK) => {
                Some(self.cut(FrameKind::Blank, 0, BYTE_ORDER_MARK.len(), 0))
            }
            _ if input.len() < 3 && !ended && BYTE_ORDER_MARK.starts_with(input) => None,
            (None, Framing::JsonValues) => self.next_value(input, ended),
            (None, _) => self.next_plain_line(input).or_else(|| self.next_lines(input, ended)),
        }
    }

    /// As [`next_lines`](Self::next_lines), in one search, for a whole line that is plainly a record.
    #[inline(always)]
    fn next_plain_line(&mut self, input: &[u8]) -> Option<Frame> {
        if self.cr_ends_lines || self.search.searched > 0 || input[0] <= b' ' {
            return None;
        }
        let input = &input[..input.len().min(self.longest)];
        let at = match self.framing {
            Framing::Csv(csv) if input.first() == Some(&csv.delimiter) => return None,
            Framing::Csv(_) => memchr2(b'\n', b'"', input).filter(|&at| input[at] == b'\n')?,
            Framing::JsonLines => lone_object_end(input)?,
            _ => memchr(b'\n', input)?,
        };
        Some(self.cut(FrameKind::Record, without_ending(&input[..at]).len(), at + 1, 1))
    }

    #[inline(never)]
    fn next_lines(&mut self, input: &[u8], ended: bool) -> Option<Frame> {
        // Room for the longest record and CRLF. What lies beyond must make no difference.
        let reach = self.longest.saturating_add(2);
        let (input, ended) = (&input[..input.len().min(reach)], ended && input.len() < reach);
        if self.framing == Framing::JsonLines
            && let Some((end, next)) = self.search.joined.find(input)
            && end <= self.longest
        {
            return Some(self.cut(FrameKind::Record, end, next, 0));
        }
        loop {
            let end = match self.line_end(input, self.search.searched) {
                Some(end) => end,
                None if ended => input.len(),
                None if input.len() == reach => return Some(self.refuse_long(input)),
                None => {
                    // The last byte may be a CR that waits for its LF.
                    self.search.searched = self.search.open_bytes.max(input.len() - 1);
                    return None;
                }
            };
            let Search { open_bytes, open_lines, .. } = self.search;
            let line = without_ending(&input[open_bytes..end]);
            let content = open_bytes + line.len();
            if content > self.longest {
                return Some(self.refuse_long(input));
            }
            let kind = match self.framing {
                Framing::NonBlankLines | Framing::JsonLines
                    if line.iter().all(|b| b" \t\r".contains(b)) =>
                {
                    FrameKind::Blank
                }
                Framing::Csv(csv) if open_lines == 0 && csv.is_blank(line) => FrameKind::Blank,
                Framing::Csv(csv) => match csv.quotes_after(line, open_lines > 0) {
                    Quotes::Closed => FrameKind::Record,
                    Quotes::Stray if open_lines == 0 => FrameKind::Broken(Flaw::StrayQuote),
                    Quotes::Open if end > self.state.unclosed_within && end > open_bytes => {
                        (self.search.open_bytes, self.search.searched) = (end, end);
                        self.search.open_lines += 1;
                        continue;
                    }
                    _ => return Some(self.give_up_first_line(input, Flaw::UnclosedQuote)),
                },
                _ => FrameKind::Record,
            };
            return Some(self.cut(kind, content, end, open_lines + 1));
        }
    }

    /// The place after the first line ending from `from` on.
    #[inline]
    fn line_end(&self, input: &[u8], from: usize) -> Option<usize> {
        if !self.cr_ends_lines {
            return memchr(b'\n', &input[from..]).map(|at| from + at + 1);
        }
        let at = from + memchr2(b'\r', b'\n', &input[from..])?;
        match input[at..] {
            [b'\r'] => None,
            [b'\r', b'\n', ..] => Some(at + 2),
            _ => Some(at + 1),
        }
    }

    fn next_value(&mut self, input: &[u8], ended: bool) -> Option<Frame> {
        let gap = match (input[0], self.state.in_array) {
            (byte, false) if self.records.is_some() && !b" \t\r\n,".contains(&byte) => {
                return self.next_in_wrapper(input, ended);
            }
            (b'[', false) | (b']', true) => {
                self.state.in_array = !self.state.in_array;
                1
            }
            _ => input.iter().take_while(|byte| b" \t\r\n,".contains(byte)).count(),
        };
        if gap > 0 {
            return Some(self.cut(FrameKind::Blank, 0, gap, line_feeds(&input[..gap])));
        }
        let input = &input[..input.len().min(self.longest.saturating_add(1))];
        let from = std::mem::replace(&mut self.search.searched, input.len());
        let end = self.search.nesting.end_in(&input[from..]).map(|at| from + at);
        if end.unwrap_or(input.len()) > self.longest {
            return Some(self.refuse_long(input));
        }
        let end = end.or(ended.then_some(input.len()))?;
        Some(self.cut(FrameKind::Record, end, end, line_feeds(&input[..end])))
    }

    /// One step towards the array of records, or past it. Other members are not held.
    fn next_in_wrapper(&mut self, input: &[u8], ended: bool) -> Option<Frame> {
        let (state, mut kind) = (&mut self.state, FrameKind::Blank);
        let reach = &input[..input.len().min(self.longest)];
        let length = match (input[0], state.wrappers) {
            (b'{', 0) => {
                (state.wrappers, state.has_records) = (1, false);
                1
            }
            (b'}', 1..) => {
                state.wrappers -= 1;
                if state.wrappers == 0 && !state.has_records {
                    kind = FrameKind::Broken(Flaw::NoRecords);
                }
                1
            }
            (_, depth) => match member(reach) {
                None if !ended && input.len() < self.longest => return None,
                Some(Some((name, at))) if depth > 0 => {
                    let path = self.records.as_deref()?.splitn(depth, '.').last()?;
                    let leads_on = path.split_once('.').is_some_and(|(first, _)| first == name);
                    match input[at] {
                        b'[' if name == path => (state.in_array, state.has_records) = (true, true),
                        b'{' if leads_on => state.wrappers += 1,
                        _ => state.discarding = Some(Nesting::default()),
                    }
                    at + usize::from(state.discarding.is_none())
                }
                _ => {
                    state.discarding = Some(Nesting::default());
                    kind = FrameKind::Broken(Flaw::NoRecords);
                    0
                }
            },
        };
        Some(self.cut(kind, 0, length, line_feeds(&input[..length])))
    }

    /// Takes no bytes, since [`discard`](Self::discard) goes over the record from its start.
    #[cold]
    fn refuse_long(&mut self, input: &[u8]) -> Frame {
        if self.search.open_lines > 0 {
            return self.give_up_first_line(input, Flaw::LongQuote(self.longest));
        }
        let is_object = self.framing == Framing::JsonLines && input[0] == b'{';
        self.state.discarding = Some(Nesting::before(is_object));
        let kind = FrameKind::Broken(Flaw::TooLong(self.longest));
        self.cut(kind, self.longest.min(SHOWN_BYTES), 0, 0)
    }

    #[cold]
    fn discard(&mut self, mut nesting: Nesting, input: &[u8], ended: bool) -> Option<Frame> {
        let is_json = self.framing == Framing::JsonValues;
        let end = if is_json { nesting.end_in(input) } else { self.line_end(input, 0) };
        // On a line of JSON, the object after this one is a record of its own.
        if !is_json
            && nesting.is_object
            && let Some(end) = nesting.end_in(without_ending(&input[..end.unwrap_or(input.len())]))
        {
            self.state.discarding = None;
            return Some(self.cut(FrameKind::Blank, 0, end, 0));
        }
        let waits_for_lf = !is_json && !ended && input.ends_with(b"\r");
        let length = end.unwrap_or(input.len() - usize::from(waits_for_lf));
        self.state.discarding = end.is_none().then_some(nesting);
        let lines = if is_json { line_feeds(&input[..length]) } else { end.is_some().into() };
        (length > 0 || end.is_some()).then(|| self.cut(FrameKind::Blank, 0, length, lines))
    }

    /// The lines after an unclosed quote are records of their own, so only the first is lost.
    #[cold]
    fn give_up_first_line(&mut self, input: &[u8], flaw: Flaw) -> Frame {
        self.state.unclosed_within = self.state.unclosed_within.max(self.search.open_bytes);
        let end = self.line_end(input, 0).unwrap_or(input.len());
        self.cut(FrameKind::Broken(flaw), without_ending(&input[..end]).len(), end, 1)
    }

    #[inline]
    fn cut(&mut self, kind: FrameKind, content: usize, length: usize, lines: u64) -> Frame {
        self.search = Search::default();
        self.state.unclosed_within = self.state.unclosed_within.saturating_sub(length);
        Frame { kind, content, length, lines }
    }
}

fn line_feeds(bytes: &[u8]) -> u64 {
    memchr_iter(b'\n', bytes).count() as u64
}

/// Drops every trailing CR, since CRLF written through a text-mode stream becomes CR CR LF.
#[inline]
fn without_ending(line: &[u8]) -> &[u8] {
    let mut line = line.strip_suffix(b"\n").unwrap_or(line);
    while let [rest @ .., b'\r'] = line {
        line = rest;
    }
    line
}

#[cfg(test)]
mod tests {
    use super::*;

    fn csv() -> Framing {
        Framing::Csv(Dialect::default())
    }

    /// Each record as `line:text`, or `line!text` if broken, when `step` bytes arrive at a time.
    fn frames(framing: Framing, text: &str, step: usize) -> Vec<String> {
        let mut framer = Framer::new(framing, false, usize::MAX);
        let (mut start, mut end, mut line, mut found) = (0, 0, 1, Vec::new());
        let mut ended = false;
        loop {
            while let Some(frame) = framer.next(&text.as_bytes()[start..end], ended) {
                let content = &text[start..start + frame.content];
                match frame.kind {
                    FrameKind::Record => found.push(format!("{line}:{content}")),
                    FrameKind::Broken(_) => found.push(format!("{line}!{content}")),
                    FrameKind::Blank => {}
                }
                start += frame.length;
                line += frame.lines;
            }
            if ended {
                assert_eq!(start, text.len(), "every byte is in a frame");
                return found;
            }
            ended = end == text.len();
            end = text.len().min(end + step);
        }
    }

    #[test]
    fn lines_end_in_lf_crlf_or_the_end_of_input() {
        let text = "a\r\n\n \t\r\nb\"\nc";
        assert_eq!(frames(Framing::Lines, text, 1), ["1:a", "2:", "3: \t", "4:b\"", "5:c"]);
        assert_eq!(frames(Framing::NonBlankLines, text, 1), ["1:a", "4:b\"", "5:c"]);
    }

    #[test]
    fn only_a_quote_that_starts_a_cell_spans_lines() {
        let text = "1,\"a\r\n\n\"\"b\"\"\",x\r\n\r\n2,6\" nail\n3,c\n";
        let expected = ["1:1,\"a\r\n\n\"\"b\"\"\",x", "5:2,6\" nail", "6:3,c"];
        assert_eq!(frames(csv(), text, 1), expected);
    }

    #[test]
    fn an_unclosed_quote_costs_only_its_own_line() {
        assert_eq!(frames(csv(), "1,\"a\n2,b\n", 3), ["1!1,\"a", "2:2,b"]);
        let text = "1,\"a\n2,b\n3,\"c\nd\"\n";
        assert_eq!(frames(csv(), text, 3), ["1!1,\"a", "2:2,b", "3:3,\"c\nd\""]);
    }

    #[test]
    fn a_file_of_unclosed_quotes_is_not_searched_once_for_each() {
        let found = frames(csv(), &"a\",\"\n".repeat(100_000), 4096);
        assert_eq!((found.len(), found[99_999].as_str()), (100_000, "100000!a\",\""));
    }

    #[test]
    fn a_plain_line_is_cut_as_the_general_search_cuts_it() {
        let (mut rng, mut plain) = (fastrand::Rng::with_seed(7), 0);
        for _ in 0..20_000 {
            let text: Vec<u8> =
                (0..rng.usize(1..9)).map(|_| b"a{{},\" \t\r\n\n"[rng.usize(..11)]).collect();
            let framing =
                [Framing::Lines, Framing::NonBlankLines, Framing::JsonLines, csv()][rng.usize(..4)];
            let (cr_ends_lines, longest) = (rng.bool(), rng.usize(..12));
            let framer = || Framer::new(framing, cr_ends_lines, longest);
            if let Some(frame) = framer().next_plain_line(&text) {
                let general = framer().next_lines(&text, rng.bool());
                assert_eq!(Some(frame), general, "{}", text.escape_ascii());
                plain += 1;
            }
        }
        assert!(plain > 500, "{plain}");
    }

    #[test]
    fn frames_depend_neither_on_how_input_arrives_nor_on_earlier_frames() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5_000 {
            let text: String =
                (0..rng.usize(..24)).map(|_| b"a,\"\"\n\n\r"[rng.usize(..7)] as char).collect();
            let whole = frames(csv(), &text, 100);
            assert_eq!(frames(csv(), &text, rng.usize(1..4)), whole, "{text:?}");

            let (mut framer, mut rest) = (Framer::new(csv(), false, usize::MAX), text.as_bytes());
            while let Some(frame) = framer.next(rest, true) {
                assert_eq!(
                    Framer::new(csv(), false, usize::MAX).next(rest, true),
                    Some(frame),
                    "{text:?}"
                );
                rest = &rest[frame.length..];
            }
        }
    }
}
