//! Undoes a file's compression. The contents decide: downloads are often unpacked and keep their
//! name.

use std::io::{self, BufReader, Chain, Cursor, ErrorKind, Read};

use flate2::bufread::MultiGzDecoder;

use super::stored::SharedStored;

const GZIP: &[u8] = b"\x1F\x8B";
const ZSTD: &[u8] = b"\x28\xB5\x2F\xFD";
/// The frame that parallel zstd starts with.
const ZSTD_SKIPPABLE: &[u8] = b"\x50\x2A\x4D\x18";
const XZ: &[u8] = b"\xFD7zXZ";
const ZIP: &[u8] = b"PK\x03\x04";
const BZIP2: &[u8] = b"BZh91AY&SY";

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

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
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
                    let is_open =
                        |magic: &&[u8]| magic.len() > head.len() && magic.starts_with(head);
                    if read == 0
                        || ![GZIP, ZSTD, ZSTD_SKIPPABLE, XZ, ZIP, BZIP2].iter().any(is_open)
                    {
                        let head = std::mem::take(head);
                        self.state = self.recognise(head)?;
                    }
                }
            }
        }
    }

    /// Passes over as many of the next `count` bytes as it can without reading, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        let State::Plain(bytes) = &mut self.state else { return Ok(0) };
        let from_head = io::copy(&mut bytes.get_mut().0.take(count), &mut io::sink())?;
        Ok(from_head + self.stored.lock().jump(count - from_head)?)
    }

    fn recognise(&self, head: Vec<u8>) -> io::Result<State> {
        let is = |magic| head.starts_with(magic);
        if is(XZ) || is(ZIP) || (is(&BZIP2[..3]) && head.get(4..10) == BZIP2.get(4..)) {
            return Err(io::Error::other("the file is xz, bzip2, zip or xlsx; unpack it first"));
        }
        let (is_gzip, is_zstd) = (is(GZIP), is(ZSTD) || is(ZSTD_SKIPPABLE));
        self.stored.lock().is_compressed = is_gzip || is_zstd;
        let bytes = Cursor::new(head).chain(Tap(self.stored.clone()));
        Ok(if is_gzip {
            let bytes = BufReader::with_capacity(16 * 1024, bytes);
            State::Compressed("gzip", Box::new(MultiGzDecoder::new(bytes)))
        } else if is_zstd {
            State::Compressed("zstd", zstd_decoder(bytes)?)
        } else {
            State::Plain(bytes)
        })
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
