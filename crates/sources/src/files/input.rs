//! A file's contents as UTF-8, whatever its compression and encoding.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};

use encoding_rs::{Decoder, DecoderResult};

use super::compression::Unpacked;
use super::encoding::{ADVICE, Charset, looks_like_utf8};
use super::stored::SharedStored;

/// How much is looked at to tell Windows-1252 from damaged UTF-8.
const SAMPLE_BYTES: usize = 64 * 1024;
const CHUNK_BYTES: usize = 16 * 1024;
/// Stands for bytes that the encoding does not allow. As it is never UTF-8, it spoils its record.
const MALFORMED: u8 = 0xFF;

/// The contents of an open file.
pub(super) struct Bytes {
    stored: SharedStored,
    unpacked: Unpacked,
    mode: Mode,
    /// Read, and not yet converted.
    raw: Vec<u8>,
    /// Converted, and not yet handed over.
    ready: VecDeque<u8>,
    has_ended: bool,
}

enum Mode {
    Start,
    /// All so far reads the same in UTF-8 and Windows-1252.
    Ascii,
    Utf8,
    Other {
        decoder: Decoder,
        is_guess: bool,
    },
}

impl Bytes {
    /// Reads from the start.
    pub fn new(stored: SharedStored) -> Self {
        stored.lock().offset = 0;
        let unpacked = Unpacked::new(stored.clone());
        let (raw, ready) = Default::default();
        Self { stored, unpacked, mode: Mode::Start, raw, ready, has_ended: false }
    }

    /// Reads what is at hand. Zero is the end, and `WouldBlock` is nothing yet.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.read_text(buffer);
        let mut stored = self.stored.lock();
        stored.is_starved = read.as_ref().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        if let Ok(length @ 1..) = read {
            stored.ends_mid_line = !matches!(buffer[length - 1], b'\n' | b'\r');
        }
        read
    }

    /// Passes over as many of the next `count` bytes as it can without reading, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        if !matches!(self.mode, Mode::Ascii | Mode::Utf8) || !self.raw.is_empty() {
            return Ok(0);
        }
        let held = count.min(self.ready.len() as u64);
        self.ready.drain(..held as usize);
        Ok(held + self.unpacked.jump(count - held)?)
    }

    fn read_text(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.is_empty() && !self.has_ended {
            match self.mode {
                Mode::Start => self.start()?,
                Mode::Utf8 => return self.unpacked.read(buffer),
                Mode::Ascii if self.raw.is_empty() => {
                    let read = self.unpacked.read(buffer)?;
                    if buffer[..read].is_ascii() {
                        return Ok(read);
                    }
                    self.raw.extend(&buffer[..read]);
                }
                Mode::Ascii => self.judge()?,
                Mode::Other { .. } => {
                    let is_last = self.raw.is_empty() && self.read_raw()? == 0;
                    self.convert(is_last)?;
                }
            }
        }
        self.ready.read(buffer)
    }

    fn read_raw(&mut self) -> io::Result<usize> {
        let mut chunk = [0; CHUNK_BYTES];
        self.unpacked.read(&mut chunk).inspect(|&read| self.raw.extend(&chunk[..read]))
    }

    /// Reads on to `length` raw bytes, or as far as there are any.
    fn look_ahead(&mut self, length: usize) -> io::Result<()> {
        while self.raw.len() < length {
            match self.read_raw() {
                Ok(1..) => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                _ => break,
            }
        }
        Ok(())
    }

    fn start(&mut self) -> io::Result<()> {
        while matches!(self.raw[..], [] | [_] | [0xEF, 0xBB]) && self.read_raw()? > 0 {}
        self.look_ahead(1024)?;
        let marked = Charset::from_mark(&self.raw).map_err(io::Error::other)?;
        self.raw.drain(..marked.as_ref().map_or(0, |(_, length)| *length));
        let known = marked.map(|(charset, _)| charset).or(self.stored.lock().charset.clone());
        match known.or_else(|| Charset::from_zeros(&self.raw)) {
            Some(charset) => self.settle(charset),
            None if self.raw.is_ascii() => {
                (self.mode, self.ready) = (Mode::Ascii, std::mem::take(&mut self.raw).into());
            }
            None => self.mode = Mode::Ascii,
        }
        Ok(())
    }

    fn judge(&mut self) -> io::Result<()> {
        let first = self.raw.iter().position(|byte| !byte.is_ascii()).unwrap_or(0);
        self.look_ahead(first + SAMPLE_BYTES)?;
        let charset = Charset::from_sample(&self.raw[first..]);
        if charset.is_guess {
            tracing::info!("reading a file that is not UTF-8 as Windows-1252; otherwise {ADVICE}");
        }
        self.settle(charset);
        Ok(())
    }

    fn settle(&mut self, charset: Charset) {
        if charset.is_utf8() {
            (self.mode, self.ready) = (Mode::Utf8, std::mem::take(&mut self.raw).into());
        } else {
            let decoder = charset.encoding().new_decoder_without_bom_handling();
            self.mode = Mode::Other { decoder, is_guess: charset.is_guess };
        }
        self.stored.lock().charset = Some(charset);
    }

    fn convert(&mut self, is_last: bool) -> io::Result<()> {
        let Mode::Other { decoder, is_guess } = &mut self.mode else { return Ok(()) };
        if *is_guess && looks_like_utf8(&self.raw) {
            let why = format!("the file starts as Windows-1252 and goes on as UTF-8; {ADVICE}");
            return Err(io::Error::other(why));
        }
        let raw = std::mem::take(&mut self.raw);
        let (mut rest, mut text) = (&raw[..], [0; CHUNK_BYTES]);
        loop {
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(rest, &mut text, is_last);
            rest = &rest[read..];
            self.ready.extend(&text[..written]);
            match result {
                DecoderResult::InputEmpty => break,
                DecoderResult::OutputFull => {}
                DecoderResult::Malformed(..) => self.ready.push_back(MALFORMED),
            }
        }
        self.has_ended = is_last;
        Ok(())
    }
}
