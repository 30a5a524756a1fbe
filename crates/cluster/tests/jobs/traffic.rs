//! What a relay between two processes can see, and what becomes of its changes.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use highwater::sinks::Collector;
use highwater::{Pipeline, sources};
use highwater_cluster::Cluster;

use crate::support::{SECRET, addresses, assert_says, at_once, wait_until};

const RECORDS: usize = 5_000;
/// What the caller sends before its first message.
const HANDSHAKE: usize = 24 + 48 + 88;

/// Takes the place of a message with its length, given its number. An error cuts the connection.
type Change = Box<dyn FnMut(usize, Vec<u8>) -> io::Result<Vec<u8>> + Send>;

struct Relayed {
    outcomes: Vec<Result<(), String>>,
    rows: Vec<String>,
    /// What went to process 0, and what came from it.
    seen: [Vec<u8>; 2],
}

fn text(number: usize) -> String {
    format!("confidential record {number}")
}

/// Runs a job whose process 1 sends its records to process 0 through a relay.
fn relayed(mut change: Change) -> Relayed {
    let (hosts, relay) = (addresses(2), TcpListener::bind("127.0.0.1:0").unwrap());
    let lists = [hosts.clone(), vec![relay.local_addr().unwrap().to_string(), hosts[1].clone()]];
    let relay = thread::spawn(move || {
        let (caller, mut listener) = (relay.accept().unwrap().0, None);
        wait_until("process 0 to listen", || {
            listener = TcpStream::connect(&hosts[0]).ok();
            listener.is_some()
        });
        let (listener, [mut up, mut down]) = (listener.unwrap(), [Vec::new(), Vec::new()]);
        thread::scope(|scope| {
            scope.spawn(|| {
                while let Ok(passed) = pass(&listener, &caller, usize::MAX) {
                    down.extend(passed);
                }
                let _ = caller.shutdown(Shutdown::Both);
            });
            let mut forward = || -> io::Result<()> {
                while up.len() < HANDSHAKE {
                    let passed = pass(&caller, &listener, HANDSHAKE - up.len())?;
                    up.extend(passed);
                }
                for number in 0.. {
                    let mut message = vec![0; 2];
                    (&caller).read_exact(&mut message)?;
                    message
                        .resize(2 + usize::from(u16::from_be_bytes([message[0], message[1]])), 0);
                    (&caller).read_exact(&mut message[2..])?;
                    up.extend(&message);
                    (&listener).write_all(&change(number, message)?)?;
                }
                Ok(())
            };
            let _ = forward();
            let _ = listener.shutdown(Shutdown::Write);
        });
        [up, down]
    });
    let rows = Collector::new();
    let sink = rows.clone();
    let outcomes = at_once(2, move |process| {
        let cluster = Cluster::new(&lists[process], process, SECRET)
            .agree_on("setting", "confidential setting")
            .start_timeout(Duration::from_secs(5))
            .peer_timeout(Duration::from_secs(3));
        let pipeline = Pipeline::new().workers(1).batch_size(16).cluster(cluster);
        let numbers = pipeline.source(sources::partitions([0..0, 0..RECORDS]));
        numbers.map(text).gather().sink(sink.clone());
        pipeline.run().map(drop).map_err(|error| error.to_string())
    });
    Relayed { outcomes, rows: rows.take(), seen: relay.join().unwrap() }
}

/// Passes on what has come, up to `most` bytes.
fn pass(mut from: &TcpStream, mut to: &TcpStream, most: usize) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; most.min(4096)];
    match from.read(&mut bytes)? {
        0 => return Err(io::ErrorKind::UnexpectedEof.into()),
        count => bytes.truncate(count),
    }
    to.write_all(&bytes).map(|()| bytes)
}

fn at(place: usize, change: fn(Vec<u8>) -> io::Result<Vec<u8>>) -> Change {
    Box::new(move |number, message| if number == place { change(message) } else { Ok(message) })
}

fn flip(mut message: Vec<u8>, index: usize) -> io::Result<Vec<u8>> {
    message[index] ^= 0x80;
    Ok(message)
}

#[test]
fn a_relay_sees_no_record_setting_or_secret() {
    let Relayed { outcomes, rows, seen } = relayed(Box::new(|_, message| Ok(message)));
    assert_eq!(outcomes, [Ok(()), Ok(())]);
    assert!(rows == (0..RECORDS).map(text).collect::<Vec<_>>());
    assert!(seen[0].len() > rows.concat().len());
    for words in ["confidential", SECRET] {
        assert!(!String::from_utf8_lossy(&seen.concat()).contains(words), "{words} can be read");
    }
}

#[test]
fn traffic_that_is_altered_repeated_reordered_or_cut_fails_the_job() {
    // The first message is of the start, and the later one of the running job.
    for place in [0, 9] {
        let mut held = Vec::new();
        let swap: Change = Box::new(move |number, message| {
            held.splice(..0, message);
            Ok(if number == place { Vec::new() } else { std::mem::take(&mut held) })
        });
        let changes: [(Change, &str); 7] = [
            (at(place, |message| flip(message, 5)), "altered on the way"),
            (at(place, |message| Ok(message.repeat(2))), "altered on the way"),
            (swap, "altered on the way"),
            (at(place, |_| Ok(Vec::new())), "altered on the way"),
            (at(place, |message| flip(message, 0)), ""),
            (at(place, |message| Ok(message[..9].to_vec())), ""),
            (at(place, |_| Err(io::Error::other("cut"))), ""),
        ];
        let changes = Mutex::new(Vec::from(changes));
        at_once(7, move |_| {
            let (change, words) = changes.lock().unwrap().pop().unwrap();
            let Relayed { outcomes, rows, .. } = relayed(change);
            assert_says(outcomes[0].as_ref().unwrap_err(), &["process 1 (127.0.0.1:", words]);
            assert!(outcomes[1].is_err());
            assert!(rows == (0..rows.len()).map(text).collect::<Vec<_>>());
        });
    }
}

#[test]
fn a_recorded_connection_cannot_be_played_again() {
    let recording = Arc::new(relayed(Box::new(|_, message| Ok(message))).seen[0].clone());
    let hosts = addresses(2);
    let outcomes = at_once(2, move |member| {
        if member == 1 {
            wait_until("process 0 to listen", || TcpStream::connect(&hosts[0]).is_ok());
            let mut socket = TcpStream::connect(&hosts[0]).unwrap();
            let _ = socket.write_all(&recording).and_then(|()| socket.read_to_end(&mut Vec::new()));
            return None;
        }
        let cluster = Cluster::new(&hosts, 0, SECRET).start_timeout(Duration::from_secs(2));
        let pipeline = Pipeline::new().cluster(cluster);
        pipeline.source(sources::iter(0..1)).discard();
        pipeline.run().err().map(|error| error.to_string())
    });
    assert_says(outcomes[0].as_ref().unwrap(), &["in vain for process 1", "different secret"]);
}
