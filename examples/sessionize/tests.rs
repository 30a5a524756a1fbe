//! Runs the app's pipeline on its sample and on small files.

use std::{fs, io};

use super::*;

/// The output, and the records read, late and unreadable.
fn run(flags: &[&str]) -> (String, [u64; 3]) {
    let output = tempfile::NamedTempFile::new().unwrap();
    let args = Args::parse_from([&["sessionize"], flags].concat());
    let report = sessionize(&args, output.reopen().unwrap()).run().unwrap();
    (fs::read_to_string(output).unwrap(), [report.read(), report.late(), report.unreadable()])
}

#[test]
fn the_sample_gives_the_same_sessions_on_any_number_of_workers() {
    let expected = r#"{"key":"198.51.100.7","start":"2024-03-09T09:00:05Z","end":"2024-03-09T09:30:05Z","events":1}
{"key":"192.0.2.10","start":"2024-03-09T09:00:00Z","end":"2024-03-09T09:55:10Z","events":3}
{"key":"203.0.113.42","start":"2024-03-09T09:12:00Z","end":"2024-03-09T10:12:00Z","events":3}
{"key":"198.51.100.7","start":"2024-03-09T10:00:05Z","end":"2024-03-09T10:30:05Z","events":1}
{"key":"192.0.2.10","start":"2024-03-09T11:14:45Z","end":"2024-03-09T11:45:00Z","events":2}
"#;
    for workers in ["1", "2", "8"] {
        assert_eq!(run(&["--workers", workers]), (expected.to_owned(), [10, 0, 0]));
    }
}

#[test]
fn only_readable_records_of_the_same_file_make_a_record_late() {
    let folder = tempfile::tempdir().unwrap();
    let [csv, json] = ["a.csv", "b.jsonl"].map(|name| folder.path().join(name));
    let rows = "t,k\n2030-01-01 00:00:00,\n2024-01-01 00:01:00,7\n2024-01-01 00:00:00,7\n\
                2023-12-31 23:59:59.999,7\n";
    fs::write(&csv, rows).unwrap();
    fs::write(&json, "{\"k\":7,\"t\":\"2023-12-31T23:30:00Z\"}\n\n{\"k\":7\n").unwrap();

    let [csv, json] = [&csv, &json].map(|path| path.to_str().unwrap());
    let row =
        r#"{"key":"7","start":"2023-12-31T23:30:00Z","end":"2024-01-01T00:31:00Z","events":3}"#;
    let outcome = run(&[csv, json, "--key", "k", "--time", "t", "--lag", "60s"]);
    assert_eq!(outcome, (format!("{row}\n"), [6, 1, 2]));
}

#[test]
fn an_outlier_is_kept_and_makes_nothing_late() {
    let file = tempfile::NamedTempFile::with_suffix(".csv").unwrap();
    fs::write(&file, "t,k\n2030-01-01 00:00:00,7\n2024-01-01 00:00:00,7\n").unwrap();
    for (outliers, sessions, late) in [("0", 1, 1), ("1", 2, 0)] {
        let path = file.path().to_str().unwrap();
        let (rows, totals) =
            run(&[path, "--key", "k", "--time", "t", "--lag=60s", "--outliers", outliers]);
        assert_eq!((rows.lines().count(), totals), (sessions, [2, late, 0]));
    }
}

fn exit_code(flags: &[&str], output: impl Write + Send + 'static) -> ExitCode {
    let args = Args::parse_from([&["sessionize"], flags].concat());
    args.common.run(sessionize(&args, output))
}

#[test]
fn a_closed_pipe_is_not_a_failure() {
    let (reader, writer) = io::pipe().unwrap();
    drop(reader);
    assert_eq!(exit_code(&[], writer), ExitCode::SUCCESS);
}

#[test]
fn the_exit_code_is_zero_only_if_nothing_is_missing_without_consent() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name).to_str().unwrap().to_owned();
    let late = "t,k\n2024-01-03 00:00:00,a\n2024-01-02 00:00:00,a\n2024-01-01 00:00:00,a\n";
    for (name, text) in [
        ("late.csv", late),
        ("bad.csv", "t,k\n2024-01-01 00:00:00,a\nnever,a\n"),
        ("junk.csv", "t,k\nnever,a\n"),
        ("empty.csv", "t,k\n"),
    ] {
        fs::write(path(name), text).unwrap();
    }
    for (flags, code) in [
        ("late.csv", 0),
        ("late.csv --outliers 1", 3),
        ("late.csv --outliers 1 --skip-unreadable", 3),
        ("late.csv --lag 1s", 0),
        ("late.csv --outliers 1 --rejects saved.jsonl", 0),
        ("bad.csv", 3),
        ("bad.csv --lag 1s", 3),
        ("bad.csv --skip-unreadable", 0),
        ("bad.csv --rejects saved.jsonl", 0),
        ("junk.csv --skip-unreadable", 1),
        ("late.csv junk.csv --skip-unreadable", 1),
        ("empty.csv", 1),
        ("late.csv empty.csv", 0),
    ] {
        let placed = |word: &str| if word.contains('.') { path(word) } else { word.to_owned() };
        let words: Vec<_> = flags.split(' ').chain(["--key=k", "--time=t"]).map(placed).collect();
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        assert_eq!(exit_code(&words, io::sink()), ExitCode::from(code), "{flags}");
    }
}

#[test]
fn a_finished_file_gives_the_same_sessions_in_any_order() {
    let file = tempfile::NamedTempFile::with_suffix(".log").unwrap();
    fs::write(&file, SAMPLE.text.lines().rev().collect::<Vec<_>>().join("\n")).unwrap();
    assert_eq!(run(&[file.path().to_str().unwrap()]), run(&["--lag", "1d"]));
}

#[test]
fn flags_say_how_a_file_is_written() {
    let row =
        r#"{"key":"a","start":"2024-03-09T18:00:00Z","end":"2024-03-09T18:30:00Z","events":1}"#;
    for (text, flags) in [
        ("k,day,clock\na,2024-03-09,18:00\n", &["--key=k", "--time=day", "--time=clock"][..]),
        ("a,45360.75\n", &["--key=k", "--time=t", "--columns=k,t", "--epoch-unit=days"]),
        (r#"{"all":[{"k":"a","t":1710007200}]}"#, &["--key=k", "--time=t", "--records=all"]),
        ("web 1710007200.000 a 200\n", &["--log-format=web $msec $remote_addr $status"]),
    ] {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let outcome = run(&[&[file.path().to_str().unwrap()], flags].concat());
        assert_eq!(outcome, (format!("{row}\n"), [1, 0, 0]), "{flags:?}");
    }
}

#[test]
fn a_restart_is_refused_if_a_flag_changes_what_a_record_means() {
    let folder = tempfile::tempdir().unwrap();
    let start = |flags: &[&str]| {
        let first = ["sessionize", "--checkpoint-dir", folder.path().to_str().unwrap()];
        sessionize(&Args::parse_from([&first, flags].concat()), io::sink()).run()
    };
    start(&[]).unwrap();
    start(&["--key", "client", "--workers", "3"]).unwrap();
    for flags in [["--key", "path"], ["--zone", "Asia/Tokyo"], ["--encoding", "koi8-r"]] {
        let error = start(&flags).unwrap_err().to_string();
        assert!(error.contains(flags[0]) && error.contains(flags[1]), "{error}");
    }
}

#[test]
fn rejects_are_saved_as_they_were_read() {
    let folder = tempfile::tempdir().unwrap();
    let [input, saved] = ["in.txt", "rejects.jsonl"].map(|name| folder.path().join(name));
    fs::write(&input, "t|k\n04/03/2024 12:00|a\n03/04/2023 12:00|b\nnever|c\n").unwrap();
    let [input, path] = [&input, &saved].map(|path| path.to_str().unwrap());
    let mut flags = vec![input, "--key", "k", "--time", "t", "--rejects", path, "--format", "csv"];
    flags.extend(["--time-format", "%d/%m/%Y %H:%M", "--zone", "Europe/Berlin", "--lag", "1m"]);
    let (rows, totals) = run(&flags);
    assert!(rows.contains(r#""start":"2024-03-04T11:00:00Z""#) && totals == [3, 1, 1], "{rows}");

    let saved = fs::read_to_string(saved).unwrap();
    let has =
        |parts: [&str; 3]| saved.lines().any(|line| parts.iter().all(|part| line.contains(part)));
    assert!(has(["\"late\"", "line 3", "\"03/04/2023 12:00|b\""]), "{saved}");
    assert!(has(["\"unreadable\"", "line 4", "\"never|c\""]), "{saved}");
}

/// The refusal ends the process, so the test runs itself again as a child.
#[cfg(not(any(feature = "kafka", feature = "cluster")))]
#[test]
fn flags_without_their_feature_are_refused_with_advice() {
    if let Ok(flags) = std::env::var("SESSIONIZE_FLAGS") {
        run(&flags.split(' ').collect::<Vec<_>>());
        return;
    }
    for (feature, flags) in [
        ("kafka", "kafka://a:1/t --key k --time t"),
        ("kafka", "--output kafka://a:1/t --kafka-property a=b"),
        ("cluster", "--hosts a:1,b:1 --process 0 --peer-timeout 1s"),
    ] {
        let child = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("flags_without_their_feature")
            .env("SESSIONIZE_FLAGS", flags)
            .output()
            .unwrap();
        let said = String::from_utf8_lossy(&child.stderr);
        assert_eq!(child.status.code(), Some(2), "{flags}: {said}");
        assert!(said.contains(&format!("add `--features {feature}`")), "{flags}: {said}");
    }
}

#[test]
fn what_checkpoints_hold_keeps_its_stored_form() {
    let stored =
        r#"{"key":"k","start":"2024-03-09T10:00:00Z","end":"2024-03-09T11:00:00Z","events":1}"#;
    let state: Row = serde_json::from_str(stored).unwrap();
    assert_eq!(serde_json::to_string(&state).unwrap(), stored);
}
