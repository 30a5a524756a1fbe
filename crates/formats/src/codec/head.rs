//! Learns from the top of a file how its records are cut.
//!
//! Each answer comes as soon as the bytes at hand settle it, and never depends on how they arrived.

use highwater_time::BoxError;
use memchr::memchr2;
use serde::de::IgnoredAny;

use super::framing::{BYTE_ORDER_MARK, Frame, Framer, Framing};
use super::json_framing::Nesting;
use super::json_wrapper::wrapped;
use super::record_kind::RecordKind;
use super::{Decoder, ReadOptions};

const MOST_BYTES: usize = 1 << 20;
/// How many lines that are not blank are searched for a header, or for a sign of the format.
const MOST_LINES: usize = 50;

/// Where a file's records start, and how they are cut.
#[derive(Debug)]
pub struct Start {
    /// The bytes before them.
    pub length: usize,
    /// The lines before them.
    pub lines: u64,
    /// Cuts what follows.
    pub framer: Framer,
}

/// Why there is no [`Start`].
#[derive(Debug)]
pub enum Stop {
    /// The bytes at hand do not tell.
    NeedsMore,
    /// No record of this file can be read.
    Refused(BoxError),
}

impl<E: Into<BoxError>> From<E> for Stop {
    fn from(cause: E) -> Self {
        Self::Refused(cause.into())
    }
}

/// Shows `decoder` a file's first bytes. After `None`, call again with the same bytes and more.
/// `ended` says that there are no more.
pub fn start<T>(
    input: &[u8],
    ended: bool,
    options: &ReadOptions,
    decoder: &mut dyn Decoder<T>,
) -> Result<Option<Start>, BoxError> {
    options.check()?;
    if !ended && BYTE_ORDER_MARK.starts_with(input) {
        return Ok(None);
    }
    let text = input.strip_prefix(BYTE_ORDER_MARK).unwrap_or(input);
    let is_cut = text.len() > MOST_BYTES;
    let head = Head { bytes: &text[..text.len().min(MOST_BYTES)], ended, is_cut, options };
    match decoder.start(&head) {
        Ok(start) => Ok(Some(Start { length: start.length + input.len() - text.len(), ..start })),
        Err(Stop::NeedsMore) => Ok(None),
        Err(Stop::Refused(cause)) => Err(cause),
    }
}

/// The top of a file.
#[derive(Debug)]
pub struct Head<'a> {
    bytes: &'a [u8],
    ended: bool,
    /// Whether more follows that will not be looked at.
    is_cut: bool,
    pub(super) options: &'a ReadOptions,
}

/// A line of a [`Head`], and the bytes and lines before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Line<'a> {
    pub text: &'a [u8],
    pub offset: usize,
    pub lines: u64,
}

impl<'a> Head<'a> {
    fn is_complete(&self) -> bool {
        self.ended || self.is_cut
    }

    /// The first byte from `from` on that is not `passed`, and what follows it.
    fn after(&self, from: &'a [u8], passed: &[u8]) -> Result<&'a [u8], Stop> {
        match from.iter().position(|byte| !passed.contains(byte)) {
            Some(at) => Ok(&from[at..]),
            None if self.is_complete() => Ok(b""),
            None => Err(Stop::NeedsMore),
        }
    }

    /// Whether the first line ends in CR alone.
    fn cr_ends_lines(&self) -> Result<bool, Stop> {
        let at = memchr2(b'\r', b'\n', self.bytes).unwrap_or(self.bytes.len());
        let rest = self.after(&self.bytes[at..], b"\r")?;
        Ok(at < self.bytes.len() && !rest.starts_with(b"\n"))
    }

    /// Records that start at the very top.
    pub(super) fn cut_as(&self, framing: Framing) -> Result<Start, Stop> {
        let cr_ends_lines = framing != Framing::JsonValues && self.cr_ends_lines()?;
        let framer = Framer::new(framing, cr_ends_lines, self.options.max_record_bytes);
        Ok(Start { length: 0, lines: 0, framer })
    }

    /// The frame that starts at `offset`, with its text, unless the head ends before it does.
    pub(super) fn frame_at(
        &self,
        offset: usize,
        framing: Framing,
    ) -> Result<Option<(Frame, &'a [u8])>, Stop> {
        let rest = &self.bytes[offset..];
        match Framer::new(framing, self.cr_ends_lines()?, usize::MAX).next(rest, self.is_complete())
        {
            Some(frame) if self.is_cut && frame.length == rest.len() => Ok(None),
            Some(frame) => Ok(Some((frame, &rest[..frame.content]))),
            None if self.is_complete() => Ok(None),
            None => Err(Stop::NeedsMore),
        }
    }

    /// The first lines that are not blank.
    pub(super) fn lines(&self) -> impl Iterator<Item = Result<Line<'a>, Stop>> {
        let mut framer = self.cr_ends_lines().map(|cr| Framer::new(Framing::Lines, cr, usize::MAX));
        let (mut offset, mut lines) = (0, 0);
        let next = move || loop {
            let rest = &self.bytes[offset..];
            let Some(frame) = framer.as_mut().ok().and_then(|f| f.next(rest, self.is_complete()))
            else {
                return (!self.is_complete()).then_some(Err(Stop::NeedsMore));
            };
            let line = Line { text: &rest[..frame.content], offset, lines };
            (offset, lines) = (offset + frame.length, lines + frame.lines);
            if !line.text.trim_ascii().is_empty() {
                return Some(Ok(line));
            }
        };
        std::iter::from_fn(next).take(MOST_LINES)
    }

    pub(super) fn is_blank(&self) -> bool {
        !self.is_cut && self.bytes.trim_ascii().is_empty()
    }

    /// Whether this is an array of records, or objects that span lines, and not JSON Lines.
    pub(super) fn has_json_values(&self, record: RecordKind) -> Result<bool, Stop> {
        let [opener @ (b'[' | b'{'), inside @ ..] = self.after(self.bytes, b" \t\r\n")? else {
            return Ok(false);
        };
        Ok(match (opener, self.after(inside, b" \t")?.first(), record) {
            (_, Some(b'\r' | b'\n'), _) => true,
            (b'{', ..) | (.., RecordKind::Sequence(_)) => false,
            (_, Some(b'{' | b']'), _) | (.., RecordKind::Single) => true,
            _ => false,
        })
    }

    /// `names` are the members that are read from each record, as far as they are known.
    pub(super) fn cut_as_json(&self, record: RecordKind, names: &[&str]) -> Result<Start, Stop> {
        if let Some(path) = &self.options.records {
            let start = self.cut_as(Framing::JsonValues)?;
            return Ok(Start { framer: start.framer.inside(path), ..start });
        }
        let text = self.after(self.bytes, b" \t\r\n")?;
        let mut spans_lines = false;
        if text.starts_with(b"{") && !names.is_empty() {
            let end = Nesting::default().end_in(text);
            let (object, rest) = match end {
                None if !self.is_complete() => return Err(Stop::NeedsMore),
                _ => text.split_at(end.unwrap_or(text.len())),
            };
            if let Some(path) = wrapped(object, end.is_some(), names)
                && self.after(rest, b" \t\r\n")?.is_empty()
            {
                return Err(Stop::from(format!(
                    "the file is one JSON object, with an array under {path:?}; to read the \
                     records in it, set the option `records` to that name"
                )));
            }
            spans_lines =
                object.contains(&b'\n') && serde_json::from_slice::<IgnoredAny>(object).is_ok();
        }
        spans_lines |= self.has_json_values(record)?;
        self.cut_as(if spans_lines { Framing::JsonValues } else { Framing::JsonLines })
    }
}
