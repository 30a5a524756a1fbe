//! Turns bytes in another encoding into UTF-8.

use std::io::{self, BufReader, Read};

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::{Deserialize, Serialize};

pub(super) const ADVICE: &str = "name the file's encoding with the `encoding` option, such as \
    \"windows-1252\" (Western), \"windows-1250\" (Central European), \"windows-1251\" (Cyrillic) or \
    \"shift_jis\"";

pub(super) const UTF_8_MARK: &[u8] = b"\xEF\xBB\xBF";
/// Stands for bytes that the encoding does not allow. As it is never UTF-8, it spoils its record.
const MALFORMED: u8 = 0xFF;

/// A file's encoding. It is part of a position, so that the file is read the same way after a restart.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Charset {
    name: String,
    /// Part of the stored form, and without effect.
    is_guess: bool,
}

impl Charset {
    pub fn new(encoding: &'static Encoding) -> Self {
        Self { name: encoding.name().into(), is_guess: false }
    }

    pub fn for_label(label: &str) -> Result<Self, String> {
        Encoding::for_label_no_replacement(label.as_bytes()).map(Self::new).ok_or_else(|| {
            format!(
                "there is no encoding called {label:?}; use a label such as \"utf-8\", \
                 \"utf-16le\", \"windows-1252\" or \"shift_jis\""
            )
        })
    }

    pub fn encoding(&self) -> &'static Encoding {
        Encoding::for_label(self.name.as_bytes()).unwrap_or(UTF_8)
    }

    /// Whether naming it says that zero bytes are to be expected.
    pub fn allows_zeros(&self) -> bool {
        [UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding())
    }

    pub fn is_utf8(&self) -> bool {
        self.name == UTF_8.name()
    }
}

/// The text of `bytes` as UTF-8, without its byte-order mark and with [`MALFORMED`] for what does not fit.
pub(super) fn decode(
    bytes: impl Read + Send + 'static,
    encoding: &'static Encoding,
) -> Box<dyn Read + Send> {
    let is_utf16 = encoding == UTF_16LE || encoding == UTF_16BE;
    let bytes: Box<dyn Read + Send> = match is_utf16 {
        true => Box::new(Utf16 { bytes, low: usize::from(encoding == UTF_16BE), odd: None }),
        false => Box::new(bytes),
    };
    // The crate starts by peeking at three bytes, and loses them if a pipe or a followed file has
    // fewer yet. So it gets a mark to peek at and strip.
    let text = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding))
        .strip_bom(true)
        .build(UTF_8_MARK.chain(bytes));
    // With this much room, each read brings whole characters.
    Box::new(BufReader::new(Strict { text, is_utf16 }))
}

/// Undoes the decoder's replacement of bad bytes by U+FFFD, which it has no option to turn off.
struct Strict<R> {
    text: R,
    is_utf16: bool,
}

impl<R: Read> Read for Strict<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(buffer)?;
        if !buffer[..length].contains(&0xEF) {
            return Ok(length);
        }
        let (mut from, mut to) = (0, 0);
        while from < length {
            let (byte, taken) = match buffer[from..length] {
                [0xEF, 0xBF, 0xBD, ..] => (MALFORMED, 3),
                [0xEF, 0xBF, 0xBF, ..] if self.is_utf16 => {
                    buffer[from + 2] = 0xBD;
                    (0xEF, 1)
                }
                _ => (buffer[from], 1),
            };
            buffer[to] = byte;
            (from, to) = (from + taken, to + 1);
        }
        Ok(to)
    }
}

/// UTF-16 can hold a U+FFFD of its own. This swaps it with the noncharacter U+FFFF, so that
/// [`Strict`] can tell it from a replacement and put it back.
struct Utf16<R> {
    bytes: R,
    /// The place of the low byte in a code unit.
    low: usize,
    /// The first byte of a code unit whose second has not been read.
    odd: Option<u8>,
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let held = usize::from(self.odd.is_some());
            buffer[0] = self.odd.unwrap_or(0);
            let length = held + self.bytes.read(&mut buffer[held..])?;
            if length == held {
                self.odd = None;
                return Ok(length);
            }
            let (units, odd) = buffer[..length].as_chunks_mut::<2>();
            self.odd = odd.first().copied();
            for unit in &mut *units {
                if unit[1 - self.low] == 0xFF && matches!(unit[self.low], 0xFD | 0xFF) {
                    unit[self.low] ^= 0xFD ^ 0xFF;
                }
            }
            if !units.is_empty() {
                return Ok(2 * units.len());
            }
        }
    }
}
