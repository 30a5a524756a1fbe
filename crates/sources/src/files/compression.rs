//! Undoes a file's compression. The contents decide: downloads are often unpacked and keep their
//! name.

use std::io::{self, BufRead, BufReader, Chain, Cursor, ErrorKind, Read};

use flate2::bufread::GzDecoder;

use super::stored::SharedStored;

/// The longest magic number.
const MAGIC_BYTES: usize = 4;

fn is_gzip(head: &[u8]) -> bool {
    matches!(head, [0x1F, 0x8B, ..])
}

/// The second is a skippable frame, such as parallel zstd starts with.
fn is_zstd(head: &[u8]) -> bool {
    matches!(head, [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..])
}

pub(super) fn is_packed(head: &[u8]) -> bool {
    is_gzip(head) || is_zstd(head)
}

struct Tap(SharedStored);

impl Read for Tap {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.lock().read(buffer)
    }
}

pub(super) struct Unpacked {
    stored: SharedStored,
    state: State,
}

enum State {
    Unknown(Vec<u8>),
    Plain(Chain<Cursor<Vec<u8>>, Tap>),
    Compressed(&'static str, Box<dyn Read + Send>),
}

impl Unpacked {
    pub fn new(stored: SharedStored) -> Self {
        Self { stored, state: State::Unknown(Vec::new()) }
    }

    /// Passes over as many of the next `count` bytes as it can without reading, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        let State::Plain(bytes) = &mut self.state else { return Ok(0) };
        let from_head = io::copy(&mut bytes.get_mut().0.take(count), &mut io::sink())?;
        Ok(from_head + self.stored.lock().jump(count - from_head)?)
    }

    fn recognise(&self, head: Vec<u8>) -> io::Result<State> {
        let (is_gzip, is_zstd) = (is_gzip(&head), is_zstd(&head));
        self.stored.lock().is_compressed = is_gzip || is_zstd;
        let bytes = Cursor::new(head).chain(Tap(self.stored.clone()));
        Ok(if is_gzip {
            let bytes = BufReader::with_capacity(16 * 1024, bytes);
            State::Compressed("gzip", Box::new(GzipMembers(Some(GzDecoder::new(bytes)))))
        } else if is_zstd {
            State::Compressed("zstd", zstd_decoder(bytes)?)
        } else {
            State::Plain(bytes)
        })
    }
}

impl Read for Unpacked {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            match &mut self.state {
                State::Plain(bytes) => return bytes.read(buffer),
                State::Compressed(kind, decoder) => {
                    return decoder.read(buffer).map_err(|error| explain(kind, error));
                }
                State::Unknown(head) => {
                    let mut more = [0; 16];
                    let read = self.stored.lock().read(&mut more)?;
                    head.extend(&more[..read]);
                    // No magic number has a line break, and a short line must not be kept waiting.
                    if read == 0
                        || head.len() >= MAGIC_BYTES
                        || head.iter().any(|b| b"\r\n".contains(b))
                    {
                        let head = std::mem::take(head);
                        self.state = self.recognise(head)?;
                    }
                }
            }
        }
    }
}

/// Reads one member after another. Unlike `MultiGzDecoder`, it passes over the zeros with which
/// tapes and block devices pad them.
struct GzipMembers<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for GzipMembers<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let after = member.get_mut().fill_buf()?;
            match after.iter().take_while(|&&byte| byte == 0).count() {
                _ if after.is_empty() => break,
                0 => self.0 = self.0.take().map(|member| GzDecoder::new(member.into_inner())),
                zeros => member.get_mut().consume(zeros),
            }
        }
        Ok(0)
    }
}

#[cfg(feature = "zstd")]
fn zstd_decoder(bytes: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
    Ok(Box::new(zstd::Decoder::new(bytes)?))
}

#[cfg(not(feature = "zstd"))]
fn zstd_decoder(_: impl Read) -> io::Result<Box<dyn Read + Send>> {
    Err(io::Error::other("the file is zstd; build with the `zstd` feature, or unpack it first"))
}

fn explain(kind: &str, error: io::Error) -> io::Error {
    let problem = match error.kind() {
        ErrorKind::UnexpectedEof => "cut short",
        ErrorKind::InvalidInput | ErrorKind::InvalidData => "damaged",
        _ => return error,
    };
    let message = format!("the {kind} data is {problem} ({error}); get a whole copy");
    io::Error::new(error.kind(), message)
}
