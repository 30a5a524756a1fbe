//! The file source in whole pipelines.

use std::fs;
use std::sync::mpsc;

use highwater::formats::{Format, TimeOptions};
use highwater::sources::{FileSource, Files};
use highwater::{Pipeline, Timestamp, Unreadable};

/// The records, and those that were unreadable.
fn read<T: Send + 'static>(source: FileSource<T>) -> (Vec<T>, Vec<Unreadable>) {
    let pipeline = Pipeline::new().workers(2);
    let (records, unreadable) = pipeline.source(source).split_unreadable();
    let (good, bad) = (mpsc::channel(), mpsc::channel());
    records.for_each(move |record| good.0.send(record).unwrap());
    unreadable.for_each(move |record| bad.0.send(record).unwrap());
    pipeline.run().unwrap();
    (good.1.try_iter().collect(), bad.1.try_iter().collect())
}

/// What stops a job that skips unreadable records.
fn failure<T: Send + 'static>(source: FileSource<T>) -> String {
    let pipeline = Pipeline::new().workers(2);
    pipeline.source(source).skip_unreadable().for_each(|_| {});
    pipeline.run().unwrap_err().to_string()
}

#[test]
fn lines_keep_blanks_and_split_off_what_is_not_utf8() {
    let (lines, unreadable) = read(Files::in_memory("notes", b"a\r\n\ncaf\xE9\nb").lines());
    assert_eq!(lines, ["a", "", "b"]);
    let [bad] = &unreadable[..] else { panic!("{unreadable:?}") };
    assert_eq!((&*bad.partition, &*bad.position, &*bad.raw), ("notes", "line 3", &b"caf\xE9"[..]));
}

#[test]
fn an_unreadable_record_is_written_as_text_if_it_can_be_and_loses_no_byte() {
    let (_, unreadable) = read(Files::in_memory("n.jsonl", b"1\nx\n\xE9\xFF\n").json_lines::<u8>());
    let written: Vec<_> = unreadable.iter().map(|bad| serde_json::json!(bad)).collect();
    assert_eq!(
        serde_json::json!([written[0]["raw"], written[1]["raw"]]).to_string(),
        r#"["x",[233,255]]"#
    );
    assert_eq!(serde_json::from_value::<Vec<Unreadable>>(written.into()).unwrap(), unreadable);
}

#[test]
fn options_are_refused_where_they_would_be_ignored() {
    let files = Files::in_memory("t.csv", "at\n2026-03-28 10:00\n").times(TimeOptions::new());
    let error = failure(files.csv::<(Timestamp,)>());
    assert!(error.contains("`times`") && error.contains("TimeOptions::parse"), "{error}");

    let files = || Files::in_memory("t", "n\n1\n");
    assert!(failure(files().format(Format::JsonLines).csv::<(u8,)>()).contains("`format`"));
    assert!(failure(files().delimiter(';').json_lines::<u8>()).contains("`delimiter`"));
    assert!(failure(files().decimal_mark(',').lines()).contains("`decimal_mark`"));
    assert_eq!(read(files().format(Format::Csv).csv::<(u8,)>()).0, [(1,)]);
}

#[test]
fn an_unclosed_quote_does_not_spoil_the_rows_after_it() {
    let file = Files::in_memory("t.csv", "n,s\n1,\"a\nb\"\n2,\"c\n3,d\n4,\"e\"\n");
    let (rows, unreadable) = read(file.csv::<(u8, String)>());
    assert_eq!(rows, [(1, "a\nb".into()), (3, "d".into()), (4, "e".into())]);
    let [bad] = &unreadable[..] else { panic!("{unreadable:?}") };
    assert_eq!((&*bad.position, &*bad.raw), ("line 4", &b"2,\"c"[..]));
}

#[test]
fn by_default_a_bad_record_stops_the_job_with_its_file_and_line() {
    let pipeline = Pipeline::new();
    pipeline.source(Files::in_memory("n.jsonl", "1\n\nx\n").json_lines::<u8>()).for_each(|_| {});
    let error = pipeline.run().unwrap_err().to_string();
    assert!(error.contains("n.jsonl line 3"), "{error}");
}

#[test]
fn a_record_with_a_bad_time_is_traced_to_its_line_in_any_buffer() {
    let line = |n: i64| match n % 1_000 {
        7 => "broken\n".to_owned(),
        9 => format!("{}\n", i64::MAX - n),
        _ => format!("{n}\n"),
    };
    let file = Files::in_memory("n.jsonl", (1..=30_000).map(line).collect::<String>());
    let pipeline = Pipeline::new().workers(2);
    let (numbers, unreadable) = pipeline.source(file.json_lines::<i64>()).split_unreadable();
    numbers.try_timestamps(|&n| Ok(Timestamp::from_secs(n)?)).for_each(|_| {});
    let (sender, found) = mpsc::channel();
    unreadable.for_each(move |bad| sender.send((bad.position, bad.raw)).unwrap());
    assert_eq!(pipeline.run().unwrap().unreadable(), 60);

    let expected = (1..=30_000).filter(|n| matches!(n % 1_000, 7 | 9));
    let mut expected: Vec<(String, Vec<u8>)> =
        expected.map(|n| (format!("line {n}"), line(n).trim_end().into())).collect();
    let mut found: Vec<_> = found.try_iter().collect();
    expected.sort();
    found.sort();
    assert_eq!(found, expected);
}

#[test]
fn each_file_is_read_once_and_in_its_own_format() {
    let folder = tempfile::tempdir().unwrap();
    let [csv, json, log] = ["a.CSV", "b.ndjson", "c.log"].map(|name| folder.path().join(name));
    fs::write(&csv, "x,status\n,200\n").unwrap();
    fs::write(&json, "{\"status\":301}\n").unwrap();
    fs::write(&log, "::1 - - [09/Mar/2024:17:30:00 +0000] \"GET / HTTP/1.1\" 404 0\n").unwrap();
    let files = Files::all([&csv, &json, &log, &csv]);
    let (mut statuses, _) = read(files.fields(["status"], |[status]| Ok(status.integer()?)));
    statuses.sort();
    assert_eq!(statuses, [200, 301, 404]);
}

#[test]
fn a_missing_file_or_column_is_never_skipped() {
    #[derive(serde::Deserialize)]
    struct Fare {
        #[serde(rename = "fare")]
        _fare: u32,
    }
    let table = || Files::in_memory("trips.csv", "zone,Fair\na,1\n");
    for error in [failure(table().csv::<Fare>()), failure(table().fields(["fare"], |_| Ok(())))] {
        assert!(error.contains("trips.csv"), "{error}");
        assert!(error.contains(r#"no column "fare": the header has "zone", "Fair""#), "{error}");
    }

    let folder = tempfile::tempdir().unwrap();
    let empty = tempfile::tempdir().unwrap();
    assert!(failure(Files::new(empty.path()).lines()).contains("it is a directory"));
    let error = failure(Files::new(folder.path().join("gone.log")).lines());
    assert!(error.contains("gone.log: there is no such file"), "{error}");
}

#[test]
fn an_ignored_option_or_an_empty_list_is_refused_before_any_file_exists() {
    fn refusal<T: Send + 'static>(source: highwater::sources::FileSource<T>) -> String {
        let pipeline = Pipeline::new();
        pipeline.source(source).discard();
        let error = highwater::testing::TestJob::new(pipeline).unwrap_err();
        assert!(error.is_invalid_pipeline(), "{error}");
        error.to_string()
    }
    use highwater::formats::{Format, TimeOptions};
    let files = || Files::new("nowhere/*.log").follow();
    let json = || files().format(Format::JsonLines);
    let cases = [
        (refusal(files().delimiter(';').lines()), "`delimiter` does nothing"),
        (refusal(files().decimal_mark(',').json_lines::<u8>()), "`decimal_mark` does nothing"),
        (refusal(files().times(TimeOptions::new()).csv::<u8>()), "`times` is for `fields`"),
        (refusal(json().csv::<u8>()), "`format` does nothing"),
        (refusal(json().delimiter(';').fields(["a"], |_| Ok(()))), "the format is not CSV"),
        (refusal(Files::all([""; 0]).lines()), "list of paths is empty"),
    ];
    for (said, expected) in cases {
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn only_a_lone_file_is_read_beside_the_workers() {
    crate::support::with_deadline(|| {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("one.txt");
        fs::write(&file, "a line").unwrap();
        let thread_of = |files: Files, workers| {
            let (pipeline, (sender, names)) = (Pipeline::new().workers(workers), mpsc::channel());
            let name = |_| std::thread::current().name().unwrap().to_owned();
            pipeline.source(files.lines()).map(name).for_each(move |it| sender.send(it).unwrap());
            pipeline.run().unwrap();
            names.recv().unwrap()
        };
        assert_eq!(thread_of(Files::new(&file), 2), "highwater-read");
        assert_eq!(thread_of(Files::new(&file), 1), "highwater-worker");
        assert_eq!(thread_of(Files::all([&file, &file]), 2), "highwater-worker");
        assert_eq!(thread_of(Files::new(folder.path()), 2), "highwater-worker");
    });
}
