//! A connection as timely's threads see it.
//!
//! They panic on any error, and on an end that timely has not announced. So a write never fails here,
//! and a read hands over whole frames only: after a failure it can then end with timely's own last frame.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::sync::{Arc, OnceLock};
use std::task::Waker;
use std::time::Duration;

use timely_communication::allocator::zero_copy::stream::Stream;
use timely_communication::networking::MessageHeader;

use crate::connection::{Connection, MOST_BYTES};

/// The frame with no contents, which ends a stream.
const LAST_FRAME: [u8; 48] = [0; 48];

pub(crate) struct Shared {
    pub connection: Connection,
    pub failure: OnceLock<String>,
    timeout: Duration,
    alarm: Waker,
    sent: metrics::Counter,
}

pub(crate) struct Line {
    pub shared: Arc<Shared>,
    /// The frames up to `whole` are complete, and those up to `given` have been handed over.
    buffer: Vec<u8>,
    given: usize,
    whole: usize,
    filled: usize,
    has_ended: bool,
}

impl Line {
    pub fn new(
        connection: Connection,
        to: usize,
        timeout: Duration,
        alarm: Waker,
    ) -> io::Result<Self> {
        connection.socket.set_read_timeout(Some(timeout))?;
        connection.socket.set_write_timeout(None)?;
        let sent = metrics::counter!("highwater_cluster_sent_bytes_total", "to" => to.to_string());
        Ok(Self::on(Arc::new(Shared {
            connection,
            failure: OnceLock::new(),
            timeout,
            alarm,
            sent,
        })))
    }

    fn on(shared: Arc<Shared>) -> Self {
        Self { shared, buffer: Vec::new(), given: 0, whole: 0, filled: 0, has_ended: false }
    }

    /// Reads once more, and notes the frames that are then complete.
    fn fill(&mut self) -> io::Result<()> {
        if self.given > 0 {
            self.buffer.copy_within(self.given..self.filled, 0);
            (self.filled, self.given, self.whole) = (self.filled - self.given, 0, 0);
        }
        self.buffer.resize(self.buffer.len().max(self.filled + MOST_BYTES), 0);
        let Shared { connection, timeout, .. } = &*self.shared;
        self.filled += connection.receive(&mut self.buffer[self.filled..], *timeout)?;
        while !self.has_ended
            && let Some(header) = MessageHeader::try_read(&self.buffer[self.whole..self.filled])
        {
            self.whole += header.required_bytes();
            self.has_ended = header.length == 0;
        }
        Ok(())
    }

    fn fail(&mut self, error: &io::Error) {
        let Shared { connection, failure, timeout, alarm, .. } = &*self.shared;
        failure.get_or_init(|| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => {
                format!("it has been silent for {timeout:?}")
            }
            ErrorKind::UnexpectedEof => "its connection has closed".into(),
            ErrorKind::InvalidData => error.to_string(),
            _ => format!("its connection has failed ({error})"),
        });
        // This frees a write that waits for a frozen process.
        let _ = connection.socket.shutdown(Shutdown::Both);
        alarm.wake_by_ref();
        self.buffer = LAST_FRAME.into();
        (self.given, self.whole, self.has_ended) = (0, LAST_FRAME.len(), true);
    }
}

impl Read for Line {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while self.given == self.whole && !self.has_ended {
            if let Err(error) = self.fill() {
                self.fail(&error);
            }
        }
        let count = (&self.buffer[self.given..self.whole]).read(out)?;
        self.given += count;
        Ok(count)
    }
}

impl Write for Line {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // The reader will see why, once it has read all that came before.
        if let Ok(sent) = self.shared.connection.send(bytes) {
            self.shared.sent.increment(sent as u64);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for Line {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::on(Arc::clone(&self.shared)))
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, how: Shutdown) -> io::Result<()> {
        let _ = self.shared.connection.socket.shutdown(how);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_that_is_cut_short_gives_way_to_the_last_frame() {
        let ([peer, own], patience) = (crate::handshake::pair(), Duration::from_secs(30));
        let mut line = Line::new(own, 1, patience, Waker::noop().clone()).unwrap();
        let (channel, source, target_lower, target_upper, seqno) = (0, 0, 0, 1, 0);
        let header =
            MessageHeader { channel, source, target_lower, target_upper, length: 3, seqno };
        let mut frame = Vec::new();
        header.write_to(&mut frame).unwrap();
        frame.extend(b"abc");
        peer.send(&[&frame[..], &frame[..50]].concat()).unwrap();
        drop(peer);

        let mut read = Vec::new();
        line.read_to_end(&mut read).unwrap();
        assert_eq!(read, [&frame[..], &LAST_FRAME].concat());
        assert_eq!(line.shared.failure.get().unwrap(), "its connection has closed");
    }
}
