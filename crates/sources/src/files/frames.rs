//! Cuts a file into records from one buffer, keeping exact offsets and line numbers.

use std::io::ErrorKind;
use std::ops::Range;

use highwater_formats::codec::{Decoder, Fault, FrameKind, Framer, Framing, ReadOptions};
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::input::Bytes;

/// The buffer grows beyond this only to hold one record.
const BUFFER_BYTES: usize = 64 * 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A place between two records of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePosition {
    /// The bytes before it, after decompression.
    pub(super) offset: u64,
    /// The lines before it.
    lines: u64,
}

/// A record in the buffer. It is valid until the next [`Frames::fill`].
pub(super) struct Span {
    bytes: Range<usize>,
    /// The number of its first line.
    pub line: u64,
    /// Why it cannot be decoded, if its framing already shows that.
    broken: Option<&'static str>,
}

pub(super) struct Frames {
    bytes: Bytes,
    framer: Framer,
    buffer: Vec<u8>,
    /// The part of the buffer that has been read and not yet cut.
    uncut: Range<usize>,
    position: FilePosition,
    /// The bytes still to discard before `position` is reached.
    to_skip: u64,
    ended: bool,
    /// Where to go on from, until the start of the file has been read.
    resume: Option<FilePosition>,
    sniffed: bool,
}

impl Frames {
    /// Reads nothing yet. The start of the file is always read, and then it goes on from `resume`.
    pub fn new(bytes: Bytes, _options: &ReadOptions, resume: Option<FilePosition>) -> Self {
        Self {
            bytes,
            framer: Framer::new(Framing::Lines),
            buffer: Vec::new(),
            uncut: 0..0,
            position: FilePosition::default(),
            to_skip: 0,
            ended: false,
            resume: Some(resume.unwrap_or_default()),
            sniffed: false,
        }
    }

    /// The next record that is wholly in the buffer. `decoder` is first shown the file's start.
    #[inline]
    pub fn next<T>(&mut self, decoder: &mut dyn Decoder<T>) -> Result<Option<Span>, BoxError> {
        if let Some(target) = self.resume {
            if !self.start(decoder)? {
                return Ok(None);
            }
            self.resume = None;
            if target.offset > 0 {
                self.skip_to(target)?;
            }
        }
        Ok(self.cut())
    }

    #[inline]
    pub fn decode<T>(&self, span: &Span, decoder: &mut dyn Decoder<T>) -> Result<T, Fault> {
        match span.broken {
            None => decoder.decode(self.raw(span)),
            Some(why) => Err(why.into()),
        }
    }

    fn start<T>(&mut self, decoder: &mut dyn Decoder<T>) -> Result<bool, BoxError> {
        if !self.sniffed {
            if !self.ended && self.uncut.len() < BUFFER_BYTES && !self.head().contains(&b'\n') {
                return Ok(false);
            }
            check_is_text(self.head())?;
            if self.head().starts_with(BYTE_ORDER_MARK) {
                self.uncut.start = BYTE_ORDER_MARK.len();
                self.position.offset = BYTE_ORDER_MARK.len() as u64;
            }
            (self.framer, self.sniffed) = (Framer::new(decoder.framing()), true);
        }
        if !decoder.framing().has_header() {
            return Ok(true);
        }
        match self.cut() {
            Some(Span { broken: Some(why), .. }) => Err(format!("in the header, {why}").into()),
            Some(span) => decoder.header(self.raw(&span)).map(|()| true),
            None => Ok(self.ended),
        }
    }

    fn head(&self) -> &[u8] {
        &self.buffer[self.uncut.clone()]
    }

    /// The next record that is wholly in the buffer.
    #[inline]
    fn cut(&mut self) -> Option<Span> {
        loop {
            let frame = self.framer.next(&self.buffer[self.uncut.clone()], self.ended)?;
            let (start, line) = (self.uncut.start, self.position.lines + 1);
            self.uncut.start += frame.length;
            self.position.offset += frame.length as u64;
            self.position.lines += frame.lines;
            let broken = match frame.kind {
                FrameKind::Blank => continue,
                FrameKind::Record => None,
                FrameKind::Broken(why) => Some(why),
            };
            return Some(Span { bytes: start..start + frame.content, line, broken });
        }
    }

    #[inline]
    pub fn raw(&self, span: &Span) -> &[u8] {
        &self.buffer[span.bytes.clone()]
    }

    /// Reads from the file once. False says that nothing is there yet.
    pub fn fill(&mut self) -> Result<bool, BoxError> {
        if self.uncut.start > 0 {
            self.buffer.copy_within(self.uncut.clone(), 0);
            self.uncut = 0..self.uncut.len();
        }
        if self.uncut.end == self.buffer.len() {
            self.buffer.resize(self.buffer.len() + BUFFER_BYTES, 0);
        }
        let read = match self.bytes.read(&mut self.buffer[self.uncut.end..]) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
            read => read?,
        };
        self.uncut.end += read;
        self.ended = read == 0;
        self.discard_skipped()?;
        Ok(true)
    }

    /// Whether the whole file has been cut.
    pub fn is_finished(&self) -> bool {
        self.ended && self.uncut.is_empty() && self.resume.is_none()
    }

    pub fn position(&self) -> FilePosition {
        self.resume.unwrap_or(self.position)
    }

    /// Moves on to `target`. Compressed bytes are discarded by later fills, a buffer at a time.
    fn skip_to(&mut self, target: FilePosition) -> Result<(), BoxError> {
        let Some(distance) = target.offset.checked_sub(self.position.offset) else {
            return Err(CHANGED.into());
        };
        (self.position, self.to_skip) = (target, distance);
        self.discard_skipped()?;
        self.to_skip -= self.bytes.jump(self.to_skip)?;
        Ok(())
    }

    fn discard_skipped(&mut self) -> Result<(), BoxError> {
        let count = self.to_skip.min(self.uncut.len() as u64);
        self.uncut.start += count as usize;
        self.to_skip -= count;
        if self.ended && self.to_skip > 0 { Err(CHANGED.into()) } else { Ok(()) }
    }
}

const CHANGED: &str =
    "the file has changed since its position was saved; restore it, or start anew";

/// Refuses a file that would otherwise be misread, going by its start: at least one whole line, or
/// else a full buffer.
fn check_is_text(head: &[u8]) -> Result<(), &'static str> {
    match head {
        [0xFF, 0xFE, ..]
        | [0xFE, 0xFF, ..]
        | [1..=127, 0, 1..=127, 0, ..]
        | [0, 1..=127, 0, 1..=127, ..] => Err("the file is UTF-16 or UTF-32; convert it to UTF-8"),
        [0x28, 0xB5, 0x2F, 0xFD, ..]
        | [0xFD, b'7', b'z', b'X', b'Z', ..]
        | [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..]
        | [b'P', b'K', 3, 4, ..] => {
            Err("the file is zstd, xz, bzip2, zip or xlsx; only text and gzipped text can be read")
        }
        _ if !head.contains(&b'\n') && head.trim_ascii_end().contains(&b'\r') => {
            Err("lines end in CR alone; convert them to LF or CRLF")
        }
        _ => Ok(()),
    }
}
