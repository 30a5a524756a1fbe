//! What the apps' flags do with topics.

use std::fs;

use rdkafka::consumer::{BaseConsumer, Consumer};
use serde_json::Value;

use crate::app::{App, lines, rows_in, run, url};
use crate::support::{Message, PATIENCE, config, eventually, produce, topic, unique, variable};

const FIELDS: &[&str] = &["--key", "k", "--time", "t"];
const RECORD: &str = r#"{"t":"2024-03-09T09:00:00Z","k":"a"}"#;

#[test]
fn late_and_unreadable_messages_and_tombstones_are_rejected_with_their_place() {
    let input = topic("rejects", 2, &[]);
    let late = r#"{"t":"2024-03-09T08:00:00Z","k":"b"}"#;
    let tombstone = Message { partition: 1, key: Some("a".into()), ..Message::default() };
    produce(
        &input,
        [Message::new(1, RECORD), Message::new(1, "{"), tombstone, Message::new(1, late)],
    );
    let saved = tempfile::NamedTempFile::new().unwrap();
    let flags = [&url(&input), "--lag", "60s", "--rejects", saved.path().to_str().unwrap()];
    let outcome = run("sessionize", &[FIELDS, &flags].concat());
    assert_eq!((outcome.rows.len(), outcome.totals()), (1, "4 records, 1 late, 2 unreadable"));

    let mut rejects: Vec<Value> = lines(&saved).iter().map(|line| line.parse().unwrap()).collect();
    rejects.sort_by_key(|reject| reject["position"].to_string());
    let found = rejects.iter().map(|reject| {
        ["file", "position", "reason", "record"].map(|field| reject[field].as_str().unwrap())
    });
    let place = &*format!("{input}-1");
    let expected = [
        [place, "offset 1", "unreadable", "{"],
        [place, "offset 2", "unreadable", ""],
        [place, "offset 3", "late", late],
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert!(rejects[1]["cause"].to_string().contains("tombstone"));
}

#[test]
fn a_login_comes_from_a_file_and_flags_override_it() {
    let (input, output) = (topic("login-in", 1, &[]), topic("login-out", 1, &[]));
    produce(&input, [Message::new(0, RECORD)]);
    let [address, user, password] =
        ["BOOTSTRAP", "USERNAME", "PASSWORD"].map(|name| variable(&format!("KAFKA_SASL_{name}")));
    let file = tempfile::NamedTempFile::new().unwrap();
    let properties = format!(
        "\u{feff}# The login\r\nsecurity.protocol = sasl_plaintext\r\n\r\nsasl.mechanism=PLAIN\r\n\
         sasl.username={user}\r\nsasl.password={password}\r\n"
    );
    fs::write(&file, properties).unwrap();
    let [from, to] = [&input, &output].map(|topic| format!("kafka://{address}/{topic}"));
    let flags = [&from, "--output", &to, "--kafka-properties", file.path().to_str().unwrap()];
    run("sessionize", &[FIELDS, &flags].concat());
    assert_eq!(rows_in(&output).len(), 1);

    let wrong = ["--kafka-property", "sasl.password=hunter2"];
    let refused = App::start("sessionize", &[FIELDS, &flags, &wrong].concat()).finish();
    let said = refused.said.to_lowercase();
    assert_eq!(refused.code, Some(1), "{said}");
    assert!(said.contains("authentication") && !said.contains("hunter2"), "{said}");
}

/// The broker marks a commit in the topic only after it has confirmed it.
fn await_transactions(topic: &str) {
    let [committed, all] = ["read_committed", "read_uncommitted"]
        .map(|level| config().set("isolation.level", level).create::<BaseConsumer>().unwrap());
    let end = |consumer: &BaseConsumer| consumer.fetch_watermarks(topic, 0, PATIENCE).unwrap().1;
    eventually("no transaction is open", || end(&committed) == end(&all));
}

#[test]
fn each_checkpoint_folder_is_a_job_that_writes_once_wherever_it_is_moved() {
    let (input, output) = (topic("jobs-in", 1, &[]), topic("jobs-out", 1, &[]));
    produce(&input, [Message::new(0, RECORD)]);
    let scratch = tempfile::tempdir().unwrap();
    let [first, moved] = ["first", "moved"].map(|name| scratch.path().join(name));
    let rows_after = |folder: &std::path::Path| {
        let folder = folder.to_str().unwrap();
        let flags = [&url(&input), "--output", &url(&output), "--checkpoint-dir", folder];
        run("sessionize", &[FIELDS, &flags].concat());
        await_transactions(&output);
        rows_in(&output).len()
    };
    assert_eq!(rows_after(&first), 1);
    fs::rename(&first, &moved).unwrap();
    assert_eq!([rows_after(&moved), rows_after(&first), rows_after(&moved)], [1, 2, 2]);
}

#[test]
fn what_cannot_work_is_refused_with_the_reason() {
    let missing = unique("missing");
    let input = &*url(&missing);
    let elsewhere = &*format!("kafka://{}/a", variable("KAFKA_SASL_BOOTSTRAP"));
    let cases: [(&[&str], &str); 8] = [
        (&[], &missing),
        (&["a.jsonl"], "mix files and topics"),
        (&[elsewhere], "the same address"),
        (&["--output", input], "among the input topics"),
        (&["--rejects", input], "cannot be a topic"),
        (&["--format", "csv"], "no header"),
        (&["--encoding", "utf-16le"], "is for files"),
        (&["--kafka-property", "hunter2"], "NAME=VALUE"),
    ];
    for (flags, reason) in cases {
        let refused = App::start("sessionize", &[FIELDS, &[input], flags].concat()).finish();
        let said = refused.said;
        assert!(matches!(refused.code, Some(1 | 2)), "{flags:?}: {said}");
        assert!(said.contains(reason) && !said.contains("hunter2"), "{flags:?}: {said}");
    }
}
