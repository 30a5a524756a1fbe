//! Finds where records end in a stream of bytes that arrives in pieces.

use memchr::memchr;

use super::cells::{Quotes, quotes_after};

/// What makes one record. Lines end in LF or CRLF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    /// Every line.
    Lines,
    /// Every line that holds more than white space.
    NonBlankLines,
    /// Every line that is not empty, with the further lines that its quotes span.
    Csv,
}

impl Framing {
    /// Whether the first record names the columns.
    pub fn has_header(self) -> bool {
        self == Self::Csv
    }
}

/// A stretch at the front of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// What it is.
    pub kind: FrameKind,
    /// Its length without the line ending.
    pub content: usize,
    /// Its length with the line ending.
    pub length: usize,
    /// How many lines it takes.
    pub lines: u64,
}

/// What a [`Frame`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// A record to decode.
    Record,
    /// A line to pass over.
    Blank,
    /// One line that cannot be a record, and why.
    Broken(&'static str),
}

const UNCLOSED: FrameKind = FrameKind::Broken(
    "a quoted cell is not closed; close it, and write each quote inside it as two",
);

/// Cuts one input into frames, in time linear in its length however it arrives.
#[derive(Debug)]
pub struct Framer {
    framing: Framing,
    /// The bytes of the current record that are whole lines ending inside quotes, and their count.
    open_bytes: usize,
    open_lines: u64,
    /// How far the current record has been searched for a line ending.
    searched: usize,
    /// A quote that is open at a line ending within this many bytes is known never to close.
    unclosed_within: usize,
}

impl Framer {
    /// A framer for input that starts at a record.
    pub fn new(framing: Framing) -> Self {
        Self { framing, open_bytes: 0, open_lines: 0, searched: 0, unclosed_within: 0 }
    }

    /// The frame at the front of `input`, which the caller must then remove. After `None`, call
    /// again with the same bytes and more. `ended` says that there are no more.
    #[inline]
    pub fn next(&mut self, input: &[u8], ended: bool) -> Option<Frame> {
        loop {
            let end = match memchr(b'\n', &input[self.searched..]) {
                Some(at) => self.searched + at + 1,
                None if ended && !input.is_empty() => input.len(),
                None => {
                    self.searched = input.len();
                    return None;
                }
            };
            let line = without_ending(&input[self.open_bytes..end]);
            let kind = match self.framing {
                Framing::NonBlankLines if line.iter().all(|b| b" \t\r".contains(b)) => {
                    FrameKind::Blank
                }
                Framing::Lines | Framing::NonBlankLines => FrameKind::Record,
                Framing::Csv if line.is_empty() && self.open_lines == 0 => FrameKind::Blank,
                Framing::Csv => match quotes_after(line, self.open_lines > 0) {
                    Quotes::Closed => FrameKind::Record,
                    Quotes::Open
                        if end > self.unclosed_within && !(ended && end == input.len()) =>
                    {
                        (self.open_bytes, self.searched) = (end, end);
                        self.open_lines += 1;
                        continue;
                    }
                    Quotes::Open | Quotes::Stray => return Some(self.give_up_first_line(input)),
                },
            };
            return Some(self.cut(kind, &input[..end], self.open_lines + 1));
        }
    }

    /// The lines after an unclosed quote are records of their own, so only the first is lost.
    #[cold]
    fn give_up_first_line(&mut self, input: &[u8]) -> Frame {
        self.unclosed_within = self.unclosed_within.max(self.open_bytes);
        let end = memchr(b'\n', input).map_or(input.len(), |at| at + 1);
        self.cut(UNCLOSED, &input[..end], 1)
    }

    #[inline]
    fn cut(&mut self, kind: FrameKind, bytes: &[u8], lines: u64) -> Frame {
        (self.open_bytes, self.open_lines, self.searched) = (0, 0, 0);
        self.unclosed_within = self.unclosed_within.saturating_sub(bytes.len());
        Frame { kind, content: without_ending(bytes).len(), length: bytes.len(), lines }
    }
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

    /// Each record as `line:text`, or `line!text` if broken, when `step` bytes arrive at a time.
    fn frames(framing: Framing, text: &str, step: usize) -> Vec<String> {
        let mut framer = Framer::new(framing);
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
        assert_eq!(frames(Framing::Csv, text, 1), expected);
    }

    #[test]
    fn an_unclosed_quote_costs_only_its_own_line() {
        assert_eq!(frames(Framing::Csv, "1,\"a\n2,b\n", 3), ["1!1,\"a", "2:2,b"]);
        let text = "1,\"a\n2,b\n3,\"c\nd\"\n";
        assert_eq!(frames(Framing::Csv, text, 3), ["1!1,\"a", "2:2,b", "3:3,\"c\nd\""]);
    }

    #[test]
    fn a_file_of_unclosed_quotes_is_not_searched_once_for_each() {
        let found = frames(Framing::Csv, &"a\",\"\n".repeat(100_000), 4096);
        assert_eq!((found.len(), found[99_999].as_str()), (100_000, "100000!a\",\""));
    }

    #[test]
    fn frames_depend_neither_on_how_input_arrives_nor_on_earlier_frames() {
        let mut rng = fastrand::Rng::with_seed(2);
        for _ in 0..5_000 {
            let text: String =
                (0..rng.usize(..24)).map(|_| b"a,\"\"\n\n\r"[rng.usize(..7)] as char).collect();
            let whole = frames(Framing::Csv, &text, 100);
            assert_eq!(frames(Framing::Csv, &text, rng.usize(1..4)), whole, "{text:?}");

            let (mut framer, mut rest) = (Framer::new(Framing::Csv), text.as_bytes());
            while let Some(frame) = framer.next(rest, true) {
                assert_eq!(Framer::new(Framing::Csv).next(rest, true), Some(frame), "{text:?}");
                rest = &rest[frame.length..];
            }
        }
    }
}
