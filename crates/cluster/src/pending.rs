//! The connections between the handshakes and the start of the job.

use std::io::{self, ErrorKind};
use std::task::Waker;
use std::time::{Duration, Instant};

use highwater_core::plumbing::{Connections, OpenEndpoint, PendingConnections};
use highwater_time::BoxError;

use crate::connection::{Connection, MOST_BYTES};
use crate::endpoint;
use crate::peers::Peers;

pub(crate) struct Sockets {
    /// None at this process's own place.
    sockets: Vec<Option<Connection>>,
    peers: Peers,
}

impl Sockets {
    /// Also settles on the shortest peer timeout.
    pub fn new(sockets: Vec<Option<Connection>>, peers: Peers) -> Result<Self, BoxError> {
        sockets.iter().flatten().try_for_each(|it| it.socket.set_nonblocking(false))?;
        let millis = u64::try_from(peers.peer_timeout.as_millis()).unwrap_or(u64::MAX);
        let mut this = Self { sockets, peers };
        let all = this.swap(&millis.to_le_bytes())?;
        let all = all.iter().filter_map(|bytes| Some(u64::from_le_bytes(*bytes.first_chunk()?)));
        this.peers.peer_timeout = Duration::from_millis(all.fold(millis, u64::min));
        Ok(this)
    }
}

impl PendingConnections for Sockets {
    fn swap(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>, BoxError> {
        let (peers, began) = (&self.peers, Instant::now());
        let left = || {
            let left = peers.start_timeout.saturating_sub(began.elapsed());
            left.max(Duration::from_millis(1))
        };
        let blame = |process, error: io::Error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!(
                "{} has connected, but is not ready after {:?}; check it, or allow a longer \
                 `Cluster::start_timeout`",
                peers.name(process),
                peers.start_timeout
            ),
            ErrorKind::InvalidData => format!("{} cannot start: {error}", peers.name(process)),
            _ => format!("{} went away during the start; see its own error", peers.name(process)),
        };
        let framed = [&(mine.len() as u64).to_le_bytes(), mine].concat();
        let send = |to: &Connection| {
            to.socket.set_write_timeout(Some(left())).and_then(|()| to.send(&framed))
        };
        let receive = |(process, socket): (usize, &Option<Connection>)| match socket {
            Some(socket) => read_frame(socket, left).map_err(|error| blame(process, error)),
            None => Ok(mine.to_vec()),
        };
        // All send at once, so each must read meanwhile. A failure to send shows as one to receive.
        std::thread::scope(|scope| {
            let send_all = || self.sockets.iter().flatten().for_each(|socket| _ = send(socket));
            std::thread::Builder::new().spawn_scoped(scope, send_all)?;
            Ok(self.sockets.iter().enumerate().map(receive).collect::<Result<_, _>>()?)
        })
    }

    fn start(
        self: Box<Self>,
        threads: usize,
        alarm: Waker,
    ) -> Result<(Vec<OpenEndpoint>, Box<dyn Connections>), BoxError> {
        Ok(endpoint::start(self.sockets, &self.peers, threads, &alarm)?)
    }
}

/// A frame ends where a message does, so nothing that follows it is taken.
fn read_frame(connection: &Connection, left: impl Fn() -> Duration) -> io::Result<Vec<u8>> {
    let (mut frame, mut piece) = (Vec::new(), vec![0; MOST_BYTES]);
    loop {
        connection.socket.set_read_timeout(Some(left()))?;
        let count = connection.receive(&mut piece, left())?;
        frame.extend_from_slice(&piece[..count]);
        if let Some((length, contents)) = frame.split_first_chunk()
            && u64::from_le_bytes(*length) <= contents.len() as u64
        {
            return Ok(contents.to_vec());
        }
    }
}
