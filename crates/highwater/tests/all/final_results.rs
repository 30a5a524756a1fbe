//! Windows that fire more than once, and what follows them.

use std::collections::BTreeMap;

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{
    Firing, KeySelector, Pipeline, Session, Sliding, Stream, TimeCharacteristic, Tumbling,
    WindowResult, WindowedStream, Windows,
};

use crate::support::*;

type Counts = Stream<WindowResult<i64, u64>>;

fn refusal(follow: impl FnOnce(Counts)) -> Option<String> {
    let pipeline = Pipeline::new();
    let windows = pipeline.source(TestInput::<i64>::new().source()).key_by(|_| 0);
    follow(windows.window(Tumbling::of(secs(1))).early_every_records(1).aggregate(|a| a.count()));
    TestJob::new(pipeline).err().map(|error| error.to_string())
}

#[test]
fn a_window_after_one_that_repeats_is_refused_unless_the_program_chooses() {
    let add_up = |counts: Counts| {
        counts.map(|it| it.value).window(Tumbling::of(secs(9))).aggregate(|a| a.count()).discard();
    };
    assert!(refusal(add_up).unwrap().contains("`final_results`"));
    assert!(refusal(|it| add_up(it.clone().union(it.each_firing()))).is_some());
    assert!(refusal(|it| it.count_window(2).aggregate(|a| a.count()).discard()).is_some());
    assert!(refusal(|it| add_up(it.sort_by_time(|_| ()).final_results())).is_some());
    assert_eq!(refusal(|it| add_up(it.final_results())), None);
    assert_eq!(refusal(|it| add_up(it.each_firing())), None);
}

/// Each window's final result is its last one, and comes once, on time for the next window.
fn check_finals<W: Windows<i64> + Copy>(windows: W) {
    fn count<W: Windows<i64>>(
        windows: WindowedStream<i64, impl KeySelector<i64, Key = i64>, W>,
        lateness: u64,
    ) -> Counts {
        let windows = windows.allowed_lateness(secs(lateness)).early_every_records(2);
        windows.aggregate(|a| a.count()).id("counts")
    }
    for seed in 0..12 {
        let (input, storage) = (TestInput::new(), TestStorage::new());
        let (mut random, mut outputs) = (fastrand::Rng::with_seed(seed), Vec::new());
        let mut start = |workers| {
            let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
            let keyed = pipeline.source(input.source()).id("input").key_by(|time| time % 2);
            let counts = count(keyed.window(windows), seed % 3 * 7);
            let (on_time, late) = counts.clone().final_results().split_late();
            outputs.push([counts, on_time, late].map(output));
            TestJob::builder().seed(seed).start(pipeline).unwrap()
        };
        let mut job = start(1);
        for now in 0..40 {
            push(&input, [3 * now + random.i64(0..25)]);
            input.advance_watermark(at(3 * now + random.i64(0..20)));
            if random.u8(..8) == 0 {
                job.checkpoint().unwrap();
                drop(job);
                job = start(random.usize(1..4));
            }
        }
        job.drain().unwrap();
        drop(job);
        let [all, finals, late] =
            [0, 1, 2].map(|at| outputs.iter().flat_map(|it| it[at].take()).collect::<Vec<_>>());
        let mut last = BTreeMap::new();
        for new in all.iter().filter(|it| it.firing != Firing::Early) {
            last.retain(|&(key, start, end), _| {
                key != new.key || start < new.start || end > new.end
            });
            last.insert((new.key, new.start, new.end), new.value);
        }
        let finals = finals.iter().map(|it| ((it.key, it.start, it.end), it.value));
        assert_eq!(sorted(finals.collect()), Vec::from_iter(last), "seed {seed}");
        assert!(late.is_empty() && all.len() > 10, "seed {seed}");
    }
}

#[test]
fn final_results_are_the_last_of_each_window() {
    check_finals(Tumbling::of(secs(10)));
    check_finals(Sliding::of(secs(10), secs(4)));
    check_finals(Session::with_gap(secs(4)));
}

#[test]
fn a_record_that_misses_some_of_its_sliding_windows_is_counted_across_restarts() {
    let (input, storage) = (TestInput::new(), TestStorage::new());
    let start = || {
        let pipeline = Pipeline::new().workers(2).checkpoints(storage.checkpoints());
        let windows =
            pipeline.source(input.source()).id("input").window(Sliding::of(secs(10), secs(5)));
        windows.aggregate(|a| a.count()).id("counts").discard();
        TestJob::new(pipeline).unwrap()
    };
    let mut job = start();
    input.advance_watermark(at(12));
    push(&input, [4, 7, 11]);
    job.checkpoint().unwrap();
    assert_eq!(job.snapshot().operators.iter().map(|it| it.partly_late).sum::<u64>(), 1);
    drop(job);
    let report = start().report();
    assert_eq!((report.late(), report.partly_late()), (1, 1));
}

#[test]
fn sessions_of_a_key_never_overlap() {
    for seed in 0..60 {
        let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(1));
        let windows = pipeline.source(input.source()).window(Session::with_gap(secs(5)));
        let windows = windows.allowed_lateness(secs(seed % 2 * 4));
        let sessions = output(windows.aggregate(|a| a.count()).final_results().map(row));
        let (mut job, mut random) =
            (TestJob::new(pipeline).unwrap(), fastrand::Rng::with_seed(seed));
        for now in 0..30 {
            push(&input, [6 * now + random.i64(-12..6)]);
            input.advance_watermark(at(6 * now));
        }
        job.drain().unwrap();
        let sessions = sorted(sessions.take());
        assert!(sessions.windows(2).all(|two| two[0].1 < two[1].0), "seed {seed}: {sessions:?}");
        assert_eq!(sessions.iter().map(|it| it.2).sum::<u64>() + job.report().late(), 30);
    }
}

#[test]
fn a_record_behind_the_watermark_joins_only_an_open_session_that_starts_by_then() {
    let (input, pipeline) = (TestInput::new(), Pipeline::new());
    let windows = pipeline.source(input.source()).window(Session::with_gap(secs(5)));
    let sessions = output(windows.aggregate(|a| a.count()).map(row));
    push(&input, [0, 6]);
    input.advance_watermark(at(8));
    push(&input, [3, 7]);
    input.end();
    assert_eq!(
        (run_to_end(pipeline).late(), sorted(sessions.take())),
        (1, vec![(0, 5, 1), (6, 12, 2)])
    );
}

#[test]
fn a_restart_in_processing_time_repeats_no_final_result() {
    let finals = |restarts: bool| {
        let (storage, input, all) = (TestStorage::new(), TestInput::new(), TestOutput::new());
        let start = |now| {
            let pipeline = Pipeline::new().time(TimeCharacteristic::Processing);
            let pipeline = pipeline.checkpoints(storage.checkpoints());
            let windows =
                pipeline.source(input.source()).id("in").window(Sliding::of(secs(30), secs(10)));
            let counts = windows.allowed_lateness(secs(20)).aggregate(|a| a.count()).id("counts");
            counts.final_results().map(|it| (it.start, it.value)).sink(all.clone());
            TestJob::builder().clock(now).start(pipeline).unwrap()
        };
        let mut job = start(at(0));
        for step in 0..9 {
            push(&input, [0]);
            job.poll().unwrap();
            job.advance_clock(secs(8)).unwrap();
            if restarts && step == 6 {
                job.stop().unwrap();
                let now = job.now();
                drop(job);
                job = start(now);
            }
        }
        job.drain().unwrap();
        all.take()
    };
    assert_eq!(finals(true), finals(false));
}
