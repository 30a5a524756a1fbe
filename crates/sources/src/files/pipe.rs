//! Reads standard input or a FIFO on a thread of its own, as a read there can wait for ever.

use std::fs::File;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::task::Waker;

use super::listing::STANDARD_INPUT;

const CHUNK_BYTES: usize = 64 * 1024;
const QUEUED_CHUNKS: usize = 4;

/// The thread is never joined. It ends with its input, or at its first read after this is dropped.
pub(super) struct Pipe {
    /// An empty chunk is the end.
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
    /// How many more chunks a drain takes.
    allowance: Option<usize>,
    has_ended: bool,
}

impl Pipe {
    pub fn open(path: &Path, waker: Waker) -> io::Result<Self> {
        let (sender, chunks) = sync_channel(QUEUED_CHUNKS);
        let path = path.to_owned();
        std::thread::Builder::new().name("highwater-pipe".into()).spawn(move || {
            let _ = sender.send(forward(path, &sender, &waker).map(|()| Vec::new()));
            waker.wake();
        })?;
        Ok(Self { chunks, chunk: Cursor::default(), allowance: None, has_ended: false })
    }

    /// Takes no more than the thread may already have read.
    pub fn drain(&mut self) {
        self.allowance = Some(QUEUED_CHUNKS + 1);
    }

    pub fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.chunk.read(buffer)?;
            if read > 0 || self.has_ended {
                return Ok(read);
            }
            if self.allowance == Some(0) {
                return Err(ErrorKind::WouldBlock.into());
            }
            let chunk = match self.chunks.try_recv() {
                Ok(chunk) => chunk?,
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Err(ErrorKind::BrokenPipe.into()),
            };
            self.allowance = self.allowance.map(|chunks| chunks - 1);
            self.has_ended = chunk.is_empty();
            self.chunk = Cursor::new(chunk);
        }
    }
}

fn forward(path: PathBuf, to: &SyncSender<io::Result<Vec<u8>>>, waker: &Waker) -> io::Result<()> {
    // Opening a FIFO waits for a writer.
    let mut input: Box<dyn Read> = match path.as_os_str() == STANDARD_INPUT {
        true => Box::new(io::stdin()),
        false => Box::new(File::open(path)?),
    };
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match input.read(&mut buffer) {
            Ok(0) => return Ok(()),
            Ok(read) if to.send(Ok(buffer[..read].to_vec())).is_err() => return Ok(()),
            Ok(_) => waker.wake_by_ref(),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
