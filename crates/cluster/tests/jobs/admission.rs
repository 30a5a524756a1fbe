//! Who may take part in a job, and how the start fails.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Barrier;
use std::thread;
use std::time::Duration;

use highwater::{Pipeline, Session, Sliding, Stream, Tumbling, WatermarkStrategy, sources};
use highwater_cluster::Cluster;

use crate::support::{
    PATIENCE, SECRET, addresses, assert_says, at_once, timed, together, wait_until,
};

const SECOND: Duration = Duration::from_secs(1);

/// Returns how many records were read, or the error.
fn run(cluster: Cluster, build: impl Fn(Stream<i64>)) -> Result<u64, String> {
    let pipeline = Pipeline::new().workers(1).cluster(cluster);
    build(timed(&pipeline, sources::partitions([0..50, 0..50]), WatermarkStrategy::monotonous()));
    pipeline.run().map(|report| report.read()).map_err(|error| error.to_string())
}

fn run_plain(cluster: Cluster) -> Result<u64, String> {
    run(cluster, |stream| stream.gather().discard())
}

#[test]
fn a_wrong_secret_is_named_at_both_ends_and_never_shown() {
    let hosts = addresses(2);
    let errors = at_once(2, move |process| {
        let cluster = Cluster::new(&hosts, process, ["hunter2", "hunter3"][process]);
        format!("{cluster:?} {}", run_plain(cluster.clone().start_timeout(3 * SECOND)).unwrap_err())
    });
    assert_says(&errors[0], &["process 1 (127.0.0.1:", "different secret"]);
    assert_says(&errors[1], &["process 0 (127.0.0.1:", "different secret"]);
    assert!(!errors.concat().contains("hunter"));
}

#[test]
fn a_missing_process_is_named_at_the_deadline() {
    let hosts = addresses(3);
    let missing = format!("process 1 ({})", hosts[1]);
    let start = move |n| run_plain(Cluster::new(&hosts, 2 * n, SECRET).start_timeout(2 * SECOND));
    for outcome in at_once(2, start) {
        assert_says(&outcome.unwrap_err(), &["waited 2s in vain", &missing]);
    }
}

#[test]
fn a_process_may_start_again_while_the_others_wait() {
    let (hosts, restarted) = (addresses(3), Barrier::new(2));
    let outcomes = at_once(3, move |process| {
        let cluster = Cluster::new(&hosts, process, SECRET);
        if process == 0 {
            let error = run_plain(cluster.clone().start_timeout(SECOND)).unwrap_err();
            assert_says(&error, &["in vain", "process 2"]);
        }
        if process != 1 {
            restarted.wait();
        }
        run_plain(cluster)
    });
    assert_eq!(outcomes, [Ok(100), Ok(50), Ok(0)]);
}

#[test]
fn a_different_pipeline_is_refused_by_name() {
    let builds: [fn(Stream<i64>); 5] = [
        |s| s.key_by(|it| it % 2).window(Tumbling::of(SECOND)).aggregate(|a| a.count()).discard(),
        |s| {
            s.key_by(|it| it % 2)
                .window(Tumbling::of(SECOND / 2))
                .aggregate(|a| a.count())
                .discard()
        },
        |s| {
            s.key_by(|it| it % 2)
                .window(Session::with_gap(SECOND))
                .aggregate(|a| a.count())
                .discard()
        },
        |s| {
            let windows = s.key_by(|it| it % 2).window(Sliding::of(2 * SECOND, SECOND));
            windows.aggregate(|a| a.count()).discard();
        },
        |s| s.gather().discard(),
    ];
    for other in 1..builds.len() {
        let outcomes = together(2, move |process, cluster| run(cluster, builds[process * other]));
        for (process, outcome) in outcomes.into_iter().enumerate() {
            let peer = format!("process {} (127.0.0.1:", 1 - process);
            assert_says(&outcome.unwrap_err(), &[&peer, "runs a different pipeline"]);
        }
    }
}

#[test]
fn a_setting_that_all_must_agree_on_is_shown_where_it_differs() {
    let outcomes = together(3, |process, cluster| {
        run_plain(cluster.agree_on("zone", "UTC").agree_on("lag", [5, 5, 60][process]))
    });
    let error = outcomes[0].as_ref().unwrap_err();
    assert_says(error, &["process 2", "it has lag 60 where this one has lag 5"]);
}

#[test]
fn lists_of_different_lengths_are_refused() {
    let hosts = addresses(4);
    let start = move |process| {
        // It comes after the others have found the fault.
        thread::sleep(if process == 1 { SECOND / 10 } else { Duration::ZERO });
        run_plain(Cluster::new(&hosts[..3 + process / 2], process, SECRET))
    };
    for outcome in at_once(3, start) {
        assert_says(&outcome.unwrap_err(), &["addresses", "give all the same list"]);
    }
}

#[test]
fn settings_that_cannot_work_are_refused_at_once() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let (taken, free) = (taken.local_addr().unwrap().to_string(), addresses(1).remove(0));
    for (cluster, words) in [
        (Cluster::new([&free], 1, SECRET), "count from 0"),
        (Cluster::new([&free, "127.0.0.1"], 0, SECRET), "HOST:PORT"),
        (Cluster::new([&free, &free], 0, SECRET), "given twice"),
        (Cluster::new([&free], 0, ""), "secret is empty"),
        (Cluster::new([&free], 0, SECRET).peer_timeout(Duration::ZERO), "10 ms or more"),
        (Cluster::new([&taken, &free], 0, SECRET), "cannot listen"),
    ] {
        assert_says(&run_plain(cluster).unwrap_err(), &[words]);
    }
}

/// How a process begins whose protocol has this version. The first did not encrypt.
fn opening(version: u8, process: u8) -> Vec<u8> {
    [format!("highwater mesh {version}").as_bytes(), &[process], &[0; 200]].concat()
}

#[test]
fn a_process_of_an_older_release_is_named_whichever_calls() {
    let hosts = addresses(2);
    let errors = at_once(2, move |member| {
        if member == 0 {
            return run_plain(Cluster::new(&hosts, 0, SECRET).start_timeout(2 * SECOND));
        }
        wait_until("process 0 to listen", || TcpStream::connect(&hosts[0]).is_ok());
        let mut caller = TcpStream::connect(&hosts[0]).unwrap();
        caller.write_all(&opening(1, 1)).unwrap();

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hosts = [listener.local_addr().unwrap().to_string(), hosts[1].clone()];
        let _old = thread::spawn(move || {
            let mut socket = listener.accept().unwrap().0;
            socket.write_all(&opening(1, 0)).and_then(|()| socket.read_to_end(&mut Vec::new()))
        });
        run_plain(Cluster::new(hosts, 1, SECRET))
    });
    for (error, peer) in errors.into_iter().zip(["process 1", "process 0"]) {
        assert_says(&error.unwrap_err(), &[peer, "runs a different release"]);
    }
}

#[test]
fn strangers_disturb_nothing() {
    let hosts = addresses(2);
    let outcomes = at_once(2, move |process| {
        let mut strangers = Vec::new();
        if process == 1 {
            wait_until("process 0 to listen", || TcpStream::connect(&hosts[0]).is_ok());
            let [old, new] = [1, 2].map(|release| opening(release, 1));
            for junk in [&b""[..], b"GET / HTTP/1.1\r\n\r\n", &[0xff; 9_000], &old, &new].repeat(20)
            {
                let mut stranger = TcpStream::connect(&hosts[0]).unwrap();
                let _ = stranger.write_all(junk);
                strangers.push(stranger);
            }
            let impostor = Cluster::new(&hosts, 1, "a guess");
            assert_says(&run_plain(impostor).unwrap_err(), &["different secret"]);
        }
        run_plain(Cluster::new(&hosts, process, SECRET))
    });
    assert_eq!(outcomes, [Ok(100), Ok(50)]);
}

#[test]
fn a_listener_without_the_secret_is_not_told_it_and_gets_no_further() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let hosts = [listener.local_addr().unwrap().to_string(), addresses(1).remove(0)];
    // It answers with the caller's own bytes.
    let mirror = thread::spawn(move || {
        let (mut socket, mut heard, mut piece) =
            (listener.accept().unwrap().0, Vec::<u8>::new(), [0; 256]);
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        while let Ok(count @ 1..) = socket.read(&mut piece) {
            heard.extend(&piece[..count]);
            let _ = socket.write_all(&piece[..count]);
        }
        heard
    });
    let error = run_plain(Cluster::new(hosts, 1, SECRET).start_timeout(SECOND)).unwrap_err();
    assert_says(&error, &["in vain for process 0"]);
    let heard = mirror.join().unwrap();
    assert_eq!(heard.len(), 24 + 48, "only an opening and a public key");
    assert!(!heard.windows(4).any(|piece| SECRET.as_bytes().windows(4).any(|it| it == piece)));
}
