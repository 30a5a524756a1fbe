//! Cuts a file into records from one buffer, keeping exact offsets and line numbers.

use std::io::ErrorKind;
use std::ops::Range;

use highwater_formats::codec::{
    self, Decoder, Fault, Flaw, FrameKind, Framer, FramerState, ReadOptions,
};
use highwater_time::BoxError;
use serde::{Deserialize, Serialize};

use super::input::Bytes;

/// The buffer grows beyond this only to hold one record.
const BUFFER_BYTES: usize = 64 * 1024;
const ROWS_TO_TRY: usize = 100;

/// A place between two records of a file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FilePosition {
    /// The bytes before it, after decompression.
    pub(super) offset: u64,
    /// The lines before it.
    pub(super) lines: u64,
    pub(super) framer: FramerState,
}

/// A record in the buffer. It is valid until the next [`Frames::fill`].
#[derive(Clone)]
pub(super) struct Span {
    pub bytes: Range<usize>,
    /// The number of its first line.
    pub line: u64,
    /// Why it cannot be decoded, if its framing already shows that.
    broken: Option<Flaw>,
}

impl Span {
    #[inline]
    pub fn decode<T>(&self, buffer: &[u8], decoder: &mut dyn Decoder<T>) -> Result<T, Fault> {
        match self.broken {
            None => decoder.decode(&buffer[self.bytes.clone()]),
            Some(why) => Err(why.to_string().into()),
        }
    }
}

/// Takes the next whole record off the front of `uncut`, and moves `position` past it.
#[inline]
pub(super) fn cut(
    framer: &mut Framer,
    (buffer, ended): (&[u8], bool),
    uncut: &mut Range<usize>,
    position: &mut FilePosition,
) -> Option<Span> {
    loop {
        let frame = framer.next(&buffer[uncut.clone()], ended)?;
        let (start, line) = (uncut.start, position.lines + 1);
        uncut.start += frame.length;
        position.offset += frame.length as u64;
        position.lines += frame.lines;
        let broken = match frame.kind {
            FrameKind::Blank => continue,
            FrameKind::Record => None,
            FrameKind::Broken(why) => Some(why),
        };
        return Some(Span { bytes: start..start + frame.content, line, broken });
    }
}

pub(super) struct Frames {
    pub bytes: Bytes,
    options: ReadOptions,
    /// Made once the start of the file has been read.
    framer: Option<Framer>,
    buffer: Vec<u8>,
    /// The part of the buffer that has been read and not yet cut.
    uncut: Range<usize>,
    position: FilePosition,
    /// The bytes still to discard before `position` is reached.
    to_skip: u64,
    ended: bool,
    /// Where to go on from, until the start of the file has been read.
    resume: Option<FilePosition>,
}

impl Frames {
    /// Reads nothing yet. The start of the file is always read, and then it goes on from `resume`.
    pub fn new(bytes: Bytes, options: &ReadOptions, resume: Option<FilePosition>) -> Self {
        Self {
            bytes,
            options: options.clone(),
            framer: None,
            buffer: Vec::new(),
            uncut: 0..0,
            position: FilePosition::default(),
            to_skip: 0,
            ended: false,
            resume: Some(resume.unwrap_or_default()),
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
            if target != FilePosition::default() {
                self.skip_to(target)?;
            }
        }
        let Self { framer, buffer, ended, uncut, position, .. } = self;
        Ok(framer.as_mut().and_then(|framer| cut(framer, (buffer, *ended), uncut, position)))
    }

    #[inline]
    pub fn decode<T>(&self, span: &Span, decoder: &mut dyn Decoder<T>) -> Result<T, Fault> {
        span.decode(&self.buffer, decoder)
    }

    fn start<T>(&mut self, decoder: &mut dyn Decoder<T>) -> Result<bool, BoxError> {
        let head = &self.buffer[self.uncut.clone()];
        let start = codec::start(head, self.ended, &self.options, decoder).map_err(|cause| {
            // The last line may end in the middle of a character.
            let end = head.iter().rposition(|byte| b"\r\n".contains(byte)).filter(|_| !self.ended);
            match self.bytes.misfit_in(&head[..end.unwrap_or(head.len())]) {
                Some(misfit) => format!("{cause}; the file has {misfit}").into(),
                None => cause,
            }
        })?;
        let Some(start) = start else { return Ok(false) };
        // A column with a garbled name would go unread. A file that has been begun carries on.
        if self.resume == Some(FilePosition::default())
            && let Some(misfit) = self.bytes.misfit_in(&head[..start.length])
        {
            return Err(format!("the file's header has {misfit}").into());
        }
        self.uncut.start += start.length;
        (self.position.offset, self.position.lines) = (start.length as u64, start.lines);
        self.framer = Some(start.framer);
        Ok(true)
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
            if self.uncut.end < BUFFER_BYTES && self.buffer.len() > 16 * BUFFER_BYTES {
                self.buffer.truncate(BUFFER_BYTES);
                self.buffer.shrink_to_fit();
            }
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

    /// Reads the start of the file, or what there is of it yet. With `needs_a_row` it goes on to the
    /// first readable record, if that comes soon.
    pub fn check_start<T>(
        mut self,
        decoder: &mut dyn Decoder<T>,
        needs_a_row: bool,
    ) -> Result<(), BoxError> {
        let mut tries = if needs_a_row { ROWS_TO_TRY } else { 0 };
        while (self.resume.is_some() || tries > 0) && !self.ended && self.fill()? {
            while let Some(span) = self.next(decoder)?.filter(|_| tries > 0) {
                match self.decode(&span, decoder) {
                    Ok(_) => return Ok(()),
                    Err(Fault::Record(_) | Fault::NoRecord) => tries -= 1,
                    Err(Fault::File(cause)) => return Err(cause),
                }
            }
        }
        Ok(())
    }

    /// Where the whole lines end that are held back because no header has been found among them.
    pub fn lines_without_start(&self) -> Option<usize> {
        let head = self.resume.map(|_| &self.buffer[self.uncut.clone()])?;
        Some(
            self.uncut.start
                + head.trim_ascii_end().len().min(head.iter().rposition(|&byte| byte == b'\n')?),
        )
        .filter(|&end| end > self.uncut.start && !self.ended)
    }

    /// Takes those lines for the whole file, so that they are read or refused rather than dropped.
    pub fn stop_waiting_for_start(&mut self) -> bool {
        self.lines_without_start().map(|end| (self.uncut.end, self.ended) = (end, true)).is_some()
    }

    /// Whether bytes have been read that are not part of any record yet.
    pub fn has_remainder(&self) -> bool {
        !self.buffer[self.uncut.clone()].iter().all(|byte| b"\r\n".contains(byte))
    }

    /// Whether the whole file has been cut.
    pub fn is_finished(&self) -> bool {
        self.ended
            && self.uncut.is_empty()
            && self.framer.as_ref().is_some_and(|framer| !framer.is_open())
    }

    pub fn position(&self) -> FilePosition {
        let framer = self.framer.as_ref().map(Framer::state).unwrap_or_default();
        self.resume.unwrap_or(FilePosition { framer, ..self.position })
    }

    pub fn fork_framer(&self) -> Option<Framer> {
        self.framer.as_ref().map(|framer| framer.fork(framer.state()))
    }

    /// Where in the text the next fill starts.
    pub fn read_until(&self) -> u64 {
        self.position.offset + self.uncut.len() as u64
    }

    /// Moves on to `target`. Compressed bytes are discarded by later fills, a buffer at a time.
    pub fn skip_to(&mut self, target: FilePosition) -> Result<(), BoxError> {
        let Some(distance) = target.offset.checked_sub(self.position.offset) else {
            return Err(CHANGED.into());
        };
        (self.position, self.to_skip) = (target, distance);
        if let Some(framer) = &mut self.framer {
            framer.resume(target.framer);
        }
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
