//! Kills sessionize and the broker as it goes from topic to topic, and checks each result comes once.
//!
//! The input arrives bit by bit, so every kill is in mid-run however fast the machine is.

use std::collections::HashSet;
use std::process::Command;
use std::thread;
use std::time::Duration;

use highwater::Timestamp;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{Message as _, Offset, TopicPartitionList};
use serde::Deserialize;

use crate::app::{App, START, as_files, assert_same_rows, generate, lines, rows_in, run, url};
use crate::support::{config, eventually, produce, topic, unique, variable};

const KILLS: usize = 20;
const BROKER_RESTARTS_BEFORE_KILLS: [usize; 2] = [6, 13];
const OUTPUT_PARTITIONS: i32 = 3;
/// The event time in one helping of input: several gaps, so that each ends some sessions.
const HELPING_SECONDS: u64 = 2000;
const FLAGS: &[&str] = &["--key", "k", "--time", "t", "--gap", "10m", "--lag", "60s"];

#[derive(Deserialize)]
struct Session {
    start: Timestamp,
    end: Timestamp,
}

fn session(row: &str) -> Session {
    serde_json::from_str(row).unwrap()
}

/// The event time that this many helpings reach.
fn time_after(helpings: u64) -> Timestamp {
    Timestamp::from_millis(1000 * (START + helpings * HELPING_SECONDS) as i64).unwrap()
}

/// A `read_committed` consumer that stays through it all, and fails at a wrong or repeated row.
struct Watcher {
    consumer: BaseConsumer,
    awaited: HashSet<String>,
    latest_end: Option<Timestamp>,
}

impl Watcher {
    fn new(topic: &str, expected: &[String]) -> Self {
        let consumer: BaseConsumer = config()
            .set("group.id", unique("watcher"))
            .set("enable.auto.commit", "false")
            .set("isolation.level", "read_committed")
            .set("fetch.wait.max.ms", "20")
            .set("reconnect.backoff.max.ms", "500")
            .create()
            .unwrap();
        let mut assignment = TopicPartitionList::new();
        for partition in 0..OUTPUT_PARTITIONS {
            assignment.add_partition_offset(topic, partition, Offset::Beginning).unwrap();
        }
        consumer.assign(&assignment).unwrap();
        Self { consumer, awaited: expected.iter().cloned().collect(), latest_end: None }
    }

    fn catch_up(&mut self) {
        while let Some(polled) = self.consumer.poll(Duration::from_millis(1)) {
            // The errors are those of the broker's absence. A row that is missed shows in the end.
            let Ok(message) = polled else { continue };
            let row = message.payload_view::<str>().unwrap().unwrap();
            assert!(self.awaited.remove(row), "this row is wrong or repeated: {row}");
            self.latest_end = self.latest_end.max(Some(session(row).end));
        }
    }

    /// Waits for a row that the app can have made only from the latest helping.
    fn await_results(&mut self, app: &mut App, helpings: u64) {
        eventually("the app commits new rows", || {
            app.assert_running();
            self.catch_up();
            self.latest_end > Some(time_after(helpings - 1))
        });
    }
}

#[test]
fn each_result_comes_once_through_kills_and_broker_restarts() {
    let restart_broker = variable("KAFKA_RESTART");
    let helpings = 2 * KILLS + BROKER_RESTARTS_BEFORE_KILLS.len() + 1;
    let messages = generate(helpings as u64 * HELPING_SECONDS);
    let (files, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let [rejects, expected_rejects, checkpoints] = ["rejects", "expected", "checkpoints"]
        .map(|name| scratch.path().join(name).to_str().unwrap().to_owned());
    as_files(&messages, files.path());
    let flags = [files.path().to_str().unwrap(), "--rejects", &expected_rejects];
    let mut expected = run("sessionize", &[FLAGS, &flags].concat());
    let sessions: Vec<_> = expected.rows.iter().map(|row| session(row)).collect();

    let (input, output) = (topic("kills-in", 2, &[]), topic("kills-out", OUTPUT_PARTITIONS, &[]));
    let (from, to) = (url(&input), url(&output));
    let saving = ["--checkpoint-dir", &checkpoints, "--checkpoint-every", "10ms"];
    let flags = [FLAGS, &saving, &[&from, "--output", &to, "--rejects", &rejects]].concat();
    let mut watcher = Watcher::new(&output, &expected.rows);
    let mut unfed = (1..).zip(messages.chunks(2 * HELPING_SECONDS as usize));
    let mut feed = || {
        let (fed, helping) = unfed.next().unwrap();
        produce(&input, helping.to_vec());
        fed
    };

    let mut random = fastrand::Rng::with_seed(1);
    let (mut restored, mut had_open_windows) = (0, false);
    let has_resumed = |said: &str| said.contains("resumed from checkpoint");
    for kill in 0..KILLS {
        let mut fed = feed();
        let workers = random.u32(1..=4).to_string();
        let mut app =
            App::start("sessionize", &[&flags[..], &["--follow", "--workers", &workers]].concat());
        // Some kills come while it starts and restores. The rest let it commit first.
        let restarts_broker = BROKER_RESTARTS_BEFORE_KILLS.contains(&kill);
        if kill % 5 != 4 || restarts_broker {
            watcher.await_results(&mut app, fed);
        }
        if restarts_broker {
            feed();
            thread::sleep(Duration::from_millis(random.u64(..50)));
            assert!(Command::new(&restart_broker).status().unwrap().success());
            fed = feed();
            watcher.await_results(&mut app, fed);
        } else {
            fed = feed();
        }
        thread::sleep(Duration::from_millis(random.u64(..150)));
        restored += usize::from(has_resumed(&app.kill()) && had_open_windows);

        // A committed row shows that the checkpoint's watermark has passed its end. A session that
        // began before that, and lasts beyond all input so far, is open in the checkpoint.
        watcher.catch_up();
        let is_open = |s: &Session| Some(s.start) < watcher.latest_end && s.end > time_after(fed);
        had_open_windows = sessions.iter().any(is_open);
    }

    produce(&input, unfed.flat_map(|(_, helping)| helping.to_vec()));
    let last = run("sessionize", &flags);
    restored += usize::from(has_resumed(&last.said) && had_open_windows);
    assert_eq!(last.totals(), expected.totals());
    eventually("the watcher has every row", || {
        watcher.catch_up();
        watcher.awaited.is_empty()
    });
    let mut rows = rows_in(&output);
    rows.sort();
    expected.rows.sort();
    assert_same_rows(&rows, &expected.rows);
    assert_same_rows(&rejected_records(&rejects), &rejected_records(&expected_rejects));
    println!(
        "{KILLS} kills and {} broker restarts: {} rows, each once, from {}; \
         {restored} restarts restored open windows",
        BROKER_RESTARTS_BEFORE_KILLS.len(),
        rows.len(),
        last.totals(),
    );
    assert!(5 * restored >= 4 * KILLS);
}

fn rejected_records(path: &str) -> Vec<String> {
    let record = |line: &String| line.parse::<serde_json::Value>().unwrap()["record"].to_string();
    let mut records: Vec<_> = lines(path).iter().map(record).collect();
    records.sort();
    records
}
