//! What both file sinks do with paths, writers and failures.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, ErrorKind};
use std::sync::mpsc;
use std::time::Duration;

use highwater::sinks::{Csv, JsonLines, Sink};
use highwater::{Error, Pipeline, sources};

/// Runs `job` on a thread of its own, so that a hang fails the test.
pub fn in_time<R: Send + 'static>(job: impl FnOnce() -> R + Send + 'static) -> R {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || sender.send(job()));
    receiver.recv_timeout(Duration::from_secs(60)).expect("the job should end")
}

pub fn run<T: Clone + Send + Sync + 'static>(
    rows: Vec<T>,
    sink: impl Sink<T>,
) -> Result<(), Error> {
    in_time(|| {
        let pipeline = Pipeline::new();
        pipeline.source(sources::iter(rows)).sink(sink);
        pipeline.run().map(drop)
    })
}

#[track_caller]
fn fails_with(result: Result<(), Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert_eq!(error.find_cause::<io::Error>().map(io::Error::kind), Some(kind), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[test]
fn a_file_is_replaced_by_a_run_even_one_without_rows() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("out");
    fs::write(&path, "what was there before").unwrap();
    let sink = JsonLines::create(&path);
    assert_eq!(fs::read_to_string(&path).unwrap(), "what was there before");
    run(vec![("a\nb", 1)], sink).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "[\"a\\nb\",1]\n");
    run(Vec::<u8>::new(), Csv::create(&path)).unwrap();
    assert_eq!(fs::read_to_string(&path).unwrap(), "");
}

#[test]
fn every_row_arrives_however_many_buffers_it_takes() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let lines: String = (0..30_000).map(|n| format!("{n}\n")).collect();
    run((0..30_000).collect(), JsonLines::new(file.reopen().unwrap())).unwrap();
    assert!(fs::read_to_string(&file).unwrap() == lines);
    run((0..30_000).collect(), Csv::create(&file)).unwrap();
    assert!(fs::read_to_string(&file).unwrap() == format!("value\n{lines}"));
}

#[test]
fn a_file_that_cannot_be_created_is_named_even_with_no_records() {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("missing").join("out");
    let words = format!("cannot create {path:?}");
    fails_with(run(Vec::<u8>::new(), Csv::create(&path)), ErrorKind::NotFound, &words);
    fails_with(run(Vec::<u8>::new(), JsonLines::create(&path)), ErrorKind::NotFound, &words);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_an_error_even_for_one_row() {
    let (full, words) = (ErrorKind::StorageFull, "cannot write \"/dev/full\"");
    fails_with(run(vec![1], Csv::create("/dev/full")), full, words);
    fails_with(run(vec![1], JsonLines::create("/dev/full")), full, words);
    let buffered = || io::BufWriter::new(fs::File::create("/dev/full").unwrap());
    fails_with(run(vec![1], Csv::new(buffered())), full, "No space");
    fails_with(run(vec![1], JsonLines::new(buffered())), full, "No space");
}

#[test]
#[cfg(unix)]
fn a_device_that_cannot_be_synced_is_no_error() {
    assert_eq!(run(vec![1], Csv::create("/dev/null")).map_err(|error| error.to_string()), Ok(()));
}

#[test]
fn a_bad_row_stops_the_job_and_leaves_the_whole_rows_before_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let rows = vec![(1, BTreeMap::new()), (2, BTreeMap::from([((1, 2), 3)]))];
    let error = run(rows.clone(), JsonLines::create(&file)).unwrap_err().to_string();
    assert!(error.contains("cannot write a record as JSON"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "[1,{}]\n");
    let error = run(rows, Csv::create(&file)).unwrap_err().to_string();
    assert!(error.contains("as CSV: column \"1\": key must be a string"), "{error}");
    assert_eq!(fs::read_to_string(&file).unwrap(), "0,1\n1,{}\n");
}

#[test]
fn json_escapes_the_controls_that_a_terminal_would_obey() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let row = BTreeMap::from([("\u{7F}", "©\u{80}\u{9B}2J\u{9F}\u{A0}ě\u{1B}")]);
    run(vec![row; 2], JsonLines::create(&file)).unwrap();
    let line = "{\"\\u007f\":\"©\\u0080\\u009b2J\\u009f\u{A0}ě\\u001b\"}\n";
    assert_eq!(fs::read_to_string(&file).unwrap(), line.repeat(2));
}

#[test]
fn a_failed_write_names_its_sink() {
    for (broken, count) in [("output", 1), ("rejects", 1), ("rejects", 100_000)] {
        let error = in_time(move || {
            let pipeline = Pipeline::new();
            let rows = pipeline.source(sources::iter(0..count));
            for (rows, id) in [(rows.clone(), "output"), (rows, "rejects")] {
                let closed = || JsonLines::new(io::pipe().unwrap().1);
                rows.sink(if id == broken { closed() } else { JsonLines::new(io::sink()) }).id(id);
            }
            pipeline.run().unwrap_err()
        });
        assert_eq!(error.operator(), Some(&*format!("sink {broken:?}")));
        fails_with(Err(error), ErrorKind::BrokenPipe, broken);
    }
}
