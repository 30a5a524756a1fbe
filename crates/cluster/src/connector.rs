//! Connects every pair of processes: the later one calls the earlier.
//!
//! Handshakes do not block, so a stranger that connects and says nothing holds nobody up.

use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::thread;
use std::time::{Duration, Instant};

use crate::connection::Connection;
use crate::handshake::{Handshake, Standing};
use crate::hello::Hello;
use crate::peers::Peers;

const POLL: Duration = Duration::from_millis(2);
const BETWEEN_CALLS: Duration = Duration::from_millis(20);
const LONGEST_CALL: Duration = Duration::from_secs(1);
/// How long a process that cannot take part goes on connecting, so that all the others learn why.
const LONGEST_OBJECTION: Duration = Duration::from_secs(2);
/// Beyond this the oldest is dropped. A process whose call is dropped calls again.
const MOST_HANDSHAKES: usize = 64;

/// Returns a connection to each other process.
pub(crate) fn gather(peers: &Peers) -> Result<Vec<Option<Connection>>, String> {
    let (own, count) = (peers.own, peers.addresses.len());
    let listen = || TcpListener::bind(&peers.addresses[own]).and_then(nonblocking_listener);
    let listener = (own + 1 < count).then(listen).transpose().map_err(|error| {
        format!(
            "{} cannot listen: {error}; check its address, and that the port is free",
            peers.name(own)
        )
    })?;
    let mut connector = Connector {
        peers,
        connected: (0..count).map(|_| None).collect(),
        troubles: vec![None; count],
        handshakes: Vec::new(),
        objection: None,
    };
    let (started, mut called) = (Instant::now(), None::<Instant>);
    while connector.missing().next().is_some() {
        let has_objected = |(_, at): &(String, Instant)| at.elapsed() > LONGEST_OBJECTION;
        if started.elapsed() > peers.start_timeout
            || connector.objection.as_ref().is_some_and(has_objected)
        {
            return Err(connector.give_up());
        }
        if called.is_none_or(|at| at.elapsed() >= BETWEEN_CALLS) {
            connector.call();
            called = Some(Instant::now());
        }
        connector.forget_departed();
        listener.iter().for_each(|listener| connector.accept(listener));
        connector.go_on()?;
        thread::sleep(POLL);
    }
    connector.objection.map_or(Ok(connector.connected), |(objection, _)| Err(objection))
}

fn nonblocking_listener(listener: TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true).map(|()| listener)
}

struct Connector<'a> {
    peers: &'a Peers,
    connected: Vec<Option<Connection>>,
    /// The latest reason why each process is not connected.
    troubles: Vec<Option<String>>,
    handshakes: Vec<Handshake>,
    /// The first reason why a process that has the secret cannot take part, and when it was found.
    objection: Option<(String, Instant)>,
}

impl Connector<'_> {
    fn missing(&self) -> impl Iterator<Item = usize> {
        (0..self.connected.len()).filter(|&it| it != self.peers.own && self.connected[it].is_none())
    }

    fn give_up(&self) -> String {
        if let Some((objection, _)) = &self.objection {
            return objection.clone();
        }
        let describe = |process: usize| match &self.troubles[process] {
            Some(trouble) => format!("{}, where {trouble}", self.peers.name(process)),
            None => self.peers.name(process),
        };
        format!(
            "waited {:?} in vain for {}; start all processes with the same addresses and secret",
            self.peers.start_timeout,
            self.missing().map(describe).collect::<Vec<_>>().join(", and for ")
        )
    }

    /// One that has gone may start again, and must then be called again.
    fn forget_departed(&mut self) {
        let has_gone = |connection: &mut Connection| match connection.socket.peek(&mut [0]) {
            Ok(count) => count == 0,
            Err(error) => !matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted),
        };
        for (place, trouble) in self.connected.iter_mut().zip(&mut self.troubles) {
            if self.objection.is_none() && place.take_if(has_gone).is_some() {
                *trouble = Some("it connected and then went away".into());
            }
        }
    }

    fn call(&mut self) {
        let is_uncalled = |&process: &usize| {
            process < self.peers.own && self.handshakes.iter().all(|it| it.called != Some(process))
        };
        for process in self.missing().filter(is_uncalled).collect::<Vec<_>>() {
            let handshake = dial(&self.peers.addresses[process])
                .and_then(|socket| Handshake::new(socket, Some(process), self.peers));
            match handshake {
                Ok(handshake) => self.handshakes.push(handshake),
                Err(error) => self.troubles[process] = Some(format!("the call failed: {error}")),
            }
        }
    }

    fn accept(&mut self, listener: &TcpListener) {
        for (socket, _) in (0..MOST_HANDSHAKES / 4).map_while(|_| listener.accept().ok()) {
            self.handshakes.extend(Handshake::new(socket, None, self.peers).ok());
        }
        while self.handshakes.len() > MOST_HANDSHAKES + self.peers.own
            && let Some(oldest) = self.handshakes.iter().position(|it| it.called.is_none())
        {
            self.handshakes.remove(oldest);
        }
    }

    fn go_on(&mut self) -> Result<(), String> {
        for handshake in std::mem::take(&mut self.handshakes) {
            let called = handshake.called;
            match (handshake.go_on(self.peers), called) {
                (Ok(Standing::Pending(handshake)), _) => self.handshakes.push(*handshake),
                (Ok(Standing::Proven(connection, hello)), _) => {
                    self.admit(*connection, hello, called)?
                }
                (Ok(Standing::Refused { process, why }), Some(_)) => {
                    return Err(format!(
                        "{} {why}; give all the same one",
                        self.peers.name(process)
                    ));
                }
                // Anyone can claim to be a process, so this only explains a timeout.
                (Ok(Standing::Refused { process, why }), None) => {
                    let trouble = format!("a caller with that number {why}");
                    self.troubles.get_mut(process).map(|it| it.insert(trouble));
                }
                (Err(error), Some(process)) => {
                    self.troubles[process] = Some(format!("the handshake failed: {error}"));
                }
                (Err(error), None) => tracing::debug!(%error, "dropping a stranger's connection"),
            }
        }
        Ok(())
    }

    fn admit(
        &mut self,
        connection: Connection,
        hello: Hello,
        called: Option<usize>,
    ) -> Result<(), String> {
        let (process, peers) = (hello.process(), self.peers);
        let objection = hello.objection(peers).map(|objection| (objection, Instant::now()));
        self.objection = self.objection.take().or(objection);
        let is_in_place = called.map_or(process > peers.own, |called| called == process);
        match self.connected.get_mut(process).filter(|_| is_in_place) {
            // One that has started again takes the place of its former self.
            Some(place) => *place = Some(connection),
            None if self.objection.is_some() => {}
            None => {
                let at =
                    connection.socket.peer_addr().map_or("?".into(), |address| address.to_string());
                return Err(format!(
                    "the process at {at} says that it is process {process}, which does not fit the \
                     addresses; give all the same list, and each its own number"
                ));
            }
        }
        Ok(())
    }
}

fn dial(address: &str) -> io::Result<TcpStream> {
    let mut outcome = Err(io::Error::other("its name has no address"));
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, LONGEST_CALL));
    }
    // A call to a port of this machine on which nobody listens can be given that very port.
    match outcome {
        Ok(socket) if socket.local_addr()? == socket.peer_addr()? => {
            Err(ErrorKind::ConnectionRefused.into())
        }
        other => other,
    }
}
