//! State that does not fit the budget goes to disk, and the results are the same.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use fastrand::Rng;
use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{
    BoxError, Calendar, Either, ListState, MapState, Offset, Pipeline, Process, ProcessContext,
    Session, Sliding, Stream, TimeToLive, Timer, Timestamp, Tumbling, WatermarkStrategy, sources,
};

use crate::support::{at, output, run_to_end, secs, sorted};

/// A key, a time in seconds and a value.
type Record = (u16, i64, u64);

/// Gives a key's sum some time after each record, and at the end.
struct Echo;

impl Process<u16, Record> for Echo {
    type State = u64;
    type Out = String;

    fn on_record(
        &self,
        sum: &mut Option<u64>,
        it: Record,
        cx: &mut ProcessContext<'_, u16, String>,
    ) -> Result<(), BoxError> {
        *sum.get_or_insert(0) += it.2;
        cx.set_timer(match it.2 % 8 {
            0 => Timer::EventTime(Timestamp::MAX),
            1 => Timer::ProcessingTime(at(1_000_000)),
            _ => Timer::EventTime(at(it.1 + it.2 as i64)),
        });
        Ok(())
    }

    fn on_timer(
        &self,
        sum: &mut Option<u64>,
        timer: Timer,
        cx: &mut ProcessContext<'_, u16, String>,
    ) -> Result<(), BoxError> {
        cx.emit(format!("{} {timer:?} {sum:?}", cx.key()));
        Ok(())
    }

    fn time_to_live(&self) -> Option<TimeToLive> {
        Some(TimeToLive::EventTime(secs(150)))
    }
}

fn shown<T: std::fmt::Debug + Send + 'static>(results: Stream<T>) -> Stream<String> {
    results.id("operator").map(|result| format!("{result:?}"))
}

const OPERATORS: [fn(Stream<Record>) -> Stream<String>; 12] = [
    |it| {
        let windows = it.key_by(|it| it.0).window(Tumbling::of(secs(100)));
        shown(windows.aggregate(|a| (a.count(), a.first(|it| it.2), a.last(|it| it.2))))
    },
    |it| shown(it.key_by(|it| it.0).window(Tumbling::of(secs(70))).apply(|all| all.to_vec())),
    // Unless it is strict, all of the one day may be folded before it reaches the window.
    |it| shown(it.key_by(|it| it.0).window(Calendar::day("UTC")).strict().aggregate(|a| a.count())),
    |it| {
        let windows = it.key_by(|it| it.0).window(Sliding::of(secs(90), secs(30)));
        shown(windows.allowed_lateness(secs(40)).mark_final().aggregate(|a| a.sum(|it| it.2)))
    },
    |it| shown(it.key_by(|it| it.0).window(Session::with_gap(secs(25))).aggregate(|a| a.count())),
    |it| {
        let sessions = it.key_by(|it| it.0).window(Session::with_gap(secs(40)));
        shown(sessions.max_length(secs(60)).aggregate(|a| a.count()))
    },
    |it| shown(it.key_by(|it| it.0).count_window(4).every(2).aggregate(|a| a.sum(|it| it.2))),
    |it| {
        let (left, right) =
            it.split(|it| if it.2 % 2 == 0 { Either::Left(it) } else { Either::Right(it) });
        let within = Offset::before(secs(10))..=Offset::after(secs(50));
        shown(left.key_by(|it| it.0).interval_join(right.key_by(|it| it.0), within).full_outer())
    },
    |it| {
        let parts = it.key_by(|it| it.0).deduplicate(secs(45));
        [parts.duplicates, parts.late].into_iter().for_each(Stream::discard);
        shown(parts.unique)
    },
    |it| shown(it.key_by(|it| it.0).process_with(Echo)),
    |it| {
        shown(it.key_by(|it| it.0).process(|sum: &mut Option<u64>, it, cx| {
            *sum = Some(sum.unwrap_or(0) + it.2).filter(|sum| sum % 7 > 0);
            cx.emit((it, *sum));
            Ok(())
        }))
    },
    |it| {
        let sorted = it.sort_by_time(|it| it.0 % 5).id("sorted").key_by(|_| ());
        shown(sorted.process(|place: &mut Option<u32>, it, cx| {
            cx.emit((*place.insert(place.map_or(0, |last| last + 1)), it));
            Ok(())
        }))
    },
];

fn build(
    pipeline: &Pipeline,
    operator: usize,
    records: &[Record],
    lag: Option<u64>,
) -> Stream<String> {
    let strategy = lag.map_or_else(WatermarkStrategy::none, |lag| {
        WatermarkStrategy::bounded_out_of_orderness(secs(lag))
    });
    let source = pipeline.source(sources::iter(records.to_vec())).id("input");
    OPERATORS[operator](source.timestamps(|it| at(it.1)).watermarks(strategy))
}

fn records(random: &mut Rng, count: i64) -> Vec<Record> {
    let keys = random.u16(1..120);
    (0..count).map(|n| (random.u16(..keys), n / 2 + random.i64(0..30), random.u64(..99))).collect()
}

fn in_memory(operator: usize, records: &[Record], lag: Option<u64>) -> Vec<String> {
    let pipeline = Pipeline::new().workers(1);
    let results = output(build(&pipeline, operator, records, lag));
    run_to_end(pipeline);
    sorted(results.take())
}

#[test]
fn every_operator_gives_the_same_results_at_any_budget() {
    for operator in 0..OPERATORS.len() {
        let mut has_spilled = false;
        for (seed, memory) in [(0, 0), (1, 3_000), (2, 12_000), (3, 0)] {
            let mut random = Rng::with_seed(seed * 100 + operator as u64);
            let (records, lag) = (records(&mut random, 700), (seed < 2).then_some(30));
            let pipeline =
                Pipeline::new().workers(random.usize(1..4)).batch_size(random.usize(4..40));
            let pipeline = pipeline.memory(memory);
            let results = output(build(&pipeline, operator, &records, lag));
            let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
            while job.step().unwrap() {
                has_spilled =
                    has_spilled || job.snapshot().operators.iter().any(|it| it.disk_bytes > 0);
            }
            assert!(job.is_finished());
            assert!(
                sorted(results.take()) == in_memory(operator, &records, lag),
                "{operator}, {seed}"
            );
        }
        assert!(has_spilled, "operator {operator} never used the disk");
    }
}

#[test]
fn every_operator_carries_on_from_disk_at_another_scale_and_budget() {
    for (operator, seed) in (0..OPERATORS.len()).flat_map(|it| (0..4).map(move |seed| (it, seed))) {
        let mut random = Rng::with_seed(seed * 100 + operator as u64);
        let (records, lag) = (records(&mut random, 500), (seed < 3).then_some(30));
        let (storage, results) = (TestStorage::with_seed(seed), TestOutput::new());
        for crashes_left in (0..=10).rev() {
            let mut checkpoints = storage.checkpoints().keep(1);
            if random.u8(..4) == 0 {
                // As with another executable, the segments must then be read and sorted anew.
                checkpoints = checkpoints.discard_field("none");
            }
            let memory = [0, 3_000, 12_000, 60_000, u64::MAX][random.usize(..5)];
            let pipeline = Pipeline::new().workers(random.usize(1..4)).batch_size(8).memory(memory);
            let pipeline = pipeline.checkpoints(checkpoints);
            build(&pipeline, operator, &records, lag).sink(results.clone());
            let mut job = TestJob::builder().seed(random.u64(..)).start(pipeline).unwrap();
            for _ in 0..3 {
                job.request_checkpoint();
                (0..random.usize(..40)).for_each(|_| _ = job.step().unwrap());
            }
            if crashes_left == 0 {
                job.poll().unwrap();
                assert!(job.is_finished());
            }
        }
        let expected = BTreeSet::from_iter(in_memory(operator, &records, lag));
        assert!(BTreeSet::from_iter(results.take()) == expected, "{operator}, {seed}");
    }
}

const LIFE: u64 = 400;
const LIST: ListState<i64> = ListState::new("list").time_to_live(TimeToLive::EventTime(secs(LIFE)));
const MAP: MapState<u16, i64> =
    MapState::new("map").time_to_live(TimeToLive::EventTime(secs(LIFE)));

/// What one call does to a list and a map, whichever holds them. It returns all that it has seen.
macro_rules! random_call {
    ($time:ident, $list:expr, $map:expr, $all:ident) => {{
        let mut random = Rng::with_seed($time as u64);
        let (key, span) = (random.u16(..500), random.u16(..60));
        match random.u16(..1000) {
            0..300 => format!("{:?}", $list.push($time)),
            300..340 => format!("{:?}", $list.pop_first()),
            340..380 => format!("{:?}", $list.pop_last()),
            380..395 => format!("{:?}", $list.$all().collect::<Vec<_>>()),
            395..400 => $list.len().to_string(),
            400..402 => format!("{:?}", $list.take().take(span.into()).collect::<Vec<_>>()),
            402..750 => format!("{:?}", $map.insert(key, $time)),
            750..830 => format!("{:?}", $map.remove(&key)),
            830..890 => format!("{:?}", $map.get(&key)),
            890..900 => $map.len().to_string(),
            900..950 => format!("{:?}", $map.range(key..key + span).collect::<Vec<_>>()),
            950..998 => format!("{:?}", $map.range(..=key).rev().take(20).collect::<Vec<_>>()),
            _ => format!("{:?}", $map.take().take(span.into()).collect::<Vec<_>>()),
        }
    }};
}

#[derive(Default)]
struct ListModel(VecDeque<i64>);

impl ListModel {
    fn push(&mut self, element: i64) {
        self.0.push_back(element);
    }
    fn pop_first(&mut self) -> Option<i64> {
        self.0.pop_front()
    }
    fn pop_last(&mut self) -> Option<i64> {
        self.0.pop_back()
    }
    fn all(&self) -> impl Iterator<Item = i64> {
        self.0.iter().copied()
    }
    fn len(&self) -> usize {
        self.0.len()
    }
    fn take(&mut self) -> impl Iterator<Item = i64> {
        std::mem::take(&mut self.0).into_iter()
    }
}

#[derive(Default)]
struct MapModel(BTreeMap<u16, i64>);

impl MapModel {
    fn insert(&mut self, key: u16, value: i64) -> Option<i64> {
        self.0.insert(key, value)
    }
    fn remove(&mut self, key: &u16) -> Option<i64> {
        self.0.remove(key)
    }
    fn get(&self, key: &u16) -> Option<i64> {
        self.0.get(key).copied()
    }
    fn len(&self) -> usize {
        self.0.len()
    }
    fn range(
        &self,
        keys: impl std::ops::RangeBounds<u16>,
    ) -> impl DoubleEndedIterator<Item = (u16, i64)> {
        self.0.range(keys).map(|(key, value)| (*key, *value))
    }
    fn take(&mut self) -> impl Iterator<Item = (u16, i64)> {
        std::mem::take(&mut self.0).into_iter()
    }
}

#[test]
fn lists_and_maps_in_pages_do_what_those_in_memory_do() {
    for seed in 0..6 {
        let times = seed * 10_000..seed * 10_000 + 2_000;
        let mut models: [(ListModel, MapModel); 2] = Default::default();
        let expected = times.clone().map(|time| {
            let (list, map) = &mut models[time as usize % 2];
            list.0.retain(|written| written + LIFE as i64 >= time);
            map.0.retain(|_, written| *written + LIFE as i64 >= time);
            (time, random_call!(time, list, map, all))
        });
        let expected: BTreeSet<_> = expected.collect();

        let (mut random, storage, results) =
            (Rng::with_seed(seed as u64), TestStorage::new(), TestOutput::new());
        for crashes_left in (0..=8).rev() {
            let checkpoints = storage.checkpoints().discard_field(random.u8(..2).to_string());
            let memory = [0, 2_000, 9_000, 40_000][random.usize(..4)];
            let pipeline = Pipeline::new().workers(random.usize(1..3)).batch_size(8).memory(memory);
            let pipeline = pipeline.checkpoints(checkpoints);
            let source =
                pipeline.source(sources::iter(times.clone())).id("input").timestamps(|it| at(*it));
            let keyed = source.watermarks(WatermarkStrategy::monotonous()).key_by(|time| time % 2);
            let seen = keyed.process(|_: &mut Option<()>, time, cx| {
                let seen = random_call!(time, cx.list(&LIST)?, cx.map(&MAP)?, iter);
                cx.emit((time, seen));
                Ok(())
            });
            seen.id("calls").sink(results.clone());
            let mut job = TestJob::builder().seed(random.u64(..)).start(pipeline).unwrap();
            for _ in 0..4 {
                job.request_checkpoint();
                (0..random.usize(..50)).for_each(|_| _ = job.step().unwrap());
            }
            if crashes_left == 0 {
                job.poll().unwrap();
            }
        }
        let found = BTreeSet::from_iter(results.take());
        assert_eq!(found.symmetric_difference(&expected).next(), None, "seed {seed}");
    }
}
