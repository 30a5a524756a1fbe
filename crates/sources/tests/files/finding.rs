//! Directories, patterns, pipes and progress.

use std::fs;

use highwater::Checkpoints;
use highwater::sinks::Collector;
use highwater::sources::Files;
use highwater::testing::TestJob;

use crate::support::{gzip, lines, sorted};

#[test]
fn directories_and_patterns_stand_for_their_files() {
    let folder = tempfile::tempdir().unwrap();
    fs::create_dir(folder.path().join("sub")).unwrap();
    for name in ["a.log", "[a].log", "b.txt", ".hidden.log", "sub/c.log"] {
        fs::write(folder.path().join(name), name).unwrap();
    }
    let read = |given| lines(Files::new(folder.path().join(given))).map(sorted);
    assert_eq!(read("").unwrap(), ["[a].log", "a.log", "b.txt", "sub/c.log"]);
    assert_eq!(read("**/*.log").unwrap(), ["[a].log", "a.log", "sub/c.log"]);
    assert_eq!(read("[a].log").unwrap(), ["[a].log"]);
    assert!(read("*.csv").unwrap_err().contains("no file matches"));
    assert!(read("[.csv").unwrap_err().contains("no valid pattern"));
}

#[test]
fn a_directory_is_read_as_spark_writes_it() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().join("_root");
    for name in
        ["y=1/d=1/part-0", "y=1/d=1/.part-0.crc", "_temporary/0/part-0", "_SUCCESS", "y=2/p"]
    {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), name).unwrap();
    }
    fs::write(root.join("y=2/empty"), "").unwrap();
    assert_eq!(sorted(lines(Files::new(&root)).unwrap()), ["y=1/d=1/part-0", "y=2/p"]);
    assert_eq!(lines(Files::new(root.join("_SUCCESS"))).unwrap(), ["_SUCCESS"]);
}

#[test]
#[cfg(unix)]
fn a_file_is_read_once_however_many_paths_lead_to_it() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("sub")).unwrap();
    fs::write(at("a.log"), "a\n").unwrap();
    fs::write(at("copy"), "a\n").unwrap();
    fs::hard_link(at("a.log"), at("sub/hard")).unwrap();
    for (link, target) in [("soft", "a.log"), ("sub/up", ".."), ("sub/here", "."), ("self", "self")]
    {
        std::os::unix::fs::symlink(target, at(link)).unwrap();
    }
    for other in ["a.log", "./a.log", "sub/../a.log", "*.log", "soft", "sub/hard"] {
        let files = Files::all([at("a.log"), at(other)]);
        let progress = files.progress();
        assert_eq!(lines(files).unwrap(), ["a"], "{other}");
        assert_eq!(progress.bytes_total(), Some(2));
    }
    assert_eq!(lines(Files::all([at("sub"), at(""), at("a.log")])).unwrap(), ["a", "a"]);
    assert_eq!(lines(Files::new(at("**/*"))).unwrap(), ["a", "a"]);
}

#[test]
fn progress_counts_stored_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let packed = gzip("line\n".repeat(50_000));
    fs::write(folder.path().join("a.gz"), &packed).unwrap();
    fs::write(folder.path().join("b"), "line\n").unwrap();
    let files = Files::new(folder.path());
    let progress = files.progress();
    assert_eq!(progress.bytes_total(), None);
    lines(files).unwrap();
    let total = packed.len() as u64 + 5;
    assert_eq!((progress.bytes_read(), progress.bytes_total()), (total, Some(total)));
}

#[test]
#[cfg(unix)]
fn a_fifo_is_read_as_it_is_written_and_never_holds_up_the_end() {
    use std::io::Write;
    use std::sync::mpsc;

    let deadline = 30 * crate::support::SECOND;
    for is_closed in [true, false] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pipe");
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        let (pipeline, (sender, read)) = (highwater::Pipeline::new(), mpsc::channel());
        pipeline.source(Files::new(&path).lines()).for_each(move |l| sender.send(l).unwrap());
        let job = pipeline.spawn().unwrap();
        let mut writer = fs::OpenOptions::new().write(true).open(&path).unwrap();
        writer.write_all(b"a\nb").unwrap();
        assert_eq!(read.recv_timeout(deadline).unwrap(), "a");

        let _writer = (!is_closed).then_some(writer);
        let (sender, ended) = mpsc::channel();
        std::thread::spawn(move || {
            sender.send(if is_closed { job.join() } else { job.drain() }).is_ok()
        });
        ended.recv_timeout(deadline).unwrap().unwrap();
        assert_eq!(read.try_iter().collect::<String>(), if is_closed { "b" } else { "" });
    }
}

#[test]
fn a_column_that_the_last_file_lacks_stops_the_job_before_any_record() {
    #[derive(serde::Deserialize)]
    struct Row {
        n: u8,
    }
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), "n,m\n1,2\n").unwrap();
    fs::write(folder.path().join("b.csv"), "k,m\n1,2").unwrap();
    let (pipeline, read) = (highwater::Pipeline::new().workers(1), Collector::new());
    let (rows, seen) = (pipeline.source(Files::new(folder.path()).csv::<Row>()), read.clone());
    rows.map(|row| row.n).sink_per_worker(move |_| seen.clone());
    let mut job = TestJob::new(pipeline).unwrap();
    let error = job.poll().unwrap_err().to_string();
    assert!(error.contains("b.csv") && error.contains("no column"), "{error}");
    assert_eq!((read.take(), job.report().read()), (vec![], 0));
}

#[test]
fn checkpoints_under_an_input_directory_are_not_input() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a"), "a\n").unwrap();
    for expected in [&["a"][..], &[]] {
        let (checkpoints, read) = (Checkpoints::new(folder.path().join("state")), Collector::new());
        let pipeline = highwater::Pipeline::new().checkpoints(checkpoints);
        pipeline.source(Files::new(folder.path()).lines()).id("in").sink(read.clone());
        TestJob::new(pipeline).unwrap().poll().unwrap();
        assert_eq!(read.take(), expected);
    }
}

#[test]
fn any_depth_passes_over_folders_that_are_not_data_unless_they_are_named() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["day", "_temporary", ".staging"] {
        std::fs::create_dir(folder.path().join(name)).unwrap();
        std::fs::write(folder.path().join(name).join("a.log"), name).unwrap();
    }
    let read = |pattern| lines(Files::new(folder.path().join(pattern))).unwrap();
    assert_eq!(read("**/*.log"), ["day"]);
    assert_eq!(read("_temporary/**/*.log"), ["_temporary"]);
}
