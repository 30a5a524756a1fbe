//! File sinks across crashes and restarts. Dropping a `TestJob` is a crash.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::UNIX_EPOCH;

use highwater::sinks::{Csv, JsonLines};
use highwater::sources::{self, PushHandle};
use highwater::testing::{TestJob, TestStorage};
use highwater::{Error, Pipeline, SinkNode, Stream};

fn start<T: Send + 'static>(
    storage: &TestStorage,
    sink: impl FnOnce(Stream<T>) -> SinkNode,
) -> (TestJob, PushHandle<T>) {
    let (input, source) = sources::push(100_000);
    let pipeline = Pipeline::new().workers(2).checkpoints(storage.checkpoints().allow_fallback());
    sink(pipeline.source(source).id("in")).id("out");
    (TestJob::new(pipeline).unwrap(), input)
}

fn text(path: &Path) -> String {
    fs::read_to_string(path).unwrap()
}

fn lines(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|n| format!("{n}\n")).collect()
}

fn count_to(end: u32, storage: &TestStorage, path: &Path) -> Result<(), Error> {
    let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints());
    let numbers = pipeline.source(sources::iter(0..end)).id("in");
    numbers.sink_exactly_once(JsonLines::create(path)).id("out");
    TestJob::new(pipeline)?.poll()
}

#[test]
fn rows_wait_on_disk_and_out_of_sight_until_a_checkpoint_covers_them() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let path = folder.path().join("out");
    fs::write(&path, "what was there before").unwrap();
    let start = || start(&storage, |rows| rows.sink_exactly_once(JsonLines::create(&path)));
    let (mut job, input) = start();
    assert!(input.send_all(0..50_000).is_ok());
    job.poll().unwrap();
    assert_eq!(text(&path), "what was there before");
    let waiting = text(&folder.path().join(".out.pending-0"));
    assert!(lines(0..50_000).len() - waiting.len() <= 64 * 1024);
    job.checkpoint().unwrap();
    assert!(input.send_all(50_000..90_000).is_ok());
    job.poll().unwrap();
    drop(job);
    assert!(text(&path) == lines(0..50_000));

    let (mut job, input) = start();
    assert!(input.send_all(50_000..90_000).is_ok());
    job.drain().unwrap();
    assert!(text(&path) == lines(0..90_000));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn a_crash_after_any_step_loses_and_repeats_no_row_or_header() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out");
    let row = |n: u32| format!("{n}{}", "x".repeat(200));
    let all = (0..2_000).fold("value\n".to_owned(), |all, n| all + &row(n) + "\n");
    for crash_after in 0.. {
        let storage = TestStorage::new();
        let start = || {
            let pipeline = Pipeline::new().workers(2).checkpoints(storage.checkpoints());
            let rows = pipeline.source(sources::iter(0..2_000)).id("in").map(row);
            rows.sink_exactly_once(Csv::create(&path)).id("out");
            TestJob::new(pipeline).unwrap()
        };
        let mut job = start();
        for _ in 0..crash_after {
            job.step().unwrap();
            job.request_checkpoint();
        }
        let had_finished = job.is_finished();
        drop(job);
        start().poll().unwrap();
        assert!(text(&path) == all, "{crash_after}");
        if had_finished || crash_after == 200 {
            return assert!(had_finished && crash_after > 3, "{crash_after}");
        }
    }
}

#[test]
fn a_finished_job_touches_nothing_and_notices_another_file() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let path = folder.path().join("out");
    count_to(50_000, &storage, &path).unwrap();
    File::options().write(true).open(&path).unwrap().set_modified(UNIX_EPOCH).unwrap();
    for _ in 0..2 {
        count_to(50_000, &storage, &path).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().modified().unwrap(), UNIX_EPOCH);
    }
    assert!(text(&path) == lines(0..50_000));
    for other in [lines(0..49_999), lines(1..60_000), String::new()] {
        fs::write(&path, &other).unwrap();
        let error = count_to(50_000, &storage, &path).unwrap_err().to_string();
        assert!(error.contains("it was replaced or") && text(&path) == other, "{error}");
    }
    fs::remove_file(&path).unwrap();
    let error = count_to(50_000, &storage, &path).unwrap_err().to_string();
    assert!(error.contains("it is gone; put it back"), "{error}");
}

#[test]
fn falling_back_to_an_older_checkpoint_cuts_the_file_back() {
    let (file, storage) = (tempfile::NamedTempFile::new().unwrap(), TestStorage::new());
    let start = || start(&storage, |rows| rows.sink_exactly_once(JsonLines::create(&file)));
    let (mut job, input) = start();
    for row in [1, 2] {
        input.send(row).unwrap();
        job.poll().and_then(|()| job.checkpoint()).unwrap();
    }
    drop(job);
    assert!(text(file.path()) == "1\n2\n" && storage.damage_latest());
    let (mut job, _input) = start();
    job.poll().unwrap();
    assert_eq!(text(file.path()), "1\n");
}

#[test]
fn exactly_once_needs_a_regular_file() {
    let folder = tempfile::tempdir().unwrap();
    for (sink, why) in [(Csv::new(Vec::new()), "`create(path)`"), (Csv::create(&folder), "regular")]
    {
        let (mut job, _input) =
            start::<u8>(&TestStorage::new(), |rows| rows.sink_exactly_once(sink));
        let error = job.poll().unwrap_err().to_string();
        assert!(error.contains(why), "{error}");
    }
}

#[test]
fn an_ordinary_sink_appends_after_its_last_whole_row_and_under_its_header() {
    type Row = BTreeMap<&'static str, &'static str>;
    type Attach = fn(Stream<Row>, &Path) -> SinkNode;
    let cases: [(Attach, &str, &str); 2] = [
        (|rows, path| rows.sink(Csv::create(path)), "3,\"torn\n", "'=a,b\n1,\"x\ny\"\n2,\n"),
        (
            |rows, path| rows.sink(JsonLines::create(path)),
            "{\"=a\":\"torn",
            "{\"=a\":\"1\",\"b\":\"x\\ny\"}\n{\"=a\":\"2\"}\n",
        ),
    ];
    for (attach, torn, expected) in cases {
        let (file, storage) = (tempfile::NamedTempFile::new().unwrap(), TestStorage::new());
        for row in
            [None, Some(Row::from([("=a", "1"), ("b", "x\ny")])), Some(Row::from([("=a", "2")]))]
        {
            File::options().append(true).open(&file).unwrap().write_all(torn.as_bytes()).unwrap();
            let (mut job, input) = start(&storage, |rows| attach(rows, file.path()));
            assert!(input.send_all(row).is_ok());
            job.poll().and_then(|()| job.stop()).unwrap();
        }
        assert_eq!(text(file.path()), expected);
    }
}

#[test]
fn a_sink_that_is_new_to_a_restored_job_does_not_empty_its_file() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let path = folder.path().join("out");
    start(&storage, |rows: Stream<u32>| rows.for_each(drop)).0.checkpoint().unwrap();
    fs::write(&path, "kept").unwrap();
    let (mut job, _input) =
        start(&storage, |rows: Stream<u32>| rows.sink_exactly_once(JsonLines::create(&path)));
    assert!(job.poll().unwrap_err().to_string().contains("is not empty"));
    assert_eq!(text(&path), "kept");
}
