//! Keys, and the lists and maps of a process function.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{
    BoxError, Data, KeySelector, KeyedStream, ListState, MapState, Offset, Pipeline, Process,
    ProcessContext, Session, Sliding, TimeToLive, Timer, Tumbling, WatermarkStrategy, sources,
};

use crate::support::{at, output, push, run_to_end, secs, sorted};

const RECENT: ListState<i64> =
    ListState::new("recent").time_to_live(TimeToLive::EventTime(secs(10)));
const LATEST: MapState<i64, i64> =
    MapState::new("latest").time_to_live(TimeToLive::ProcessingTime(secs(60)));

type Held = (Vec<i64>, Vec<(i64, i64)>);

fn start(
    input: &TestInput<i64>,
    storage: &TestStorage,
    workers: usize,
) -> (TestJob, TestOutput<Held>) {
    let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
    let keyed = pipeline.source(input.source()).id("input").key_by(|_| 'k');
    let held = keyed.process(|_: &mut Option<()>, number, cx| {
        cx.list(&RECENT)?.push(number);
        cx.map(&LATEST)?.insert(number % 2, number);
        let list = cx.list(&RECENT)?.iter().collect();
        let map = cx.map(&LATEST)?.iter().collect();
        cx.emit((list, map));
        Ok(())
    });
    let results = output(held.id("held"));
    (TestJob::new(pipeline).unwrap(), results)
}

#[test]
fn lists_and_maps_survive_a_restart_and_expire_element_by_element() {
    let (input, storage) = (TestInput::new(), TestStorage::new());
    let keys = |job: &TestJob| job.snapshot().operators.iter().map(|it| it.keys).sum::<u64>();
    let (mut job, results) = start(&input, &storage, 1);
    [1, 2, 5].into_iter().for_each(|time| input.send_at(time, at(time)));
    job.poll().unwrap();
    job.stop().unwrap();
    assert_eq!(results.take().pop(), Some((vec![1, 2, 5], vec![(0, 2), (1, 5)])));
    drop(job);

    let (mut job, results) = start(&input, &storage, 3);
    job.advance_clock(secs(30)).unwrap();
    input.advance_watermark(at(12));
    input.send_at(13, at(13));
    job.poll().unwrap();
    assert_eq!(results.take(), [(vec![5, 13], vec![(0, 2), (1, 13)])]);
    job.advance_clock(secs(30)).unwrap();
    input.send_at(15, at(15));
    job.poll().unwrap();
    assert_eq!(results.take(), [(vec![5, 13, 15], vec![(1, 15)])]);

    input.advance_watermark(at(26));
    job.poll().unwrap();
    assert_eq!(keys(&job), 1, "its map is left");
    job.advance_clock(secs(60)).unwrap();
    assert_eq!(keys(&job), 0);
}

#[test]
fn one_name_for_two_types_is_an_error() {
    let pipeline = Pipeline::new();
    let keyed = pipeline.source(sources::iter([1])).key_by(|_| 0);
    let results = keyed.process::<(), ()>(|_, number, cx| {
        cx.list(&ListState::<i32>::new("seen"))?.push(number);
        cx.list(&ListState::<char>::new("seen")).map(drop)
    });
    results.discard();
    let error = TestJob::new(pipeline).unwrap().poll().unwrap_err().to_string();
    assert!(error.contains(r#""seen" is used as a list of char"#), "{error}");
}

fn counted(
    pipeline: &Pipeline,
    calls: &Arc<AtomicUsize>,
) -> KeyedStream<i64, impl KeySelector<i64, Key = i64> + use<>> {
    let (calls, source) = (Arc::clone(calls), pipeline.source(sources::iter(0..500)));
    source.timestamps(|time| at(*time)).watermarks(WatermarkStrategy::monotonous()).key_by(
        move |n| {
            calls.fetch_add(1, Ordering::Relaxed);
            n % 7
        },
    )
}

#[test]
fn a_key_function_runs_once_for_each_record() {
    for (operator, workers) in (0..8).flat_map(|operator| [(operator, 1), (operator, 3)]) {
        let (pipeline, calls) = (Pipeline::new().workers(workers), Arc::default());
        let keyed = counted(&pipeline, &calls);
        let other = || counted(&pipeline, &Arc::default());
        match operator {
            0 => keyed.window(Tumbling::of(secs(50))).aggregate(|a| a.count()).discard(),
            1 => keyed.window(Sliding::of(secs(50), secs(5))).aggregate(|a| a.count()).discard(),
            2 => keyed.window(Session::with_gap(secs(9))).aggregate(|a| a.count()).discard(),
            3 => keyed.count_window(3).aggregate(|a| a.count()).discard(),
            4 => keyed.interval_join(other(), Offset::ZERO..=Offset::ZERO).inner().discard(),
            5 => keyed.window_join(other(), Tumbling::of(secs(5))).inner().discard(),
            6 => keyed.connect(other()).process::<(), ()>(|_, _, _| Ok(())).discard(),
            _ => keyed.map(|n| n + 1).process::<(), ()>(|_, _, _| Ok(())).discard(),
        }
        run_to_end(pipeline);
        assert_eq!(calls.load(Ordering::Relaxed), 500, "operator {operator}, {workers} workers");
    }
}

#[test]
fn map_and_filter_keep_the_key_and_add_no_exchange() {
    let pipeline = Pipeline::new().workers(3);
    let keyed = counted(&pipeline, &Arc::default()).filter(|n| *n < 21).map(|n| n * 10);
    let sums = keyed.window(Tumbling::of(secs(1_000))).aggregate(|a| a.sum(|n| *n));
    let sums = output(sums.map(|sum| (sum.key, sum.value)));
    let mut job = TestJob::new(pipeline).unwrap();
    job.poll().unwrap();
    assert!(sorted(sums.take()).into_iter().eq((0..7).map(|key| (key, 30 * key + 210))));
    let operators = job.snapshot().operators;
    assert_eq!(operators.iter().filter(|it| it.name.starts_with("key_by")).count(), 1);
}

#[test]
fn a_time_to_live_can_be_added_and_removed_and_records_expire_elements() {
    let (input, storage) = (TestInput::new(), TestStorage::new());
    let plain: fn() -> ListState<i64> = || ListState::new("recent");
    let runs = [(plain, [0, 1], [1, 2]), (|| RECENT, [20, 31], [3, 1]), (plain, [35, 90], [2, 3])];
    for (state, times, lengths) in runs {
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        let keyed = pipeline.source(input.source()).id("input").key_by(|_| 'k');
        let found = keyed.process(move |_: &mut Option<()>, number, cx| {
            cx.list(&state())?.push(number);
            let length = cx.list(&state())?.len();
            cx.emit(length);
            Ok(())
        });
        let found = output(found.id("lengths"));
        let mut job = TestJob::new(pipeline).unwrap();
        times.into_iter().for_each(|time| input.send_at(time, at(time)));
        job.poll().unwrap();
        job.stop().unwrap();
        assert_eq!(found.take(), lengths);
    }
}

#[test]
fn a_map_on_disk_survives_a_change_in_the_order_of_its_keys() {
    fn run<K: Data + Ord>(storage: &TestStorage, count: u32, key: fn(u32) -> K) -> Vec<usize> {
        let pipeline =
            Pipeline::new().workers(1).memory(1 << 16).checkpoints(storage.checkpoints());
        let (input, source) = sources::push(1_000);
        let keys = pipeline.source(source).id("in").key_by(|_| ());
        let lengths = keys.process(move |_: &mut Option<()>, n: u32, cx| {
            let mut map = cx.map(&MapState::new("seen"))?;
            map.insert(key(n), n);
            let length = map.len();
            cx.emit(length);
            Ok(())
        });
        let (lengths, mut job) = (output(lengths.id("map")), TestJob::new(pipeline).unwrap());
        for first in (0..count).step_by(100) {
            input.send_all(first..first + 100).unwrap();
            job.poll().unwrap();
        }
        job.stop().unwrap();
        lengths.take()
    }
    let storage = TestStorage::new();
    assert_eq!(run(&storage, 5_000, |n| n).last(), Some(&5_000));
    assert_eq!(run(&storage, 200, std::cmp::Reverse), [5_000; 200]);
}

struct LateReader;

impl Process<(), i64> for LateReader {
    type State = ();
    type Out = Vec<i64>;

    fn on_record(
        &self,
        _: &mut Option<()>,
        time: i64,
        cx: &mut ProcessContext<'_, (), Vec<i64>>,
    ) -> Result<(), BoxError> {
        match cx.watermark().is_some_and(|it| it.has_passed(at(time))) {
            true => cx.set_timer(Timer::EventTime(at(time))),
            false => cx.list(&RECENT)?.push(time),
        }
        Ok(())
    }

    fn on_timer(
        &self,
        _: &mut Option<()>,
        _: Timer,
        cx: &mut ProcessContext<'_, (), Vec<i64>>,
    ) -> Result<(), BoxError> {
        let seen = cx.list(&RECENT)?.iter().collect();
        cx.emit(seen);
        Ok(())
    }
}

#[test]
fn a_late_timer_does_not_find_expired_elements_after_a_restart() {
    let (storage, input, seen) = (TestStorage::new(), TestInput::new(), TestOutput::new());
    let start = || {
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        let keys = pipeline.source(input.source()).id("in").key_by(|_| ());
        keys.process_with(LateReader).id("reader").sink(seen.clone());
        TestJob::new(pipeline).unwrap()
    };
    let mut job = start();
    push(&input, [0, 8]);
    input.advance_watermark(at(9));
    job.poll().unwrap();
    job.stop().unwrap();
    drop(job);
    let mut job = start();
    input.advance_watermark(at(15));
    job.poll().unwrap();
    push(&input, [1]);
    job.poll().unwrap();
    assert_eq!(seen.take(), [vec![8]]);
}
