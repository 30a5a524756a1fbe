//! Alone in its process, so that it can count the threads and descriptors there.
#![cfg(target_os = "linux")]

#[expect(dead_code, reason = "the other tests use the rest")]
#[path = "all/support.rs"]
mod support;

use std::any::Any;
use std::path::Path;
use std::sync::mpsc;
use std::time::Duration;
use std::{fs, panic, thread};

use highwater::sinks::{self, Sink, SinkContext};
use highwater::sources::{self, Files};
use highwater::{BoxError, Checkpoints, Pipeline, Stream};

const JOBS: usize = 10_000;
/// Files and handles are kept for this many jobs, and then the count is taken.
const ROUND: usize = 250;
/// The jobs of a round that one thread runs. They mostly wait.
const SHARE: usize = 50;
const RECORD: &str = "a record";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Ending {
    InputEnds,
    Drained,
    Stopped,
    Cancelled,
    Dropped,
    DroppedAtOnce,
    Fails,
    Panics,
}

const ENDINGS: [Ending; 8] = {
    use Ending::*;
    [InputEnds, Drained, Stopped, Cancelled, Dropped, DroppedAtOnce, Fails, Panics]
};

/// What a host program may keep for long after its job, and so must hold no thread or descriptor.
type Kept = Vec<Box<dyn Any + Send>>;

/// One record, and then an end or a silence. A blocking iterator waits until `release` hangs up.
fn source(
    pipeline: &Pipeline,
    kind: usize,
    ends: bool,
    file: &Path,
    release: mpsc::Receiver<String>,
    kept: &mut Kept,
) -> Stream<String> {
    match kind {
        0 => {
            let files = Files::new(file);
            kept.push(Box::new(files.progress()));
            pipeline.source(if ends { files } else { files.follow() }.lines())
        }
        1 => {
            let more = release.into_iter().take(usize::from(!ends));
            pipeline.source(
                sources::iter([RECORD.into()].into_iter().chain(more)).blocking().replayable(),
            )
        }
        #[cfg(feature = "crossbeam")]
        2 => {
            let (sender, receiver) = crossbeam_channel::unbounded();
            sender.send(RECORD.into()).unwrap();
            kept.push(Box::new((!ends).then_some(sender)));
            pipeline.source(sources::crossbeam(receiver))
        }
        _ => {
            let (handle, source) = sources::push(1);
            handle.send(RECORD.into()).unwrap();
            kept.push(Box::new((!ends).then_some(handle)));
            pipeline.source(source)
        }
    }
}

/// Blocks in its first record until the job is over.
struct Stuck;

impl Sink<String> for Stuck {
    fn write(&mut self, _: String, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        while !cx.cancellation().is_cancelled() {
            thread::sleep(Duration::from_micros(100));
        }
        Err("gave up".into())
    }
}

/// The number picks one combination of ending, source, sink, checkpoints and workers.
fn run_job(number: usize, folder: &Path, kept: &mut Kept) {
    let mut rest = number;
    let mut pick = |choices: usize| {
        let choice = rest % choices;
        rest /= choices;
        choice
    };
    let (ending, source_kind, sink_kind) = (ENDINGS[pick(ENDINGS.len())], pick(4), pick(3));
    let mut pipeline = Pipeline::new().workers(1 + pick(2));
    if pick(4) == 0 || ending == Ending::Stopped {
        pipeline = pipeline.checkpoints(Checkpoints::new(folder.join(format!("state-{number}"))));
    }

    let ((_release, released), (running, is_running)) = (mpsc::channel(), mpsc::channel());
    let (ends, input) = (ending == Ending::InputEnds, folder.join("input"));
    let records = source(&pipeline, source_kind, ends, &input, released, kept).id("input");
    let records = records.try_map(move |record| {
        let _ = running.send(());
        match ending {
            Ending::Fails => Err("on purpose".into()),
            // Unlike `panic!`, this prints nothing.
            Ending::Panics => panic::resume_unwind(Box::new("on purpose")),
            _ => Ok(record),
        }
    });
    let output = folder.join(format!("output-{number}"));
    let is_orderly = matches!(ending, Ending::InputEnds | Ending::Drained | Ending::Stopped);
    match sink_kind {
        0 => _ = records.sink_exactly_once(sinks::JsonLines::create(output)).id("output"),
        1 if !is_orderly => _ = records.sink(Stuck),
        _ => {
            let (sink, receiver) = sinks::channel(1);
            kept.push(Box::new(receiver));
            records.sink(sink);
        }
    }

    let job = pipeline.spawn().unwrap();
    kept.push(Box::new(job.handle().clone()));
    if ending != Ending::DroppedAtOnce {
        is_running.recv().unwrap();
    }
    match ending {
        Ending::InputEnds => assert_eq!(job.join().unwrap().written(), 1),
        Ending::Drained => assert_eq!(job.drain().unwrap().written(), 1),
        Ending::Stopped => assert!(job.stop().unwrap().last_checkpoint().is_some()),
        Ending::Cancelled => _ = job.cancel().unwrap(),
        Ending::Dropped | Ending::DroppedAtOnce => drop(job),
        Ending::Fails | Ending::Panics => {
            assert!(job.join().unwrap_err().to_string().contains("on purpose"));
        }
    }
}

fn in_use() -> [usize; 2] {
    ["/proc/self/task", "/proc/self/fd"].map(|folder| fs::read_dir(folder).unwrap().count())
}

#[test]
fn ten_thousand_jobs_leave_no_thread_or_descriptor() {
    // In memory if possible, since thousands of checkpoints would wait long for a disk.
    let folder = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
    let before = in_use();
    for round in 0..JOBS / ROUND {
        let folder = tempfile::tempdir_in(&folder).unwrap();
        fs::write(folder.path().join("input"), format!("{RECORD}\n")).unwrap();
        let share = |first: usize| {
            let (path, (keep, kept)) = (folder.path().to_owned(), mpsc::channel());
            support::with_deadline(move || {
                let mut all = Kept::new();
                (first..first + SHARE).for_each(|number| run_job(number, &path, &mut all));
                keep.send(all).unwrap();
            });
            kept.recv().unwrap()
        };
        let _kept = thread::scope(|scope| {
            let firsts = (round * ROUND..).take(ROUND).step_by(SHARE);
            let threads = Vec::from_iter(firsts.map(|first| scope.spawn(move || share(first))));
            Vec::from_iter(threads.into_iter().map(|thread| thread.join().unwrap()))
        });
        support::wait_until(|| in_use() == before);
    }
}
