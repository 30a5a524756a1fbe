//! Files that grow, appear, and are rotated or truncated.

use std::fs;
use std::path::Path;
use std::sync::mpsc;

use highwater::Pipeline;
use highwater::sources::Files;

use crate::support::{SECOND, append, gzip, numbered, sorted, start};

/// Renames `app.log.2` to `app.log.3` and so on down to `app.log`, of which there are `count`.
fn rotate(folder: &Path, count: i64) {
    let name =
        |age| folder.join(if age == 0 { "app.log".into() } else { format!("app.log.{age}") });
    (0..count).rev().for_each(|age| fs::rename(name(age), name(age + 1)).unwrap());
}

#[test]
fn lines_are_read_once_whole_and_a_drain_takes_what_is_there() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = ["a.log", "b.log"].map(|name| folder.path().join(name));
    let (mut job, output) =
        start(Files::new(folder.path().join("*.log")).follow().lines()).unwrap();
    append(&a, "one\ntw");
    job.advance_clock(60 * SECOND).unwrap();
    assert_eq!(output.take(), ["one"]);
    append(&a, "o\nthr");
    append(&b, "new\n");
    job.drain().unwrap();
    assert_eq!(sorted(output.take()), ["new", "two"]);
    assert!(job.is_finished());
}

#[test]
fn a_gzipped_file_is_waited_for_while_it_is_copied_in() {
    let folder = tempfile::tempdir().unwrap();
    let (mut job, output) = start(Files::new(folder.path()).follow().lines()).unwrap();
    for byte in [gzip("one\n"), gzip("two")].concat() {
        append(&folder.path().join("a.gz"), [byte]);
        job.advance_clock(SECOND / 4).unwrap();
    }
    job.advance_clock(10 * SECOND).unwrap();
    assert_eq!(output.take(), ["one", "two"]);
}

#[test]
fn a_truncated_file_is_read_from_its_start_and_its_copy_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("app.log");
    append(&log, "one\n");
    let (mut job, output) = start(Files::new(&log).follow().lines()).unwrap();
    for contents in ["2\n", "three, which is longer\n"] {
        fs::copy(&log, folder.path().join("app.log.1")).unwrap();
        fs::write(&log, contents).unwrap();
        job.advance_clock(SECOND).unwrap();
    }
    assert_eq!(output.take(), ["one", "2", "three, which is longer"]);
}

#[test]
fn several_rotations_between_two_looks_lose_and_repeat_nothing() {
    for pattern in ["app.log", "app.log*"] {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("app.log");
        append(&log, "0\n");
        let files = Files::new(folder.path().join(pattern)).follow();
        let (mut job, output) = start(files.json_lines::<i64>()).unwrap();
        for round in 1..=20 {
            rotate(folder.path(), round);
            append(&log, numbered([2 * round]));
            // The writer has not reopened its log yet.
            append(&folder.path().join("app.log.1"), numbered([2 * round - 1]));
            if round % 4 == 0 {
                job.advance_clock(SECOND).unwrap();
            }
        }
        append(&folder.path().join("app.log.21.gz"), gzip("0\n"));
        job.advance_clock(30 * SECOND).unwrap();
        assert_eq!(sorted(output.take()), Vec::from_iter(0..=40), "{pattern}");
        #[cfg(target_os = "linux")]
        assert_eq!(crate::support::open_in(folder.path()), 1);
    }
}

#[test]
fn a_log_rotated_100_times_while_being_written_loses_and_repeats_nothing() {
    for pattern in ["app.log", "app.log*"] {
        let folder = tempfile::tempdir().unwrap();
        let log = folder.path().join("app.log");
        append(&log, "0\n");
        let (pipeline, (sender, read)) = (Pipeline::new().workers(2), mpsc::channel());
        let files = Files::new(folder.path().join(pattern)).follow();
        pipeline.source(files.json_lines::<i64>()).for_each(move |n| sender.send(n).unwrap());
        let job = pipeline.spawn().unwrap();
        assert_eq!(read.recv_timeout(30 * SECOND), Ok(0));
        let mut all = Vec::new();
        for round in 0..100 {
            for piece in numbered(round * 50 + 1..=round * 50 + 50).as_bytes().chunks(37) {
                append(&log, piece);
                // Now and then the reader must catch up, so that it looks while the log changes.
                while round % 20 == 10 && all.len() <= round as usize * 50 {
                    all.push(read.recv_timeout(30 * SECOND).unwrap());
                }
            }
            rotate(folder.path(), round + 1);
        }
        all.extend((all.len()..5_000).map(|_| read.recv_timeout(30 * SECOND).unwrap()));
        job.drain().unwrap();
        assert!(sorted(all).into_iter().eq(1..=5_000) && read.try_recv().is_err(), "{pattern}");
    }
}

#[test]
fn a_quiet_file_goes_idle() {
    let folder = tempfile::tempdir().unwrap();
    append(&folder.path().join("a"), "1\n");
    let (pipeline, output) = (Pipeline::new(), highwater::testing::TestOutput::new());
    pipeline
        .source(Files::new(folder.path()).follow().json_lines::<i64>())
        .try_timestamps(|&n| Ok(highwater::Timestamp::from_secs(n)?))
        .watermarks(highwater::WatermarkStrategy::monotonous().with_idleness(10 * SECOND))
        .sink(output.clone());
    let mut job = highwater::testing::TestJob::new(pipeline).unwrap();
    job.advance_clock(5 * SECOND).unwrap();
    assert!(!output.is_idle());
    job.advance_clock(10 * SECOND).unwrap();
    assert!(output.is_idle());
}

#[test]
fn rotations_from_before_the_start_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("app.log");
    append(&folder.path().join("app.log.1"), "old\n");
    let (mut job, output) = start(Files::new(&log).follow().lines()).unwrap();
    append(&log, "new\n");
    job.advance_clock(SECOND).unwrap();
    assert_eq!(output.take(), ["new"]);
}

#[test]
fn a_file_that_is_renamed_to_another_wanted_name_is_still_followed() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = ["a.log", "b.log"].map(|name| folder.path().join(name));
    append(&a, "one\n");
    let (mut job, output) = start(Files::new(folder.path()).follow().lines()).unwrap();
    fs::rename(a, &b).unwrap();
    job.advance_clock(60 * SECOND).unwrap();
    append(&b, "two\n");
    job.advance_clock(SECOND).unwrap();
    assert_eq!(output.take(), ["one", "two"]);
}

#[test]
fn a_drain_does_not_drop_the_rows_of_a_file_that_lacks_a_column() {
    let folder = tempfile::tempdir().unwrap();
    append(&folder.path().join("a.csv"), "t,k\n1,a\n2,");
    let files = Files::new(folder.path()).follow().fields(["when"], |_| Ok(()));
    let error = start(files).and_then(|(mut job, _)| job.drain()).unwrap_err().to_string();
    assert!(error.contains("no column \"when\""), "{error}");
}
