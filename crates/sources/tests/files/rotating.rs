//! Every line of a followed log is read once, whatever is done to its file.

use std::fs;
use std::path::{Path, PathBuf};

use highwater::sources::Files;
use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{Pipeline, Timestamp, WatermarkStrategy};

use crate::support::{SECOND, append, gzip, numbered, sorted, start};

const HEADER: &str = "n,padding\n";

/// Two logs of CSV with one header, and their rotations.
struct Logs {
    folder: PathBuf,
    /// Where rotations go.
    old: PathBuf,
    random: fastrand::Rng,
    written: u64,
    steps: Vec<String>,
}

impl Logs {
    fn write(&mut self, path: &Path) {
        if fs::metadata(path).map_or(0, |file| file.len()) == 0 {
            append(path, HEADER);
        }
        // Some files get longer than the part of them that is checksummed, and some have no row.
        let padding = "x".repeat(if self.random.u8(..4) == 0 { 3_000 } else { 1 });
        for _ in 0..self.random.u8(..4) {
            append(path, format!("{},{padding}\n", self.written));
            self.written += 1;
        }
    }

    fn rotation(&self, name: &str, age: u32, end: &str) -> PathBuf {
        self.old.join(format!("{name}.{age}{end}"))
    }

    /// Makes room for a rotation, and returns its path.
    fn shift(&self, name: &str) -> PathBuf {
        for (age, end) in (1..20).rev().flat_map(|age| [(age, ""), (age, ".gz")]) {
            let _ = fs::rename(self.rotation(name, age, end), self.rotation(name, age + 1, end));
        }
        self.rotation(name, 1, "")
    }

    /// Does one operation. `pause` may let the job run in the middle of it.
    fn operate(&mut self, pause: &mut dyn FnMut()) {
        let name = ["a.csv", "b.csv"][self.random.usize(..4) / 3];
        let (log, choice) = (self.folder.join(name), self.random.usize(..9));
        let operation = ["rename", "copy", "truncate", "replace", "compress"].get(choice);
        self.steps.push(format!("{} {name}", operation.unwrap_or(&"write")));
        let contents = fs::read(&log).unwrap();
        let mut write_slowly = |path: &Path, bytes: &[u8], cut: usize| {
            fs::write(path, &bytes[..cut % (bytes.len() + 1)]).unwrap();
            pause();
            append(path, &bytes[cut % (bytes.len() + 1)..]);
            pause();
        };
        let cut = self.random.usize(..100_000);
        match choice {
            0 => {
                let rotated = self.shift(name);
                fs::rename(&log, &rotated).unwrap();
                append(&log, "");
                pause();
                // The writer has not reopened its log yet.
                self.write(&rotated);
            }
            1 => write_slowly(&self.shift(name), &contents, cut),
            2 => {
                write_slowly(&self.shift(name), &contents, cut);
                fs::write(&log, "").unwrap();
            }
            3 => {
                let temporary = self.folder.join(format!(".{name}.tmp"));
                fs::write(&temporary, contents).unwrap();
                self.write(&temporary);
                fs::rename(temporary, log).unwrap();
            }
            4 => {
                let age = self.random.u32(1..3);
                if let Ok(plain) = fs::read(self.rotation(name, age, "")) {
                    write_slowly(&self.rotation(name, age, ".gz"), &gzip(plain), cut);
                    fs::remove_file(self.rotation(name, age, "")).unwrap();
                }
            }
            _ => self.write(&log),
        }
    }
}

fn rotate_at_random(seed: u64) {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let at = |name: &str| folder.path().join(name);
    let (given, old) = match seed % 7 {
        0 => (vec![at("")], at("")),
        1 => (vec![at("")], at("old")),
        2 => (vec![at("*.csv")], at("")),
        3 => (vec![at("*.csv*")], at("")),
        4 => (vec![at("a.csv"), at("b.csv")], at("")),
        5 => (vec![at("*.csv")], at("old")),
        _ => (vec![at("a.csv"), at("b.csv")], at("old")),
    };
    fs::create_dir_all(&old).unwrap();
    let (random, mut timing) = (fastrand::Rng::with_seed(seed), fastrand::Rng::with_seed(!seed));
    let mut logs = Logs { folder: at(""), old, random, written: 0, steps: Vec::new() };
    ["a.csv", "b.csv"].into_iter().for_each(|name| logs.write(&at(name)));
    if seed % 7 >= 4 {
        append(&logs.rotation("a.csv", 1, ""), format!("{HEADER}999999,from before the job\n"));
    }
    let mut read = Vec::new();
    for run in 0..4 {
        let (pipeline, output) = (Pipeline::new().workers(1 + run % 3), TestOutput::new());
        let pipeline = pipeline.checkpoints(storage.checkpoints());
        let rows = Files::all(&given).follow().csv::<(u64, String)>();
        pipeline.source(rows).id("in").map(|row| row.0).sink(output.clone());
        let mut job = TestJob::new(pipeline).unwrap();
        job.poll().unwrap();
        for _ in 0..6 {
            let mut pause = || {
                let quarters = [0, 0, 0, 1, 1, 28][timing.usize(..6)];
                job.advance_clock(SECOND / 4 * quarters).unwrap();
            };
            logs.operate(&mut pause);
            pause();
        }
        if run < 3 { job.stop() } else { job.drain() }.unwrap();
        assert_eq!(job.report().gaps(), 0, "seed {seed}: {:?}", job.report().first_gap());
        read.extend(output.take());
        logs.steps.push("down".into());
        (0..if run < 3 { 4 } else { 0 }).for_each(|_| logs.operate(&mut || ()));
        logs.steps.push("up".into());
    }
    assert_eq!(sorted(read), Vec::from_iter(0..logs.written), "seed {seed}: {:?}", logs.steps);
}

#[test]
fn random_rotations_and_restarts_lose_and_repeat_nothing() {
    (0..56).for_each(rotate_at_random);
}

#[test]
fn files_that_begin_alike_are_both_read_whole() {
    let folder = tempfile::tempdir().unwrap();
    let [a, b] = ["a.log", "b.log"].map(|name| folder.path().join(name));
    append(&a, numbered(0..2_000));
    let (mut job, output) = start(Files::new(folder.path()).follow().json_lines::<i64>()).unwrap();
    for (path, numbers) in [(&b, 0..1_500), (&b, 1_500..2_000), (&b, -1..0), (&a, -2..-1)] {
        append(path, numbered(numbers));
        job.advance_clock(SECOND).unwrap();
    }
    job.advance_clock(5 * SECOND).unwrap();
    assert_eq!(sorted(output.take()), sorted((-2..2_000).chain(0..2_000).collect()));
}

#[test]
fn a_renamed_log_stops_holding_the_watermark_and_is_still_read() {
    let folder = tempfile::tempdir().unwrap();
    let [log, rotated] = ["app.log", "kept"].map(|name| folder.path().join(name));
    append(&log, "1\n");
    let (pipeline, output) = (Pipeline::new(), TestOutput::new());
    pipeline
        .source(Files::new(&log).follow().json_lines::<i64>())
        .try_timestamps(|&n| Ok(Timestamp::from_secs(n)?))
        .watermarks(WatermarkStrategy::monotonous())
        .sink(output.clone());
    let mut job = TestJob::new(pipeline).unwrap();
    job.poll().unwrap();
    fs::rename(&log, &rotated).unwrap();
    append(&log, "100\n");
    job.advance_clock(600 * SECOND).unwrap();
    assert_eq!(output.watermark().and_then(|it| it.timestamp()), Timestamp::from_secs(100).ok());
    append(&rotated, "101\n");
    job.advance_clock(SECOND).unwrap();
    assert_eq!(output.take(), [1, 100, 101]);
}

#[test]
fn lines_that_are_gone_unread_are_counted_across_restarts() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [a, b] = ["a.log", "b.log"].map(|name| folder.path().join(name));
    append(&a, numbered(0..100_000));
    let start = || {
        let (pipeline, output) = (Pipeline::new(), TestOutput::new());
        let pipeline = pipeline.checkpoints(storage.checkpoints());
        pipeline.source(Files::new(folder.path()).follow().lines()).id("in").sink(output.clone());
        (TestJob::new(pipeline).unwrap(), output)
    };
    let (mut job, output) = start();
    while output.take().is_empty() && job.step().unwrap() {}
    job.stop().unwrap();
    drop(job);
    fs::write(&a, "").unwrap();
    append(&b, "read to its end\n");
    for is_first in [true, false] {
        let (mut job, _) = start();
        job.advance_clock(SECOND).unwrap();
        let _ = fs::remove_file(&b);
        job.advance_clock(10 * SECOND).unwrap();
        job.stop().unwrap();
        let report = job.report();
        assert_eq!(report.gaps(), 1);
        assert_eq!(report.first_gap().is_some_and(|gap| gap.contains("a.log was")), is_first);
    }
}

#[test]
fn a_folder_that_was_followed_by_inode_carries_on_wherever_it_is_copied_to() {
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/followed-format-1");
    let folder = tempfile::tempdir().unwrap();
    let [logs, state] = ["logs", "state"].map(|name| {
        let copy = folder.path().join(name);
        fs::create_dir(&copy).unwrap();
        for file in fs::read_dir(fixture.join(name)).unwrap().map(Result::unwrap) {
            fs::copy(file.path(), copy.join(file.file_name())).unwrap();
        }
        copy
    });
    // The checkpoint has read all of these. `app.log.1` had ended, and `app.log.2.gz` is the archive
    // of a log that had.
    append(&logs.join("app.log.1"), "late\n");
    append(&logs.join("app.log"), "more\n");
    append(&logs.join("empty.log"), "first\n");
    append(&logs.join("half.log"), "lf\n");
    for expected in [&["first", "half", "late", "more"][..], &[]] {
        let (pipeline, output) = (Pipeline::new(), TestOutput::new());
        let pipeline = pipeline.checkpoints(highwater::Checkpoints::new(&state));
        pipeline.source(Files::new(&logs).follow().lines()).id("in").sink(output.clone());
        let mut job = TestJob::new(pipeline).unwrap();
        job.advance_clock(10 * SECOND).unwrap();
        job.stop().unwrap();
        assert_eq!(sorted(output.take()), expected);
        assert_eq!(job.report().gaps(), 0);
    }
}

#[test]
fn a_log_that_is_truncated_while_it_is_read_leaves_a_gap_and_no_broken_line() {
    let folder = tempfile::tempdir().unwrap();
    let log = folder.path().join("app.log");
    append(&log, numbered(100_000..200_000));
    let (pipeline, output) = (Pipeline::new(), TestOutput::new());
    pipeline.source(Files::new(&log).follow().json_lines::<i64>()).sink(output.clone());
    let (mut job, mut read) = (TestJob::new(pipeline).unwrap(), Vec::new());
    while read.is_empty() && job.step().unwrap() {
        read = output.take();
    }
    fs::write(&log, "7\n").unwrap();
    job.advance_clock(10 * SECOND).unwrap();
    read.extend(output.take());
    let count = read.len() as i64 - 1;
    assert!(sorted(read).into_iter().eq([7].into_iter().chain(100_000..100_000 + count)));
    let expected = format!("app.log was truncated or removed before line {} was read", count + 1);
    assert!(job.report().first_gap().unwrap().ends_with(&expected));
}

#[test]
fn rotations_into_a_subdirectory_are_found_from_an_exact_path_and_earlier_ones_are_not_read() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("old")).unwrap();
    append(&at("old/app.log.9"), "before the job\n");
    let earlier = fs::File::options().write(true).open(at("old/app.log.9")).unwrap();
    earlier.set_modified(std::time::UNIX_EPOCH).unwrap();
    append(&at("app.log"), "1\n");
    let (mut job, output) = start(Files::new(at("app.log")).follow().lines()).unwrap();
    for (line, rotated) in [("2\n", "old/app.log.2"), ("3\n", "old/app.log.1")] {
        append(&at("app.log"), line);
        fs::copy(at("app.log"), at(rotated)).unwrap();
        fs::write(at("app.log"), "").unwrap();
    }
    job.advance_clock(10 * SECOND).unwrap();
    assert_eq!(sorted(output.take()), ["1", "2", "3"]);
}
