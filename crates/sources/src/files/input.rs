//! A file's contents as UTF-8, whatever its compression and encoding.

use std::io::{self, Cursor, ErrorKind, Read};

use encoding_rs::{Encoding, UTF_8};

use super::compression::Unpacked;
use super::encoding::{self, ADVICE, Charset, UTF_8_MARK};
use super::signature::{self, HEAD_BYTES};
use super::stored::SharedStored;

/// The contents of an open file.
pub(super) struct Bytes {
    pub stored: SharedStored,
    /// The first bytes, which have been looked at and not yet handed over.
    head: Cursor<Vec<u8>>,
    rest: Rest,
}

enum Rest {
    /// The head is not whole yet.
    Unknown(Unpacked),
    /// It needs no decoder, and so can seek.
    Utf8(Unpacked),
    Decoded(Box<dyn Read + Send>),
}

impl Bytes {
    /// Reads from the start.
    pub fn new(stored: SharedStored) -> Self {
        stored.lock().offset = 0;
        let rest = Rest::Unknown(Unpacked::new(stored.clone()));
        Self { stored, head: Cursor::default(), rest }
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
        let Rest::Utf8(unpacked) = &mut self.rest else { return Ok(0) };
        let held = io::copy(&mut (&mut self.head).take(count), &mut io::sink())?;
        Ok(held + unpacked.jump(count - held)?)
    }

    /// Whether the rest of the text is the rest of the stored bytes.
    pub fn is_as_stored(&self) -> bool {
        matches!(self.rest, Rest::Utf8(_)) && !self.stored.lock().is_compressed
    }

    /// What to say of `text` from this file, if it has bytes that do not fit the encoding.
    #[cold]
    pub fn misfit_in(&self, text: &[u8]) -> Option<String> {
        std::str::from_utf8(text).err()?;
        let name = self.stored.lock().charset.as_ref().map_or(UTF_8, Charset::encoding).name();
        Some(format!("bytes that are not {name}; unless it is damaged, {ADVICE}"))
    }

    fn read_text(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match &mut self.rest {
            Rest::Unknown(unpacked) => {
                read_head(unpacked, self.head.get_mut())?;
                self.choose_encoding().map_err(io::Error::other)?;
                self.read_text(buffer)
            }
            Rest::Utf8(unpacked) => match self.head.read(buffer)? {
                0 => unpacked.read(buffer),
                read => Ok(read),
            },
            Rest::Decoded(text) => text.read(buffer),
        }
    }

    /// The byte-order mark decides, else the encoding that was named or saved, else it is UTF-8.
    fn choose_encoding(&mut self) -> Result<(), String> {
        let (head, mut stored) = (self.head.get_ref(), self.stored.lock());
        signature::check_is_text(head)?;
        match Encoding::for_bom(head) {
            Some((marked, _)) => stored.charset = Some(Charset::new(marked)),
            None if stored.charset.as_ref().is_some_and(Charset::allows_zeros) => {}
            None => signature::check_is_not_utf16(head)?,
        }
        let encoding = stored.charset.as_ref().map_or(UTF_8, Charset::encoding);
        if head.starts_with(UTF_8_MARK) {
            self.head.set_position(UTF_8_MARK.len() as u64);
        }
        self.rest = match std::mem::replace(&mut self.rest, Rest::Decoded(Box::new(io::empty()))) {
            Rest::Unknown(unpacked) if encoding == UTF_8 => Rest::Utf8(unpacked),
            Rest::Unknown(unpacked) => {
                let bytes = std::mem::take(&mut self.head).chain(unpacked);
                Rest::Decoded(encoding::decode(bytes, encoding))
            }
            chosen => chosen,
        };
        Ok(())
    }
}

/// Reads the start of a file, as far as it is there. It waits only for the rest of a mark or signature.
fn read_head(unpacked: &mut Unpacked, head: &mut Vec<u8>) -> io::Result<()> {
    let mut chunk = [0; 16 * HEAD_BYTES];
    while head.len() < HEAD_BYTES {
        let is_enough =
            head.len() > 1 && !UTF_8_MARK[..2].starts_with(head) && !signature::is_incomplete(head);
        match unpacked.read(&mut chunk) {
            Ok(0) => break,
            Ok(read) => head.extend(&chunk[..read]),
            Err(error) if error.kind() == ErrorKind::WouldBlock && is_enough => break,
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
