//! Gives each of a job's threads one of timely's allocators, with one channel to every other thread.

use std::io::{self, Write};
use std::mem::ManuallyDrop;
use std::net::Shutdown;
use std::sync::{Arc, mpsc};
use std::task::Waker;
use std::thread;
use std::time::Duration;

use highwater_core::plumbing::{Connections, Endpoint, Frame, OpenEndpoint};
use timely_bytes::arc::{Bytes, BytesMut};
use timely_communication::allocator::ProcessBuilder;
use timely_communication::allocator::zero_copy::allocator::TcpBuilder;
use timely_communication::allocator::zero_copy::initialize::{
    CommsGuard, initialize_networking_from_sockets,
};
use timely_communication::{Allocator, Bytesable, Hooks, Pull, Push};

use crate::connection::Connection;
use crate::line::{Line, Shared};
use crate::peers::Peers;

/// Less than the time for which a failed job waits for its threads.
const LONGEST_CLOSE: Duration = Duration::from_millis(800);

/// A letter of this size leaves without waiting for a flush.
const FULL_LETTER: usize = 128 * 1024;

pub(crate) fn start(
    sockets: Vec<Option<Connection>>,
    peers: &Peers,
    threads: usize,
    alarm: &Waker,
) -> io::Result<(Vec<OpenEndpoint>, Box<dyn Connections>)> {
    let wrap = |(to, socket): (usize, Option<Connection>)| {
        socket.map(|socket| Line::new(socket, to, peers.peer_timeout, alarm.clone())).transpose()
    };
    let lines = sockets.into_iter().enumerate().map(wrap).collect::<io::Result<Vec<_>>>()?;
    let shared = lines.iter().map(|line| Some(Arc::clone(&line.as_ref()?.shared))).collect();
    let hooks = Hooks::default();
    let within = ProcessBuilder::new_typed_vector(threads, hooks.refill.clone(), None);
    let (builders, guard) =
        initialize_networking_from_sockets(within, lines, peers.own, threads, hooks)?;
    let open = |builder| {
        // If a thread cannot be started, dropping its builder would make the others panic.
        let builder = ManuallyDrop::new(builder);
        Box::new(move || {
            Box::new(Office::open(ManuallyDrop::into_inner(builder), threads)) as Box<dyn Endpoint>
        }) as OpenEndpoint
    };
    let lines = Lines { shared, guard, timeout: peers.peer_timeout };
    Ok((builders.into_iter().map(open).collect(), Box::new(lines)))
}

/// Parcels for one thread, each behind its length, in the form in which they leave or arrive.
enum Letter {
    Outgoing(Vec<u8>),
    Incoming(Bytes),
}

impl Letter {
    fn bytes(&self) -> &[u8] {
        match self {
            Self::Outgoing(bytes) => bytes,
            Self::Incoming(bytes) => bytes,
        }
    }
}

impl Bytesable for Letter {
    fn from_bytes(bytes: Bytes) -> Self {
        Self::Incoming(bytes)
    }

    fn length_in_bytes(&self) -> usize {
        self.bytes().len()
    }

    fn into_bytes<W: Write>(&self, writer: &mut W) {
        writer.write_all(self.bytes()).expect("timely has made room for the length given");
    }
}

struct Office {
    /// By process, and within one by thread.
    pushers: Vec<Box<dyn Push<Letter>>>,
    /// The frames that are held for each pusher.
    drafts: Vec<Vec<u8>>,
    /// The places of the drafts that have any.
    begun: Vec<usize>,
    puller: Box<dyn Pull<Letter>>,
    /// What is left of the latest letter.
    unread: Option<Bytes>,
    allocator: Allocator,
    threads: usize,
}

impl Office {
    fn open(builder: TcpBuilder, threads: usize) -> Self {
        let mut allocator = Allocator::Tcp(builder.build());
        let (pushers, puller) = allocator.allocate(0);
        let drafts = vec![Vec::new(); pushers.len()];
        Self { pushers, drafts, begun: Vec::new(), puller, unread: None, allocator, threads }
    }

    fn next_letter(&mut self) -> Option<Bytes> {
        let letter = self.puller.recv().or_else(|| {
            self.allocator.receive();
            // These tell a scheduler which channels have news, and would pile up.
            self.allocator.events().borrow_mut().clear();
            self.puller.recv()
        });
        Some(match letter? {
            Letter::Outgoing(bytes) => BytesMut::from(bytes).freeze(),
            Letter::Incoming(bytes) => bytes,
        })
    }
}

impl Endpoint for Office {
    fn hold(&mut self, process: usize, thread: usize, bytes: &[u8]) {
        let place = process * self.threads + thread;
        let draft = &mut self.drafts[place];
        if draft.is_empty() {
            self.begun.push(place);
        }
        draft.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
        draft.extend_from_slice(bytes);
        if draft.len() >= FULL_LETTER {
            self.flush();
        }
    }

    fn flush(&mut self) {
        for place in self.begun.drain(..) {
            let mut letter = Some(Letter::Outgoing(std::mem::take(&mut self.drafts[place])));
            self.pushers[place].push(&mut letter);
            if let Some(Letter::Outgoing(mut spare)) = letter {
                spare.clear();
                self.drafts[place] = spare;
            }
        }
    }

    fn receive(&mut self) -> Option<Frame> {
        loop {
            if let Some(frame) = self.unread.as_mut().and_then(take_frame) {
                return Some(Box::new(frame));
            }
            self.unread = self.next_letter();
            self.unread.as_ref()?;
        }
    }
}

fn take_frame(letter: &mut Bytes) -> Option<Bytes> {
    let (length, rest) = letter.split_first_chunk()?;
    let length = rest.len().min(u64::from_le_bytes(*length) as usize);
    letter.extract_to(size_of::<u64>());
    Some(letter.extract_to(length))
}

struct Lines {
    shared: Vec<Option<Arc<Shared>>>,
    guard: CommsGuard,
    timeout: Duration,
}

impl Connections for Lines {
    fn heartbeat(&self) -> Duration {
        self.timeout / 5
    }

    fn failure(&self, process: usize) -> Option<String> {
        self.shared[process].as_ref()?.failure.get().cloned()
    }

    fn close(self: Box<Self>) {
        let (Self { shared, guard, .. }, (running, ended)) = (*self, mpsc::channel::<()>());
        // Dropping the guard joins timely's threads, which a worker that is stuck keeps alive.
        let guard = ManuallyDrop::new(guard);
        let join = move || drop((ManuallyDrop::into_inner(guard), running));
        let _detached = thread::Builder::new().name("highwater-close".into()).spawn(join);
        let _ = ended.recv_timeout(LONGEST_CLOSE);
        shared
            .iter()
            .flatten()
            .for_each(|line| _ = line.connection.socket.shutdown(Shutdown::Both));
    }
}
