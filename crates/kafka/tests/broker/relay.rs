//! A way to the broker that a test can slow down, block and cut, without disturbing other tests.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;
use std::time::Duration;

use highwater_kafka::Brokers;
use parking_lot::Mutex;

use crate::support::{bootstrap, eventually};

/// Kinds of request, by their numbers in Kafka's protocol.
pub const PRODUCE: i16 = 0;
pub const METADATA: i16 = 3;
pub const CREATE_TOPICS: i16 = 19;
pub const END_TRANSACTION: i16 = 26;

/// What becomes of the requests of one kind.
#[derive(Clone, Copy, PartialEq)]
pub enum Fate {
    Delayed(Duration),
    /// The broker never gets it, and the connection is cut.
    Lost,
    /// The broker acts on it, and the connection is cut instead of the answer.
    Unanswered,
    /// The answer lacks the topics whose names start with [`HIDDEN`].
    Incomplete,
}

pub const HIDDEN: &str = "hidden-topic";

#[derive(Default)]
struct Shared {
    rule: Mutex<Option<(i16, Fate)>>,
    hits: AtomicUsize,
    last_hit: Mutex<Vec<u8>>,
    is_closed: AtomicBool,
}

pub struct Relay {
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (address, shared) = (listener.local_addr().unwrap(), Arc::<Shared>::default());
        let relay = Self { address, shared: Arc::clone(&shared) };
        let broker: SocketAddr = bootstrap().parse().unwrap();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if shared.is_closed.load(SeqCst) {
                    return;
                }
                let shared = Arc::clone(&shared);
                thread::spawn(move || serve(&client, broker, address, &shared));
            }
        });
        relay
    }

    pub fn brokers(&self) -> Brokers {
        Brokers::new(self.address.to_string()).property("reconnect.backoff.max.ms", "200")
    }

    pub fn disturb(&self, kind: i16, fate: Fate) {
        self.shared.hits.store(0, SeqCst);
        *self.shared.rule.lock() = Some((kind, fate));
    }

    /// Waits until this many requests have met their fate.
    pub fn await_hits(&self, count: usize) {
        eventually("the requests come", || self.hits() >= count);
    }

    pub fn hits(&self) -> usize {
        self.shared.hits.load(SeqCst)
    }

    /// The latest request that has met its fate.
    pub fn last_hit(&self) -> Vec<u8> {
        self.shared.last_hit.lock().clone()
    }

    pub fn mend(&self) {
        *self.shared.rule.lock() = None;
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.shared.is_closed.store(true, SeqCst);
        // Wakes the listener.
        _ = TcpStream::connect(self.address);
    }
}

fn serve(client: &TcpStream, broker: SocketAddr, relay: SocketAddr, shared: &Shared) {
    let Ok(server) = TcpStream::connect(broker) else { return };
    let is_muted = AtomicBool::new(false);
    // The correlation ids of the requests whose answers are to be incomplete.
    let incomplete = Mutex::new(Vec::new());
    let cut = || [client, &server].map(|stream| stream.shutdown(Shutdown::Both));
    thread::scope(|scope| {
        scope.spawn(|| {
            _ = copy_frames(&server, client, |answer| {
                redirect(answer, broker, relay);
                if incomplete.lock().contains(&answer[4..8].to_vec()) {
                    swap_hidden_names(answer);
                }
                !is_muted.load(SeqCst)
            });
            _ = cut();
        });
        _ = copy_frames(client, &server, |request| {
            let kind = i16::from_be_bytes([request[4], request[5]]);
            let rule = *shared.rule.lock();
            let Some((_, fate)) = rule.filter(|rule| rule.0 == kind) else { return true };
            *shared.last_hit.lock() = request.to_vec();
            shared.hits.fetch_add(1, SeqCst);
            match fate {
                Fate::Delayed(delay) => thread::sleep(delay),
                Fate::Unanswered => is_muted.store(true, SeqCst),
                Fate::Incomplete => {
                    incomplete.lock().push(request[8..12].to_vec());
                    swap_hidden_names(request);
                }
                Fate::Lost => {}
            }
            fate != Fate::Lost
        });
        _ = cut();
    });
}

/// Ends at the first frame that does not pass. A frame includes its four bytes of length.
fn copy_frames(
    mut from: &TcpStream,
    mut to: &TcpStream,
    mut passes: impl FnMut(&mut [u8]) -> bool,
) -> io::Result<()> {
    to.set_nodelay(true)?;
    loop {
        let mut length = [0; 4];
        from.read_exact(&mut length)?;
        let mut frame = length.to_vec();
        frame.resize(4 + u32::from_be_bytes(length) as usize, 0);
        from.read_exact(&mut frame[4..])?;
        if !passes(&mut frame) {
            return Ok(());
        }
        to.write_all(&frame)?;
    }
}

/// The broker tells clients its own address, by which they would go round the relay.
fn redirect(answer: &mut [u8], broker: SocketAddr, relay: SocketAddr) {
    let [old, new] = [broker, relay].map(|address| {
        [address.ip().to_string().as_bytes(), &u32::from(address.port()).to_be_bytes()].concat()
    });
    while let Some(at) = answer.windows(old.len()).position(|bytes| bytes == old) {
        answer[at..at + old.len()].copy_from_slice(&new);
    }
}

/// Changes the case of the first letter, so that the broker and the client mean different topics.
fn swap_hidden_names(frame: &mut [u8]) {
    for at in 0..frame.len().saturating_sub(HIDDEN.len()) {
        if frame[at..at + HIDDEN.len()].eq_ignore_ascii_case(HIDDEN.as_bytes()) {
            frame[at] ^= b'a' ^ b'A';
        }
    }
}
