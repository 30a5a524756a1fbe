//! Reads the records of one file: by itself, or in blocks with the help of other workers.

use std::sync::Arc;

use highwater_core::plumbing::Helpers;
use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_formats::codec::{Decoder, Fault, ReadOptions};
use highwater_time::BoxError;

use super::block::{Block, Plain};
use super::blocks::{Blocks, Next};
use super::frames::{FilePosition, Frames, Span};
use super::input::Bytes;

/// What a reader reads by itself before it asks for help, and after help has come to an end.
const BYTES_ALONE: u64 = 1 << 20;
const MOST_BLOCK_BYTES: usize = 256 << 10;
/// How far the last record of a block may reach into the next, until a longer one has been seen.
const LEAST_OVERLAP: usize = 4096;

/// Reads a file for as long as it stays open.
pub(super) struct FileReader<T> {
    pub frames: Frames,
    decoder: Box<dyn Decoder<T>>,
    /// The records that the latest read pushed, unless they are those of a block.
    pushed: Vec<Span>,
    /// Whether the buffer holds no further whole record.
    needs_fill: bool,
    helpers: Option<Arc<Helpers>>,
    /// Where it began to read by itself, and how many records it has read since.
    alone_since: (u64, u64),
    /// The most records that a read has had room for, and the bytes of the longest record.
    most_room: usize,
    longest: usize,
    helped: Option<Helped<T>>,
}

struct Helped<T> {
    blocks: Arc<Blocks<T>>,
    /// The end of the blocks that have been pushed.
    position: FilePosition,
    latest: Option<Block<T>>,
    /// It comes after the blocks that are on their way.
    failure: Option<BoxError>,
}

impl<T: Send + 'static> FileReader<T> {
    /// `helpers` are only for a file that has all its bytes.
    pub(super) fn new(
        bytes: Bytes,
        decoder: Box<dyn Decoder<T>>,
        options: &ReadOptions,
        resume: Option<FilePosition>,
        helpers: Option<Arc<Helpers>>,
    ) -> Self {
        let (frames, alone_since) =
            (Frames::new(bytes, options, resume), (resume.map_or(0, |it| it.offset), 0));
        Self {
            frames,
            decoder,
            pushed: Vec::new(),
            needs_fill: true,
            helpers,
            alone_since,
            most_room: 1,
            longest: 0,
            helped: None,
        }
    }

    fn ask_for_help(&mut self) -> Option<Helped<T>> {
        let (helpers, position, (since, records)) =
            (self.helpers.as_ref()?, self.frames.position(), self.alone_since);
        let read = position
            .offset
            .checked_sub(since)
            .filter(|&read| read >= BYTES_ALONE && records > 0)?;
        self.alone_since = (position.offset, 0);
        let overlap = (2 * self.longest).clamp(LEAST_OVERLAP, MOST_BLOCK_BYTES);
        let mut plain = None;
        if cfg!(unix) && self.frames.bytes.is_as_stored() {
            let mut stored = self.frames.bytes.stored.lock();
            let shift = stored.offset.checked_sub(self.frames.read_until())?;
            plain = stored.duplicate().map(|(file, size)| Plain {
                file,
                shift,
                length: size.saturating_sub(shift),
                overlap,
            });
        }
        let template = Block::new(self.frames.fork_framer()?, self.decoder.fork());
        // As many records as a read, which keeps a block short where decoding is slow.
        let block_bytes = self
            .most_room
            .saturating_mul((read / records) as usize)
            .clamp(overlap, MOST_BLOCK_BYTES);
        let blocks =
            Arc::new(Blocks::new(template, position, plain, block_bytes, Arc::clone(helpers)));
        let is_taken = helpers.offer(Arc::downgrade(&blocks) as _);
        is_taken.then_some(Helped { blocks, position, latest: None, failure: None })
    }

    /// Pushes one block, if one is ready. False says that there will be no more.
    fn read_block(
        helped: &mut Helped<T>,
        frames: &mut Frames,
        out: &mut SourceOutput<'_, T>,
    ) -> Result<bool, BoxError> {
        let Helped { blocks, position, latest, failure } = helped;
        latest.take().into_iter().for_each(|block| blocks.give_back(block));
        // One more than it takes, so that the others come to have work.
        for _ in 0..2 {
            if blocks.plain.is_none()
                && failure.is_none()
                && !frames.is_finished()
                && let Some(mut block) = blocks.empty_block()
            {
                *failure = block.take_from(frames, blocks.block_bytes).err();
                blocks.add(block);
            }
        }
        let block = match blocks.next() {
            Next::Block(block) => latest.insert(block),
            Next::Later => return Ok(true),
            Next::Over => return failure.take().map_or(Ok(false), Err),
        };
        let (faults, mut records, mut count) =
            (std::mem::take(&mut block.faults), std::mem::take(&mut block.records), 0);
        let mut rest = records.drain(..);
        for (before, span, fault) in faults {
            out.extend(rest.by_ref().take(before - std::mem::replace(&mut count, before)));
            report(
                fault,
                &frames.bytes,
                (&block.bytes()[span.bytes], block.lines_before + span.line),
                out,
            )?;
        }
        out.extend(rest);
        (block.records, *position) = (records, block.end);
        if let Some(plain) = &blocks.plain {
            frames.bytes.stored.lock().note_read(plain.shift + block.offset, block.bytes());
        }
        Ok(true)
    }

    // Filling only at the start bounds the work, and keeps what was pushed in the buffer for `origin`.
    fn read_alone(&mut self, out: &mut SourceOutput<'_, T>) -> Result<(), BoxError> {
        self.pushed.clear();
        self.most_room = self.most_room.max(out.room());
        if std::mem::take(&mut self.needs_fill) {
            self.frames.fill()?;
        }
        for _ in 0..out.room() {
            let Some(span) = self.frames.next(&mut *self.decoder)? else {
                self.needs_fill = true;
                break;
            };
            self.longest = self.longest.max(span.bytes.len());
            match self.frames.decode(&span, &mut *self.decoder) {
                Ok(record) => {
                    out.emit(record);
                    self.pushed.push(span);
                }
                Err(fault) => {
                    report(fault, &self.frames.bytes, (self.frames.raw(&span), span.line), out)?
                }
            }
        }
        self.alone_since.1 += self.pushed.len() as u64;
        Ok(())
    }
}

fn origin(raw: &[u8], line: u64) -> Origin {
    Origin::new(format!("line {line}"), raw)
}

#[cold]
fn report<T>(
    fault: Fault,
    file: &Bytes,
    (raw, line): (&[u8], u64),
    out: &mut SourceOutput<'_, T>,
) -> Result<(), BoxError> {
    let cause = match fault {
        Fault::Record(cause) => cause,
        Fault::File(cause) => return Err(cause),
        Fault::NoRecord => return Ok(()),
    };
    // Points to the option that helps, if the record does not fit the encoding.
    let cause = match file.misfit_in(raw) {
        None => cause,
        // The decoder knows only of UTF-8, which the file need not be.
        Some(misfit) if cause.to_string().contains("UTF-8") => {
            format!("the record has {misfit}").into()
        }
        Some(misfit) => format!("{cause}; the record has {misfit}").into(),
    };
    out.report_unreadable(origin(raw, line), cause);
    Ok(())
}

impl<T: Send + 'static> Reader for FileReader<T> {
    type Item = T;
    type Position = FilePosition;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        if self.helped.is_none() {
            self.helped = self.ask_for_help();
        }
        if let Some(helped) = &mut self.helped {
            if Self::read_block(helped, &mut self.frames, out)? {
                return Ok(ReadStatus::More);
            }
            self.frames.skip_to(helped.position)?;
            (self.alone_since, self.helped) = ((helped.position.offset, 0), None);
        }
        self.read_alone(out)?;
        Ok(if self.frames.is_finished() { ReadStatus::End } else { ReadStatus::More })
    }

    fn position(&self) -> FilePosition {
        self.helped.as_ref().map_or_else(|| self.frames.position(), |helped| helped.position)
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        let Some(helped) = &self.helped else {
            return self.pushed.get(index).map(|span| origin(self.frames.raw(span), span.line));
        };
        let block = helped.latest.as_ref()?;
        block
            .spans
            .get(index)
            .map(|span| origin(&block.bytes()[span.bytes.clone()], block.lines_before + span.line))
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::{Compression, write::GzEncoder};
    use highwater_formats::codec;

    use super::super::stored::{Medium, Stored};
    use super::*;

    type Row = (u32, String);

    fn gzip(text: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    }

    /// Each row of a CSV file with its line and the position after it.
    fn rows(
        file: &[u8],
        resume: Option<FilePosition>,
    ) -> Result<Vec<(u64, Row, FilePosition)>, BoxError> {
        let stored = Stored::new(Medium::Memory(file.into()), Default::default());
        let bytes = Bytes::new(std::sync::Arc::new(stored.into()));
        let options = ReadOptions::default();
        let FileReader { mut frames, mut decoder, .. } =
            FileReader::new(bytes, codec::csv(&options), &options, resume, None);
        assert!(resume.is_none_or(|position| position == frames.position()));
        let mut rows = Vec::new();
        loop {
            while let Some(span) = frames.next(&mut *decoder)? {
                let row = decoder.decode(frames.raw(&span)).unwrap();
                rows.push((span.line, row, frames.position()));
            }
            if frames.is_finished() {
                return Ok(rows);
            }
            frames.fill()?;
        }
    }

    /// Rows of three lines each, some of them longer than the buffer.
    fn table() -> (Vec<u8>, Vec<Row>) {
        let text = |n| format!("é\n{}", "x".repeat(if n % 10 == 7 { 150_000 } else { 3_000 }));
        let rows: Vec<Row> = (0..20).map(|n| (n, text(n))).collect();
        let body: String = rows.iter().map(|(n, text)| format!("{n},\"{text}\"\r\n\r\n")).collect();
        (format!("\u{FEFF}n,text\r\n{}", body.trim_end()).into_bytes(), rows)
    }

    #[test]
    fn a_file_resumes_after_any_record_gzipped_or_not() {
        let (plain, expected) = table();
        let members = [gzip(&plain[..2]), gzip(b""), gzip(&plain[2..9_000]), gzip(&plain[9_000..])];
        for file in [members.concat(), plain] {
            let all = rows(&file, None).unwrap();
            assert!(all.iter().map(|(_, row, _)| row).eq(&expected));
            for (index, (line, _, position)) in all.iter().enumerate() {
                assert_eq!(*line, 2 + 3 * index as u64);
                assert!(rows(&file, Some(*position)).unwrap() == all[index + 1..], "{index}");
            }
        }
    }

    #[test]
    fn resuming_beyond_the_end_is_an_error() {
        let (plain, _) = table();
        let (.., end) = rows(&plain, None).unwrap().pop().unwrap();
        for file in [&b"n,text\n1,a\n"[..], &gzip(b"n,text\n1,a\n"), b""] {
            assert!(rows(file, Some(end)).unwrap_err().to_string().contains("has changed"));
        }
    }

    #[test]
    fn gzip_that_is_cut_anywhere_or_damaged_is_an_error() {
        let mut whole = gzip(b"n,text\n");
        for end in 2..whole.len() {
            let error = rows(&whole[..end], None).unwrap_err().to_string();
            assert!(error.contains("gzip data is cut short"), "{end}: {error}");
        }
        let checksum = whole.len() - 8;
        whole[checksum] ^= 1;
        assert!(rows(&whole, None).unwrap_err().to_string().contains("gzip data is damaged"));
    }

    #[test]
    fn a_file_that_would_be_misread_is_refused() {
        for (file, why) in [
            (&b"\xFF\xFE\0\0n\0\0\0"[..], "UTF-32"),
            (b"PK\x03\x04", "zip"),
            (b"n,\"text\n1,a\n", "in the header, a quoted cell is not closed"),
        ] {
            let error = rows(file, None).unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }

    #[test]
    fn an_empty_file_has_no_records() {
        for file in ["", "\n\n", "\u{FEFF}", "n,text"] {
            assert_eq!(rows(file.as_bytes(), None).unwrap(), []);
        }
    }
}
