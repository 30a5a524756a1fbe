//! Opens a file, and undoes its compression.

use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use flate2::read::MultiGzDecoder;

const GZIP_MAGIC: &[u8] = b"\x1F\x8B";

/// Where files are kept.
#[derive(Clone, Debug)]
pub(super) enum Input {
    Disk,
    Memory(Arc<[u8]>),
}

impl Input {
    /// Fails, naming the path, unless it leads to a file that can be read without waiting.
    pub fn check(&self, path: &Path) -> io::Result<()> {
        let Self::Disk = self else { return Ok(()) };
        let refuse = |kind, why: &str| {
            Err(io::Error::new(kind, format!("cannot read {}: {why}", path.display())))
        };
        match fs::metadata(path) {
            Ok(found) if found.is_file() => Ok(()),
            Ok(found) if found.is_dir() => {
                refuse(ErrorKind::IsADirectory, "it is a directory; name the files in it")
            }
            Ok(_) => refuse(ErrorKind::InvalidInput, "it is a pipe or a device; save it to a file"),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                refuse(error.kind(), "there is no such file; check the path")
            }
            Err(error) => refuse(error.kind(), &error.to_string()),
        }
    }

    pub fn open(&self, path: &Path) -> io::Result<Bytes> {
        let mut stored: Box<dyn Stored> = match self {
            Self::Disk => Box::new(File::open(path)?),
            Self::Memory(contents) => Box::new(Cursor::new(contents.clone())),
        };
        // The contents decide: downloads are often unpacked and keep their name.
        let mut magic = Vec::new();
        stored.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic)?;
        stored.rewind()?;
        Ok(match &magic[..] {
            GZIP_MAGIC => Bytes::Gzip(Box::new(MultiGzDecoder::new(stored))),
            _ => Bytes::Plain(stored),
        })
    }
}

pub(super) trait Stored: Read + Seek + Send {}

impl<S: Read + Seek + Send> Stored for S {}

/// The contents of an open file.
pub(super) enum Bytes {
    Plain(Box<dyn Stored>),
    Gzip(Box<MultiGzDecoder<Box<dyn Stored>>>),
}

impl Bytes {
    /// Reads what is at hand. Zero is the end.
    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = match self {
                Self::Plain(stored) => stored.read(buffer),
                Self::Gzip(decoder) => decoder.read(buffer).map_err(explain_gzip),
            };
            if !read.as_ref().is_err_and(|error| error.kind() == ErrorKind::Interrupted) {
                return read;
            }
        }
    }

    /// Passes over as many of the next `count` bytes as it can without reading, and says how many.
    pub fn jump(&mut self, count: u64) -> io::Result<u64> {
        let Self::Plain(stored) = self else { return Ok(0) };
        let here = stored.stream_position()?;
        let count = count.min(stored.seek(SeekFrom::End(0))?.saturating_sub(here));
        stored.seek(SeekFrom::Start(here + count))?;
        Ok(count)
    }
}

fn explain_gzip(error: io::Error) -> io::Error {
    let problem = match error.kind() {
        ErrorKind::UnexpectedEof => "cut short",
        ErrorKind::InvalidInput | ErrorKind::InvalidData => "damaged",
        _ => return error,
    };
    io::Error::new(error.kind(), format!("the gzip data is {problem} ({error}); get a whole copy"))
}
