//! Files across restarts. Dropping a `TestJob` is a crash.

use std::fs;
use std::path::{Path, PathBuf};

use highwater::sources::{Discovery, FileSource, Files, OpenContext, Reader, Source};
use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{BoxError, Pipeline};

use crate::support::{SECOND, append, gzip, numbered, sorted, utf16};

fn start(storage: &TestStorage, files: Files) -> (TestJob, TestOutput<String>) {
    let pipeline = Pipeline::new().workers(2).checkpoints(storage.checkpoints());
    let output = TestOutput::new();
    pipeline.source(files.lines()).id("in").sink(output.clone());
    (TestJob::new(pipeline).unwrap(), output)
}

/// What a run reads in some seconds, up to its stop.
fn run(storage: &TestStorage, files: Files, seconds: u32) -> Result<Vec<String>, String> {
    let (mut job, output) = start(storage, files);
    let ran =
        job.poll().and_then(|()| job.advance_clock(seconds * SECOND)).and_then(|()| job.stop());
    ran.map(|()| output.take()).map_err(|error| error.to_string())
}

/// Stops as soon as something has been read, and says whether that was all.
fn run_briefly(storage: &TestStorage, files: Files, read: &mut Vec<String>) -> bool {
    let ((mut job, output), before) = (start(storage, files), read.len());
    while read.len() == before && job.step().unwrap() {
        read.extend(output.take());
    }
    let is_finished = job.is_finished();
    job.stop().unwrap();
    read.extend(output.take());
    is_finished
}

fn follow(storage: &TestStorage, path: &Path, seconds: u32) -> String {
    sorted(run(storage, Files::new(path).follow(), seconds).unwrap()).concat()
}

fn logs<const N: usize>(folder: &Path, suffixes: [&str; N]) -> [PathBuf; N] {
    suffixes.map(|suffix| folder.join(format!("app.log{suffix}")))
}

fn compress(path: &Path, archive: &Path) {
    append(archive, gzip(fs::read(path).unwrap()));
    fs::remove_file(path).unwrap();
}

#[test]
fn any_file_resumes_wherever_it_was_stopped_and_its_progress_too() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a");
    let line = |n| format!("{n} {} {}\n", "x".repeat(200), if n > 5_000 { "é" } else { "e" });
    let text: String = (0..10_000).map(line).collect();
    let legacy = text.chars().map(|c| c as u8).collect();
    let wide = utf16(&format!("\u{FEFF}{text}"), u16::to_be_bytes);
    let files = [text.clone().into(), gzip(&text), wide].map(|file| (file, "utf-8"));
    for (file, label) in files.into_iter().chain([(legacy, "latin1")]) {
        fs::write(&path, &file).unwrap();
        let (storage, mut read, size) = (TestStorage::new(), Vec::new(), file.len() as u64);
        for runs in 1.. {
            // Later runs have the encoding from the checkpoint.
            let files =
                if runs == 1 { Files::new(&path).encoding(label) } else { Files::new(&path) };
            let progress = files.progress();
            if run_briefly(&storage, files, &mut read) {
                assert!(runs > 2, "{runs}");
                assert_eq!((progress.bytes_read(), progress.bytes_total()), (size, Some(size)));
                break;
            }
        }
        assert!(read.iter().eq(text.lines()));
    }
}

#[test]
fn a_replaced_file_is_noticed_whether_it_had_ended_or_not() {
    let folder = tempfile::tempdir().unwrap();
    let (path, text) = (folder.path().join("a"), numbered(0..100_000));
    let starts_alike = numbered(0..2_000) + &numbered(1..100_000);
    for other in [format!("!{text}"), numbered(0..2_000), starts_alike] {
        fs::write(&path, &text).unwrap();
        let [ended, begun] = [(); 2].map(|()| TestStorage::new());
        run(&ended, Files::new(&path), 0).unwrap();
        assert!(!run_briefly(&begun, Files::new(&path), &mut Vec::new()));
        fs::write(&path, other).unwrap();
        for storage in [ended, begun] {
            let error = run(&storage, Files::new(&path), 0).unwrap_err();
            assert!(
                error.contains("it was replaced") && error.contains(path.to_str().unwrap()),
                "{error}"
            );
        }
    }
}

#[test]
fn only_a_file_that_had_ended_may_be_missing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.log");
    for given in [path.clone(), folder.path().into(), folder.path().join("*.log")] {
        fs::write(&path, numbered(0..100_000)).unwrap();
        let [ended, begun] = [(); 2].map(|()| TestStorage::new());
        run(&ended, Files::new(&given), 0).unwrap();
        run_briefly(&begun, Files::new(&given), &mut Vec::new());
        fs::remove_file(&path).unwrap();
        assert_eq!(run(&ended, Files::new(&given), 0), Ok(vec![]));
        assert!(run(&begun, Files::new(&given), 0).unwrap_err().contains("a.log"));
        let mistyped = Files::all([&given, &folder.path().join("b")]);
        assert!(run(&ended, mistyped, 0).unwrap_err().contains("no such file"));
    }
}

#[test]
fn a_log_that_was_rotated_while_the_job_was_down_resumes_under_its_new_name() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [log, newer, older] = logs(folder.path(), ["", ".1", ".2"]);
    append(&log, "read\n");
    assert_eq!(follow(&storage, &log, 1), "read");
    append(&log, "1\n");
    fs::rename(&log, older).unwrap();
    append(&newer, "2\n");
    append(&log, "3\n");
    assert_eq!(follow(&storage, &log, 10), "123");
    append(&log, "4\n");
    assert_eq!(follow(&storage, &log, 10), "4");
}

#[test]
fn a_log_that_was_compressed_while_the_job_was_down_resumes_in_its_archive() {
    for given in ["app.log", "app.log*"] {
        let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
        let ([log, newer, older], given) =
            (logs(folder.path(), ["", ".1.gz", ".2.gz"]), folder.path().join(given));
        append(&log, "read\n");
        assert_eq!(follow(&storage, &given, 1), "read");
        append(&log, "1\n");
        compress(&log, &newer);
        append(&log, "2\n");
        assert_eq!(follow(&storage, &given, 1), "12");

        fs::rename(&newer, older).unwrap();
        append(&log, "3\n");
        compress(&log, &newer);
        append(&log, "4\n");
        assert_eq!(follow(&storage, &given, 10), "34");
        assert_eq!(follow(&storage, &given, 10), "");
    }
}

#[test]
fn a_followed_log_that_was_truncated_while_the_job_was_down_is_read_from_its_start() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [log] = logs(folder.path(), [""]);
    for line in ["one", "2", "three, which is longer"] {
        fs::write(&log, format!("{line}\n")).unwrap();
        assert_eq!(follow(&storage, &log, 1), line);
    }
}

#[test]
fn a_restart_that_would_read_a_file_twice_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let [plain, roundabout] = ["a.log", "sub/../a.log"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("sub")).unwrap();
    append(&plain, "one\n");
    for follows in [false, true] {
        let storage = TestStorage::new();
        let run = |path: &Path, follows| {
            run(&storage, if follows { Files::new(path).follow() } else { Files::new(path) }, 1)
        };
        run(&plain, follows).unwrap();
        assert!(run(&plain, !follows).unwrap_err().contains("its files; do the same"));
        match run(&roundabout, follows) {
            Ok(lines) => assert!(follows && lines.is_empty()),
            Err(error) => assert!(!follows && error.contains("spell it the same way")),
        }
        run(&plain, follows).unwrap();
    }
}

#[test]
#[cfg(unix)]
fn a_further_path_to_a_file_of_the_checkpoint_adds_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [log, link] = ["a.log", "sub/link"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("sub")).unwrap();
    append(&log, "one\n");
    fs::hard_link(&log, &link).unwrap();
    for follows in [false, true] {
        let storage = TestStorage::new();
        let run = |files: Files| run(&storage, if follows { files.follow() } else { files }, 1);
        assert_eq!(run(Files::new(&log)).unwrap(), ["one"]);
        assert_eq!(run(Files::all([&link, &log])), Ok(vec![]));
    }
}

/// Lists what earlier releases did for a directory and one of its files.
struct ListedAsBefore(FileSource<String>, Vec<(PathBuf, u32)>);

impl Source for ListedAsBefore {
    type Item = String;
    type Partition = <FileSource<String> as Source>::Partition;
    type Reader = <FileSource<String> as Source>::Reader;

    fn discover(&mut self, cx: &mut Discovery<'_, Self::Partition>) -> Result<(), BoxError> {
        for (path, repeat) in &self.1 {
            let id = serde_json::json!({"Named": {"path": path.as_os_str(), "repeat": repeat}});
            cx.add(serde_json::from_str(&id.to_string())?);
        }
        Ok(())
    }

    fn open(
        &mut self,
        id: &Self::Partition,
        resume: Option<<Self::Reader as Reader>::Position>,
        cx: &OpenContext<'_>,
    ) -> Result<Self::Reader, BoxError> {
        self.0.open(id, resume, cx)
    }
}

#[test]
fn a_checkpoint_that_lists_a_file_twice_and_a_success_marker_carries_on() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [part, marker] = ["part", "_SUCCESS"].map(|name| folder.path().join(name));
    append(&part, numbered(0..50_000));
    append(&marker, "");
    let files = || Files::all([folder.path(), &part]);
    let listed = vec![(marker, 0), (part.clone(), 0), (part.clone(), 1)];
    let (pipeline, output) =
        (Pipeline::new().checkpoints(storage.checkpoints()), TestOutput::new());
    pipeline.source(ListedAsBefore(files().lines(), listed)).id("in").sink(output.clone());
    let (mut job, mut before) = (TestJob::new(pipeline).unwrap(), 0);
    while before == 0 && job.step().unwrap() {
        before += output.take().len();
    }
    job.stop().unwrap();
    before += output.take().len();
    drop(job);
    assert!(before < 100_000);
    assert_eq!(before + run(&storage, files(), 0).unwrap().len(), 100_000);
}

#[test]
fn a_copy_of_a_followed_file_is_read_on_from_where_that_was() {
    let folder = tempfile::tempdir().unwrap();
    let ([log, copy], storage) = (logs(folder.path(), ["", ".copy"]), TestStorage::new());
    append(&log, "a\nb\n");
    assert_eq!(follow(&storage, &log, 1), "ab");

    append(&copy, "a\nb\nc\n");
    fs::rename(&copy, &log).unwrap();
    assert_eq!(follow(&storage, &log, 1), "c");

    // A file that only starts alike is a new one.
    append(&copy, "a\nd\n");
    fs::rename(&copy, &log).unwrap();
    assert_eq!(follow(&storage, &log, 1), "ad");
}

#[test]
fn lines_added_to_a_file_that_had_ended_are_read_while_the_job_has_not() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let ([short, long], mut read) = (logs(folder.path(), ["-a", "-b"]), Vec::new());
    append(&short, "first\n");
    append(&long, numbered(0..200_000));
    while read.len() < 10_000 {
        assert!(!run_briefly(&storage, Files::new(folder.path()), &mut read));
    }
    append(&short, "second\n");
    read.extend(run(&storage, Files::new(folder.path()), 0).unwrap());
    assert_eq!(read.len(), 200_002);

    append(&short, "third\n");
    let error = run(&storage, Files::new(folder.path()), 0).unwrap_err();
    assert!(error.contains("app.log-a has grown"), "{error}");
}

#[test]
fn lines_added_after_a_drain_refuse_the_restart() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [log] = logs(folder.path(), [""]);
    append(&log, "one\n");
    start(&storage, Files::new(&log).follow()).0.drain().unwrap();
    append(&log, "two\n");
    let error = run(&storage, Files::new(&log).follow(), 1).unwrap_err();
    assert!(error.contains("app.log has grown"), "{error}");
}

#[test]
fn only_a_restored_job_may_have_its_output_in_a_subdirectory_of_its_input() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [log, out] = ["a.log", "out/rows"].map(|name| folder.path().join(name));
    fs::create_dir(folder.path().join("out")).unwrap();
    let run = |input: &Path| {
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        let lines = pipeline.source(Files::new(input).follow().lines()).id("in");
        lines.sink(highwater::sinks::JsonLines::create(&out)).id("out");
        let mut job = TestJob::new(pipeline)?;
        job.advance_clock(5 * SECOND).and_then(|()| job.stop())
    };
    append(&log, "one\n");
    assert!(run(folder.path()).unwrap_err().to_string().contains("among the input files"));
    run(&log).unwrap();
    append(&log, "two\n");
    run(folder.path()).unwrap();
    assert_eq!(fs::read_to_string(&out).unwrap(), "\"one\"\n\"two\"\n");
}

#[test]
fn a_file_that_had_ended_is_not_read_again_under_another_name() {
    let text = numbered(0..1_000);
    let (plain, packed) = (text.clone().into_bytes(), gzip(&text));
    for (old, before, new, after) in [
        ("a", &plain, "done", &plain),
        ("a", &plain, "a.gz", &packed),
        ("a.gz", &packed, "b.gz", &packed),
        ("a.gz", &packed, "a", &plain),
    ] {
        let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
        let (at, mut read) = (|name| folder.path().join(name), Vec::new());
        append(&at(old), before);
        append(&at("long"), numbered(1_000..100_000));
        while read.len() < 10_000 {
            assert!(!run_briefly(&storage, Files::new(folder.path()), &mut read));
        }
        fs::remove_file(at(old)).unwrap();
        append(&at(new), after);
        append(&at("added"), "0\n");
        assert!(!run_briefly(&storage, Files::new(folder.path()), &mut read));
        read.extend(run(&storage, Files::new(folder.path()), 0).unwrap());
        assert_eq!(read.len(), 100_001, "{old} to {new}");
    }
}

#[test]
fn a_file_that_had_ended_and_has_grown_under_another_name_refuses_the_restart() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let [old, new] = ["a", "b"].map(|name| folder.path().join(name));
    append(&old, numbered(0..1_000));
    run(&storage, Files::new(folder.path()), 0).unwrap();
    fs::rename(&old, &new).unwrap();
    append(&new, "more\n");
    let error = run(&storage, Files::new(folder.path()), 0).unwrap_err();
    assert!([old, new].iter().all(|it| error.contains(it.to_str().unwrap())), "{error}");
}
