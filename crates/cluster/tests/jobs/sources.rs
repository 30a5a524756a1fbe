//! Every record is read once, whichever process it exists in.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use highwater::sinks::Collector;
use highwater::sources::{self, Files, Source};
use highwater::{Checkpoints, Job, Pipeline};
use highwater_cluster::Cluster;

use crate::support::{together, wait_until};
use crate::waiting::stop_when;

/// The numbers that all processes and runs have read, each with its process.
#[derive(Clone, Default)]
struct Seen(Arc<Mutex<Vec<(u32, usize)>>>);

impl Seen {
    fn job<S>(&self, source: S, folder: &Path, process: usize, cluster: Cluster) -> Job
    where
        S: Source<Item = String>,
    {
        let checkpoints = Checkpoints::new(folder.join("state")).every(None);
        let pipeline = Pipeline::new().workers(2).checkpoints(checkpoints).cluster(cluster);
        let seen = Arc::clone(&self.0);
        let note = move |line: String| seen.lock().unwrap().push((line.parse().unwrap(), process));
        pipeline.source(source).id("input").for_each(note);
        pipeline.spawn().unwrap()
    }

    fn count(&self) -> usize {
        self.0.lock().unwrap().len()
    }

    fn by(&self, process: usize) -> usize {
        self.0.lock().unwrap().iter().filter(|(_, by)| *by == process).count()
    }

    #[track_caller]
    fn assert_each_once(&self, numbers: Range<u32>) {
        let mut seen: Vec<_> = self.0.lock().unwrap().iter().map(|&(number, _)| number).collect();
        seen.sort_unstable();
        assert_eq!(seen, Vec::from_iter(numbers));
    }
}

fn append(path: impl AsRef<Path>, numbers: Range<u32>) {
    let lines: String = numbers.map(|number| format!("{number}\n")).collect();
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(lines.as_bytes()).unwrap();
}

/// Each of three processes reads the source that `make` fills with that process's number.
#[track_caller]
fn assert_local<S: Source<Item = String>>(make: impl Fn(String) -> S + Send + Sync + 'static) {
    let all = together(3, move |process, cluster| {
        let (pipeline, lines) = (Pipeline::new().workers(2).cluster(cluster), Collector::new());
        pipeline.source(make(process.to_string())).sink(lines.clone());
        pipeline.run().unwrap();
        lines.take()
    });
    assert_eq!(all, [["0"], ["1"], ["2"]]);
}

#[test]
fn each_process_reads_what_is_pushed_in_it() {
    assert_local(|line| {
        let (input, source) = sources::push(1);
        input.send(line).unwrap();
        source
    });
}

#[test]
fn each_process_reads_its_own_std_channel() {
    assert_local(|line| {
        let (sender, receiver) = mpsc::channel();
        sender.send(line).unwrap();
        sources::iter(receiver).blocking()
    });
}

#[test]
fn each_process_reads_its_own_crossbeam_channel() {
    assert_local(|line| {
        let (sender, receiver) = crossbeam_channel::unbounded();
        sender.send(line).unwrap();
        sources::crossbeam(receiver)
    });
}

#[cfg(target_os = "linux")]
#[test]
fn each_process_reads_its_own_descriptor() {
    use std::os::fd::AsRawFd;

    let (folder, open) = (tempfile::tempdir().unwrap(), Mutex::new(Vec::new()));
    assert_local(move |line| {
        let path = folder.path().join(&line);
        fs::write(&path, line).unwrap();
        let file = fs::File::open(path).unwrap();
        let name = format!("/dev/fd/{}", file.as_raw_fd());
        open.lock().unwrap().push(file);
        Files::new(name).lines()
    });
}

#[test]
fn standard_input_is_local_alone_and_refused_among_files() {
    assert!(Files::new("-").lines().is_local());
    let folder = tempfile::tempdir().unwrap();
    append(folder.path().join("a"), 0..1);
    let errors = together(2, move |_, cluster| {
        let pipeline = Pipeline::new().workers(1).cluster(cluster);
        pipeline.source(Files::all([folder.path(), Path::new("-")]).lines()).discard();
        pipeline.run().unwrap_err().to_string()
    });
    assert!(errors.iter().all(|it| it.contains("give it a source of its own")), "{errors:?}");
}

#[test]
fn a_local_position_waits_for_its_process_to_come_back() {
    let (folder, seen) = (tempfile::tempdir().unwrap(), Seen::default());
    // Each process's items are the same in every run, but more of them have come.
    for (processes, arrived, total) in [(2, 3, 6), (1, 4, 7), (2, 5, 10)] {
        let (folder, seen) = (folder.path().to_owned(), seen.clone());
        together(processes, move |process, cluster| {
            let (sender, items) = mpsc::channel();
            (0..arrived).for_each(|n| sender.send((2 * n + process).to_string()).unwrap());
            let job =
                seen.job(sources::iter(items).blocking().replayable(), &folder, process, cluster);
            stop_when(job, process, || seen.count() >= total).unwrap();
        });
    }
    seen.assert_each_once(0..10);
}

#[test]
fn directories_and_patterns_are_shared_out_and_not_read_again() {
    let (folder, seen) = (tempfile::tempdir().unwrap(), Seen::default());
    let (parts, pattern) = (folder.path().join("parts"), folder.path().join("*.txt"));
    fs::create_dir(&parts).unwrap();
    for n in 0..4 {
        append(parts.join(n.to_string()), 20 * n..20 * n + 10);
        append(folder.path().join(format!("{n}.txt")), 20 * n + 10..20 * n + 20);
    }
    for processes in [3, 2, 1, 3] {
        let (folder, seen) = (folder.path().to_owned(), seen.clone());
        let paths = [parts.clone(), pattern.clone()];
        together(processes, move |process, cluster| {
            seen.job(Files::all(&paths).lines(), &folder, process, cluster).join().unwrap();
        });
    }
    seen.assert_each_once(0..80);
    assert_eq!([0, 1, 2].map(|process| seen.by(process)), [30, 30, 20]);
}

/// Three logs that take the next numbers in turn.
#[derive(Clone)]
struct Logs {
    folder: PathBuf,
    written: Arc<Mutex<u32>>,
}

impl Logs {
    fn write(&self) {
        let mut written = self.written.lock().unwrap();
        for name in ["a.log", "b.log", "c.log"] {
            append(self.folder.join(name), *written..*written + 5);
            *written += 5;
        }
    }

    fn rotate(&self) {
        for name in ["a.log", "b.log", "c.log"] {
            let rotated = format!("{name}.{}", self.written());
            fs::rename(self.folder.join(name), self.folder.join(rotated)).unwrap();
        }
        self.write();
    }

    fn written(&self) -> u32 {
        *self.written.lock().unwrap()
    }
}

#[test]
fn followed_logs_are_read_once_through_rotations_and_restarts() {
    let (folder, seen) = (tempfile::tempdir().unwrap(), Seen::default());
    let logs = Logs { folder: folder.path().to_owned(), written: Arc::default() };
    for processes in [3, 2, 1, 3] {
        logs.write();
        let (own_logs, own_seen) = (logs.clone(), seen.clone());
        together(processes, move |process, cluster| {
            let (logs, seen) = (&own_logs, &own_seen);
            let files = Files::new(logs.folder.join("*.log")).follow();
            let job = seen.job(files.lines(), &logs.folder, process, cluster);
            let has_caught_up = || seen.count() >= logs.written() as usize;
            if process == 0 {
                wait_until("the logs to be read", has_caught_up);
                logs.rotate();
            }
            stop_when(job, process, has_caught_up).unwrap();
        });
        seen.assert_each_once(0..logs.written());
        // The first of these makes files that no run sees under a matching name.
        logs.rotate();
        logs.rotate();
    }
    assert!((0..3).all(|process| seen.by(process) > 0));
}
