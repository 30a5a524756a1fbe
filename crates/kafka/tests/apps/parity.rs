//! Topics give the results that files with the same records give.

use std::fs::File;
use std::io::{BufRead, BufReader};

use flate2::read::MultiGzDecoder;

use crate::app::{as_files, assert_same_rows, generate, lines, repository, rows_in, run, url};
use crate::support::{Message, produce, topic};

/// Reads the messages from topic to topic, and returns the totals.
fn compare(app: &str, flags: &[&str], files: &[&str], messages: Vec<Message>) -> String {
    let expected = run(app, &[flags, files].concat());
    let (input, output) = (topic("parity-in", 2, &[]), topic("parity-out", 1, &[]));
    produce(&input, messages);
    let found = run(app, &[flags, &[&url(&input), "--output", &url(&output)]].concat());
    assert_eq!(found.totals(), expected.totals());
    assert_same_rows(&rows_in(&output), &expected.rows);
    println!("{app}: the same {} rows from {}", expected.rows.len(), found.totals());
    found.totals().to_owned()
}

#[test]
fn generated_records_give_the_same_word_counts() {
    let (messages, folder) = (generate(10_000), tempfile::tempdir().unwrap());
    as_files(&messages, folder.path());
    let files = [folder.path().to_str().unwrap()];
    let flags = ["--time", "t", "--text", "k", "--window", "10m", "--skip-unreadable"];
    let totals = compare("word_count", &flags, &files, generate(10_000));
    assert!(totals.starts_with("20000 records, 0 late"), "{totals}");
    let totals = compare("word_count", &[&flags[..], &["--lag", "60s"]].concat(), &files, messages);
    assert!(totals.starts_with("20000 records") && !totals.contains(" 0 "), "{totals}");
}

#[test]
#[ignore = "needs the folder of real data, in REAL_DATA"]
fn the_wiki_files_give_the_same_word_counts() {
    let folder = std::env::var("REAL_DATA").expect("REAL_DATA should name the folder");
    let files = [0, 1].map(|n| format!("{folder}/wiki-{n}.jsonl.gz"));
    let messages = (0..).zip(&files).flat_map(|(partition, path)| {
        let lines = BufReader::new(MultiGzDecoder::new(File::open(path).unwrap())).lines();
        lines.map(move |line| Message::new(partition, line.unwrap()))
    });
    let flags = ["--time", "timestamp", "--text", "comment", "--window", "1h", "--lag", "60s"];
    compare("word_count", &flags, &[&files[0], &files[1]], messages.collect());
}

#[test]
fn access_log_lines_give_the_same_sessions() {
    let sample = repository().join("examples/sessionize/sample.log");
    let messages = lines(&sample).into_iter().map(|line| Message::new(1, line)).collect();
    compare("sessionize", &["--format", "log"], &[sample.to_str().unwrap()], messages);
}

#[test]
fn orders_and_payments_may_be_topics_of_their_own() {
    let event = |time: &str, kind: &str, order: u32| {
        let fields = format!(r#""type":"{kind}","order":{order},"customer":"Ada""#);
        Message::new(0, format!(r#"{{"time":"2024-03-09T{time}:00Z",{fields}}}"#))
    };
    let (orders, payments) = (topic("orders", 1, &[]), topic("payments", 1, &[]));
    produce(&orders, [event("09:00", "order", 1), event("09:10", "order", 2)]);
    produce(&payments, [event("09:20", "payment", 1)]);
    let reminder = r#"{"at":"2024-03-09T10:40:00Z","customer":"Ada","orders":["2"]}"#;
    assert_eq!(run("unpaid_orders", &[&url(&orders), &url(&payments)]).rows, [reminder]);
}

#[test]
fn a_message_may_be_plain_text() {
    let input = topic("plain", 1, &[]);
    produce(&input, [Message::new(0, "Tide\ntide"), Message::new(0, [0xFF])]);
    let outcome = run("word_count", &[&url(&input), "--skip-unreadable"]);
    assert_eq!(outcome.totals(), "2 records, 0 late, 1 unreadable");
    assert!(matches!(&outcome.rows[..], [row] if row.ends_with(r#""word":"tide","count":2}"#)));
}
