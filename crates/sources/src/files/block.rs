//! A stretch of a file that one thread cuts into records, and one decodes.

use std::fs::File;

use highwater_formats::codec::{Decoder, Fault, Framer, FramerState};
use highwater_time::BoxError;

use super::frames::{FilePosition, Frames, Span, cut};

/// A plain file, whose blocks each thread reads for itself.
pub(super) struct Plain {
    pub file: File,
    /// The bytes before its text, and the length of that.
    pub shift: u64,
    pub length: u64,
    /// How far the last record of a block may reach into the next.
    pub overlap: usize,
}

pub(super) struct Block<T> {
    framer: Framer,
    decoder: Box<dyn Decoder<T>>,
    /// It only grows, so that it need not be zeroed again.
    buffer: Vec<u8>,
    filled: usize,
    /// Where the buffer starts in the text, and where the next block does.
    pub offset: u64,
    limit: u64,
    /// Lines count from the block's own start, and `lines_before` once that is known.
    pub start: FilePosition,
    pub end: FilePosition,
    pub lines_before: u64,
    /// After decoding, those of `records`.
    pub spans: Vec<Span>,
    pub records: Vec<T>,
    /// Each with the number of records before it.
    pub faults: Vec<(usize, Span, Fault)>,
}

impl<T> Block<T> {
    pub fn new(framer: Framer, decoder: Box<dyn Decoder<T>>) -> Self {
        let (buffer, filled, offset, limit, start, end, lines_before, spans, records, faults) =
            Default::default();
        Self {
            framer,
            decoder,
            buffer,
            filled,
            offset,
            limit,
            start,
            end,
            lines_before,
            spans,
            records,
            faults,
        }
    }

    pub fn fork(&self) -> Self {
        Self::new(self.framer.fork(FramerState::default()), self.decoder.fork())
    }

    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.filled]
    }

    /// Reads the records that start in `length` bytes from `begin`, guessing that a line break ends one.
    pub fn read(&mut self, plain: &Plain, begin: u64, length: usize, framer: FramerState) {
        (self.offset, self.limit) = (begin - 1, begin + length as u64);
        self.buffer.resize(length + plain.overlap, 0);
        // The reader gets to see an error for itself, since the block then ends short.
        self.filled =
            read_at(&plain.file, &mut self.buffer, plain.shift + self.offset).unwrap_or(0);
        let first = self.bytes().iter().position(|&byte| byte == b'\n').map_or(0, |at| at + 1);
        self.cut_from(FilePosition { offset: self.offset + first as u64, lines: 0, framer });
    }

    pub fn holds(&self, position: FilePosition) -> bool {
        (self.offset..self.offset + self.filled as u64).contains(&position.offset)
    }

    pub fn cut_from(&mut self, start: FilePosition) {
        let (mut position, mut uncut) = (
            FilePosition { lines: 0, ..start },
            (start.offset - self.offset) as usize..self.filled,
        );
        self.start = position;
        self.framer.resume(start.framer);
        self.spans.clear();
        while position.offset < self.limit
            && let Some(span) =
                cut(&mut self.framer, (&self.buffer, false), &mut uncut, &mut position)
        {
            self.spans.push(span);
        }
        self.end = FilePosition { framer: self.framer.state(), ..position };
    }

    /// Copies about `length` bytes of records from a file that can only be read in order.
    pub fn take_from(&mut self, frames: &mut Frames, length: usize) -> Result<(), BoxError> {
        self.buffer.clear();
        self.spans.clear();
        let mut take = || {
            let limit = frames.position().offset + length as u64;
            loop {
                while let Some(mut span) = frames.next(&mut *self.decoder)? {
                    let start = self.buffer.len();
                    self.buffer.extend_from_slice(frames.raw(&span));
                    span.bytes = start..self.buffer.len();
                    self.spans.push(span);
                }
                if frames.is_finished()
                    || frames.read_until() >= limit && !self.spans.is_empty()
                    || frames.position().offset >= limit
                {
                    return Ok(());
                }
                frames.fill()?;
            }
        };
        let outcome = take();
        (self.filled, self.end, self.lines_before) = (self.buffer.len(), frames.position(), 0);
        outcome
    }

    pub fn decode(&mut self) {
        let Self { spans, buffer, decoder, records, faults, .. } = self;
        records.reserve(spans.len());
        spans.retain(|span| match span.decode(buffer, &mut **decoder) {
            Ok(record) => {
                records.push(record);
                true
            }
            Err(fault) => {
                faults.push((records.len(), span.clone(), fault));
                false
            }
        });
    }
}

#[cfg(unix)]
fn read_at(file: &File, buffer: &mut [u8], offset: u64) -> Option<usize> {
    std::os::unix::fs::FileExt::read_at(file, buffer, offset).ok()
}

/// Elsewhere such a read moves the cursor that all descriptors of the file share.
#[cfg(not(unix))]
fn read_at(_: &File, _: &mut [u8], _: u64) -> Option<usize> {
    None
}
