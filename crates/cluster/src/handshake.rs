//! Takes a new connection through a Noise handshake, without blocking.
//!
//! Each end first names the protocol, and the caller its own number. Noise's three messages follow,
//! and the listener's answer under the new keys. All have a fixed size.
//!
//! The pattern mixes the secret in last, at the caller. So neither a recording nor a call gives
//! anything to test guesses of the secret against, and no part of a handshake can be replayed.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use snow::{Builder, HandshakeState};

use crate::connection::{Connection, TAG};
use crate::hello::{HELLO, Hello};
use crate::peers::Peers;

const NOISE: &str = "Noise_XNpsk3_25519_AESGCM_SHA256";
/// Every release begins with these bytes, but for the last.
const MAGIC: [u8; 16] = *b"highwater mesh 2";
const OPENING: usize = MAGIC.len() + size_of::<u64>();
/// A public key with its tag, which is all of the first two messages.
const KEY: usize = 32 + TAG;
const SEALED_HELLO: usize = HELLO + TAG;
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(5);

pub(crate) enum Standing {
    Pending(Box<Handshake>),
    Proven(Box<Connection>, Hello),
    /// The number is a mere claim, unless that process was called.
    Refused {
        process: usize,
        why: &'static str,
    },
}

/// What is awaited.
enum Stage {
    Magic,
    Opening,
    Key(HandshakeState),
    Proof(HandshakeState),
    Answer(HandshakeState),
}

pub(crate) struct Handshake {
    socket: TcpStream,
    /// The process that this one has called, if it is the caller.
    pub called: Option<usize>,
    /// The other's number, as far as it is known.
    process: usize,
    stage: Stage,
    /// What has come of the awaited message. Nothing beyond it is read.
    heard: Vec<u8>,
    began: Instant,
}

// All that it writes fits in a new socket's buffer.
impl Handshake {
    pub fn new(mut socket: TcpStream, called: Option<usize>, peers: &Peers) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        let (stage, length) = match called {
            Some(_) => (Stage::Magic, OPENING),
            None => (Stage::Opening, MAGIC.len()),
        };
        socket.write_all(&opening(peers)[..length])?;
        let (process, heard, began) = (called.unwrap_or(0), Vec::new(), Instant::now());
        Ok(Self { socket, called, process, stage, heard, began })
    }

    pub fn go_on(mut self, peers: &Peers) -> io::Result<Standing> {
        let Some(message) = self.read()? else { return Ok(Standing::Pending(Box::new(self))) };
        let (own, mut other) = (Hello::new(peers), Hello([0; HELLO]));
        let refused = |process| Standing::Refused { process, why: OTHER_SECRET };
        self.stage = match self.stage {
            Stage::Magic | Stage::Opening => {
                let (magic, number) = message.split_at(MAGIC.len());
                if let Some(number) = number.first_chunk() {
                    self.process = u64::from_le_bytes(*number).try_into().unwrap_or(usize::MAX);
                }
                if !magic.starts_with(&MAGIC[..MAGIC.len() - 1]) {
                    return Err(io::Error::other("something other than highwater answered"));
                } else if magic != MAGIC {
                    return Ok(Standing::Refused { process: self.process, why: OTHER_RELEASE });
                } else if self.called.is_some() {
                    let mut noise = start(peers, &opening(peers), true).map_err(failed)?;
                    send(&self.socket, &mut noise, &[])?;
                    Stage::Key(noise)
                } else {
                    Stage::Key(start(peers, &message, false).map_err(failed)?)
                }
            }
            Stage::Key(mut noise) => {
                noise.read_message(&message, &mut []).map_err(failed)?;
                if self.called.is_some() {
                    send(&self.socket, &mut noise, &own.0)?;
                    Stage::Answer(noise)
                } else {
                    send(&self.socket, &mut noise, &[])?;
                    Stage::Proof(noise)
                }
            }
            Stage::Proof(mut noise) => {
                // Left as it is, the answer is a refusal.
                let mut answer = [0; SEALED_HELLO];
                if noise.read_message(&message, &mut other.0).is_err() {
                    return self.socket.write_all(&answer).map(|()| refused(self.process));
                }
                let keys = noise.into_stateless_transport_mode().map_err(failed)?;
                keys.write_message(0, &own.0, &mut answer).map_err(failed)?;
                self.socket.write_all(&answer)?;
                return Ok(Standing::Proven(Connection::new(self.socket, keys).into(), other));
            }
            Stage::Answer(noise) => {
                let keys = noise.into_stateless_transport_mode().map_err(failed)?;
                return Ok(match keys.read_message(0, &message, &mut other.0) {
                    Ok(_) => Standing::Proven(Connection::new(self.socket, keys).into(), other),
                    Err(_) => refused(self.process),
                });
            }
        };
        self.go_on(peers)
    }

    /// Returns the awaited message once it is whole.
    fn read(&mut self) -> io::Result<Option<Vec<u8>>> {
        let length = match self.stage {
            Stage::Magic => MAGIC.len(),
            Stage::Opening => OPENING,
            Stage::Key(_) => KEY,
            Stage::Proof(_) => KEY + SEALED_HELLO,
            Stage::Answer(_) => SEALED_HELLO,
        };
        let missing = (length - self.heard.len()) as u64;
        match (&self.socket).take(missing).read_to_end(&mut self.heard) {
            _ if self.heard.len() == length => Ok(Some(std::mem::take(&mut self.heard))),
            Ok(_) => Err(io::Error::other("the other end hung up")),
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            Err(_) if self.began.elapsed() > LONGEST_HANDSHAKE => Err(ErrorKind::TimedOut.into()),
            Err(_) => Ok(None),
        }
    }
}

const OTHER_SECRET: &str = "has a different secret";
const OTHER_RELEASE: &str = "runs a different release of highwater";

fn opening(peers: &Peers) -> Vec<u8> {
    [&MAGIC[..], &(peers.own as u64).to_le_bytes()].concat()
}

/// The caller's `opening` is authenticated along with the rest.
fn start(peers: &Peers, opening: &[u8], is_caller: bool) -> Result<HandshakeState, snow::Error> {
    let key: [u8; 32] =
        Sha256::new_with_prefix(MAGIC).chain_update(&peers.secret).finalize().into();
    let builder = Builder::new(NOISE.parse()?).prologue(opening)?.psk(3, &key)?;
    if !is_caller {
        return builder.build_responder();
    }
    // The pattern wants a key of the caller. Only the secret identifies it, so any will do.
    let any = builder.generate_keypair()?;
    builder.local_private_key(&any.private)?.build_initiator()
}

fn send(mut socket: &TcpStream, noise: &mut HandshakeState, payload: &[u8]) -> io::Result<()> {
    let mut message = [0; KEY + SEALED_HELLO];
    let length = noise.write_message(payload, &mut message).map_err(failed)?;
    socket.write_all(&message[..length])
}

fn failed(error: snow::Error) -> io::Error {
    io::Error::other(error.to_string())
}

/// The two ends of a connection over loopback, which block.
#[cfg(test)]
pub(crate) fn pair() -> [Connection; 2] {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let caller = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let peers = &crate::Cluster::new(["a:1", "b:1"], 0, "secret").0;
    let mut ends = [(caller, Some(0)), (listener.accept().unwrap().0, None)].map(|(socket, to)| {
        Standing::Pending(Box::new(Handshake::new(socket, to, peers).unwrap()))
    });
    while ends.iter().any(|end| matches!(end, Standing::Pending(_))) {
        ends = ends.map(|end| match end {
            Standing::Pending(handshake) => handshake.go_on(peers).unwrap(),
            done => done,
        });
    }
    ends.map(|end| {
        let Standing::Proven(connection, _) = end else { panic!("it was refused") };
        connection.socket.set_nonblocking(false).unwrap();
        *connection
    })
}
