//! A socket whose traffic is encrypted and authenticated.
//!
//! Each Noise message follows its length, in two bytes. Its nonce is its place in the stream, so
//! one that is altered, repeated, left out or moved cannot be decrypted.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, RwLock};
use snow::StatelessTransportState;

pub(crate) const TAG: usize = 16;
/// The most that one message carries.
pub(crate) const MOST_BYTES: usize = u16::MAX as usize - TAG;
const LENGTH: usize = size_of::<u16>();
const BUFFER_BYTES: usize = 4 * (LENGTH + MOST_BYTES + TAG);
/// AES-GCM weakens as one key encrypts hundreds of gigabytes. This is at most 256 MiB.
const MESSAGES_PER_KEY: u64 = 4096;

/// One thread can send while another receives.
pub(crate) struct Connection {
    pub socket: TcpStream,
    keys: RwLock<StatelessTransportState>,
    sending: Mutex<Direction>,
    receiving: Mutex<Direction>,
}

struct Direction {
    nonce: u64,
    /// The encrypted bytes that have yet to be sent or decrypted are `start..end`.
    buffer: Box<[u8]>,
    start: usize,
    end: usize,
}

impl Connection {
    pub fn new(socket: TcpStream, keys: StatelessTransportState) -> Self {
        // The nonce 0 is the handshake's.
        let direction = || {
            Mutex::new(Direction {
                nonce: 1,
                buffer: vec![0; BUFFER_BYTES].into(),
                start: 0,
                end: 0,
            })
        };
        Self { socket, keys: RwLock::new(keys), sending: direction(), receiving: direction() }
    }

    /// Returns how many bytes went over the network.
    pub fn send(&self, bytes: &[u8]) -> io::Result<usize> {
        let (Direction { nonce, buffer, end, .. }, mut sent) = (&mut *self.sending.lock(), 0);
        for burst in bytes.chunks(4 * MOST_BYTES) {
            *end = 0;
            for piece in burst.chunks(MOST_BYTES) {
                let (length, message) = buffer[*end..].split_at_mut(LENGTH);
                let count = self.keys.read().write_message(*nonce, piece, message);
                let count = count.map_err(|error| io::Error::other(error.to_string()))?;
                length.copy_from_slice(&(count as u16).to_be_bytes());
                *end += LENGTH + count;
                self.advance(nonce, StatelessTransportState::rekey_outgoing);
            }
            (&self.socket).write_all(&buffer[..*end])?;
            sent += *end;
        }
        Ok(sent)
    }

    /// Decrypts the next message into `out`, which has room for [`MOST_BYTES`], and returns its size.
    /// `patience` bounds the wait for a message that trickles in, as one whose length was altered does.
    pub fn receive(&self, out: &mut [u8], patience: Duration) -> io::Result<usize> {
        let Direction { nonce, buffer, start, end } = &mut *self.receiving.lock();
        let mut began = None;
        loop {
            if let Some((length, rest)) = buffer[*start..*end].split_first_chunk()
                && let Some(message) = rest.get(..u16::from_be_bytes(*length).into())
            {
                let count = self.keys.read().read_message(*nonce, message, out);
                let count = count.map_err(|_| io::Error::new(ErrorKind::InvalidData, ALTERED))?;
                *start += LENGTH + message.len();
                self.advance(nonce, StatelessTransportState::rekey_incoming);
                return Ok(count);
            }
            if start < end && began.get_or_insert_with(Instant::now).elapsed() > patience {
                return Err(ErrorKind::TimedOut.into());
            }
            if *start > 0 {
                buffer.copy_within(*start..*end, 0);
                (*start, *end) = (0, *end - *start);
            }
            match (&self.socket).read(&mut buffer[*end..]) {
                Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
                Ok(count) => *end += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }

    fn advance(&self, nonce: &mut u64, rekey: fn(&mut StatelessTransportState)) {
        *nonce += 1;
        if nonce.is_multiple_of(MESSAGES_PER_KEY) {
            rekey(&mut self.keys.write());
        }
    }
}

const ALTERED: &str = "its traffic was altered on the way";

#[cfg(test)]
mod tests {
    use super::*;
    use crate::handshake::pair;

    const PATIENCE: Duration = Duration::from_secs(30);

    #[test]
    fn bytes_of_any_size_arrive_both_ways_across_changes_of_key() {
        let ([one, other], mut out) = (pair(), vec![0; MOST_BYTES]);
        let sizes = [MOST_BYTES, MOST_BYTES + 1, 9 * MOST_BYTES + 7].into_iter();
        let sizes = sizes.chain((0..MESSAGES_PER_KEY as usize).map(|n| n % 40));
        let pieces: Vec<Vec<u8>> = sizes.map(|size| (0..size).map(|n| n as u8).collect()).collect();
        let all = pieces.concat();
        for (from, to) in [(&one, &other), (&other, &one)] {
            to.socket.set_read_timeout(Some(PATIENCE)).unwrap();
            from.socket.set_write_timeout(Some(PATIENCE)).unwrap();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    pieces.iter().chain(&pieces).for_each(|piece| _ = from.send(piece).unwrap())
                });
                let mut received = Vec::<u8>::new();
                while received.len() < 2 * all.len() {
                    let count = to.receive(&mut out, PATIENCE).unwrap();
                    received.extend(&out[..count]);
                }
                assert!(received == all.repeat(2));
            });
        }
    }
}
