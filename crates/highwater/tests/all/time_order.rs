//! Keyed functions see records and timers in the order of event time.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;
use highwater::inspect::Cause;
use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{
    BoxError, Data, Either, Offset, Pipeline, Process, ProcessContext, Session, Stream, Timer,
    WatermarkStrategy,
};

use crate::crashing::{LAG, Record, timed, with_crashes};
use crate::support::{at, mark, output, secs, sorted};

type Context<'a> = ProcessContext<'a, u8, Record>;

fn in_every_setting<T: Data + Ord + Debug>(
    expected: impl IntoIterator<Item = T>,
    build: impl Fn(&Pipeline) -> Stream<T>,
) {
    let expected = BTreeSet::from_iter(expected);
    for workers in 1..=8 {
        for batch_size in [Some(1), Some(7), None] {
            let setting = (workers, batch_size, workers as u64);
            assert_eq!(with_crashes(setting, &build), expected, "{setting:?}");
        }
    }
}

/// Reports a key that has had no record for a minute.
struct Watchdog;

impl Process<u8, Record> for Watchdog {
    type State = ();
    type Out = Record;

    fn on_record(
        &self,
        _: &mut Option<()>,
        record: Record,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        cx.delete_all_timers();
        cx.set_timer(Timer::EventTime(at(record.1 + 60)));
        Ok(())
    }

    fn on_timer(
        &self,
        _: &mut Option<()>,
        timer: Timer,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), timer.time().as_secs(), 0));
        Ok(())
    }
}

#[test]
fn a_watchdog_finds_every_outage() {
    // Each key is heard three times, and then falls silent for most of 1,000 seconds.
    let bursts = (0..20).flat_map(|n| [(0, n * 1_000), (1, n * 1_000 + 500)]);
    let records = bursts.clone().flat_map(|(key, start)| [0, 30, 90].map(|t| (key, start + t, 0)));
    let partitions = [records.collect()];
    in_every_setting(bursts.map(|(key, start)| (key, start + 150, 0)), |pipeline| {
        timed(pipeline, "in", &partitions).key_by(|it| it.0).process_with(Watchdog)
    });
}

/// From a key's first record on, gives its count every ten seconds.
struct Periodic;

impl Process<u8, Record> for Periodic {
    type State = u64;
    type Out = Record;

    fn on_record(
        &self,
        count: &mut Option<u64>,
        record: Record,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        if count.is_none() {
            cx.set_timer(Timer::EventTime(at(record.1 + 10)));
        }
        *count.get_or_insert(0) += 1;
        Ok(())
    }

    fn on_timer(
        &self,
        count: &mut Option<u64>,
        timer: Timer,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), timer.time().as_secs(), count.unwrap_or(0)));
        cx.set_timer(Timer::EventTime(timer.time().saturating_add(secs(10))));
        Ok(())
    }
}

#[test]
fn periodic_timers_tick_as_often_in_every_run() {
    // Key 0 has a record every 5 seconds up to 500. Key 1 has one at the start, and none after.
    let partitions = [(0..=100).map(|n| (0, n * 5, 0)).collect(), vec![(1, 3, 0)]];
    let busy = (1..=50).map(|n| (0, n * 10, n as u64 * 2 + 1));
    // The input's last watermark is 480, and the first timer past it is the quiet key's last.
    let quiet = (1..=48).map(|n| (1, n * 10 + 3, 1));
    in_every_setting(busy.chain(quiet), |pipeline| {
        timed(pipeline, "in", &partitions).key_by(|it| it.0).process_with(Periodic)
    });
}

#[test]
fn connected_streams_price_each_order_at_its_time() {
    // A price and an order may have the same second. The price is on the left, so it comes first.
    let prices = [(0..150).map(|n| (n as u8 % 3, n / 3 * 6, n as u64)).collect::<Vec<Record>>()];
    let mut orders: Vec<Record> = (0..300).map(|n| (n as u8 % 3, n, n as u64)).collect();
    orders.chunks_mut(LAG as usize).for_each(<[_]>::reverse);
    let price_of = |&(key, time, order): &Record| {
        let mut earlier = prices[0].iter().filter(|price| price.0 == key && price.1 <= time);
        (order, earlier.next_back().map(|price| price.2))
    };
    let orders = [orders];
    in_every_setting(orders[0].iter().map(price_of), |pipeline| {
        let prices = timed(pipeline, "prices", &prices).key_by(|it| it.0);
        prices.connect(timed(pipeline, "orders", &orders).key_by(|it| it.0)).process(
            |price: &mut Option<u64>, record, cx| {
                match record {
                    Either::Left(new) => *price = Some(new.2),
                    Either::Right(order) => cx.emit((order.2, *price)),
                }
                Ok(())
            },
        )
    });
}

/// What a random function does in one call. Its state is a hash of all its calls, in their order.
struct Move {
    state: Option<u64>,
    deletes_all: bool,
    set: Option<i64>,
    delete: i64,
}

fn random_move(state: Option<u64>, time: i64, value: u64) -> Move {
    let mut random =
        Rng::with_seed(state.unwrap_or(0).rotate_left(9) ^ (time as u64) << 20 ^ value);
    Move {
        state: Some(random.u64(..)).filter(|_| random.u8(..8) > 0),
        deletes_all: random.u8(..10) == 0,
        // No timer is set past the last watermark, where the rules for the end of input begin.
        set: Some(time + random.i64(1..40)).filter(|&it| random.u8(..3) > 0 && it < 900),
        delete: time + random.i64(1..40),
    }
}

struct Random;

impl Random {
    fn call(state: &mut Option<u64>, time: i64, value: u64, cx: &mut Context<'_>) {
        let step = random_move(*state, time, value);
        if step.deletes_all {
            cx.delete_all_timers();
        }
        cx.delete_timer(Timer::EventTime(at(step.delete)));
        step.set.into_iter().for_each(|time| cx.set_timer(Timer::EventTime(at(time))));
        *state = step.state;
        cx.emit((*cx.key(), time, state.unwrap_or(0)));
    }
}

impl Process<u8, Record> for Random {
    type State = u64;
    type Out = Record;

    fn on_record(
        &self,
        state: &mut Option<u64>,
        record: Record,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        Self::call(state, record.1, record.2, cx);
        Ok(())
    }

    fn on_timer(
        &self,
        state: &mut Option<u64>,
        timer: Timer,
        cx: &mut Context<'_>,
    ) -> Result<(), BoxError> {
        Self::call(state, timer.time().as_secs(), 0, cx);
        Ok(())
    }
}

fn sort_then_loop(mut records: Vec<Record>) -> BTreeSet<Record> {
    records.sort_by_key(|record| record.1);
    let mut keys = BTreeMap::<u8, Vec<Record>>::new();
    records.into_iter().for_each(|record| keys.entry(record.0).or_default().push(record));
    let mut results = BTreeSet::new();
    for (key, records) in keys {
        let (mut state, mut timers) = (None, BTreeSet::<i64>::new());
        let mut records = records.into_iter().peekable();
        loop {
            let record = records.next_if(|it| timers.first().is_none_or(|&timer| it.1 <= timer));
            let next = record.map(|it| (it.1, it.2)).or_else(|| Some((timers.pop_first()?, 0)));
            let Some((time, value)) = next else { break };
            let step = random_move(state, time, value);
            timers.retain(|&timer| !step.deletes_all && timer != step.delete);
            timers.extend(step.set);
            state = step.state;
            results.insert((key, time, state.unwrap_or(0)));
        }
    }
    results
}

#[test]
fn a_random_function_does_what_it_does_on_sorted_records() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        // A key's ties come from one partition, whose order settles them.
        let (count, keys) = (random.i64(1..4), random.u8(1..12));
        let mut partitions = vec![Vec::new(); count as usize];
        for n in 0..400 {
            let time = n * 2 + random.i64(0..=LAG as i64);
            partitions[(time % count) as usize].push((random.u8(..keys), time, random.u64(1..99)));
        }
        partitions[0].push((0, 1_000, 1));
        let batch_size = [Some(1), Some(7), None][random.usize(..3)];
        let found = with_crashes((random.usize(1..=8), batch_size, seed), &|pipeline| {
            timed(pipeline, "in", &partitions).key_by(|it| it.0).process_with(Random)
        });
        assert!(found == sort_then_loop(partitions.concat()), "seed {seed}");
    }
}

fn echo(input: &TestInput<i64>, pipeline: &Pipeline, is_ordered: bool) -> TestOutput<i64> {
    let keyed = pipeline.source(input.source()).id("input").key_by(|_| 0);
    let keyed = if is_ordered { keyed.in_time_order() } else { keyed };
    let echoed = keyed.process(|_: &mut Option<()>, record, cx| {
        cx.emit(record);
        Ok(())
    });
    output(echoed.id("echo"))
}

#[test]
fn records_wait_for_the_watermark_and_late_ones_do_not() {
    let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(2));
    let results = echo(&input, &pipeline, true);
    let mut job = TestJob::new(pipeline).unwrap();
    [(1, 9), (2, 5), (3, 5), (4, 7)].into_iter().for_each(|(n, time)| input.send_at(n, at(time)));
    input.advance_watermark(at(7));
    job.poll().unwrap();
    assert_eq!((results.take(), results.watermark()), (vec![2, 3], mark(7)));

    input.send_at(5, at(6));
    job.advance_clock(secs(60)).unwrap();
    assert_eq!((results.take(), job.report().late()), (vec![5], 0));
    let snapshot = job.snapshot();
    assert_eq!(snapshot.operators.iter().map(|it| it.waiting_records).sum::<u64>(), 2);
    let finding = &snapshot.explain().findings[0];
    assert_eq!(finding.cause, Cause::Silent);
    assert!(finding.text.contains("holds 2 records to keep them in order"), "{}", finding.text);

    job.drain().unwrap();
    assert_eq!(results.take(), [4, 1]);
}

#[test]
fn records_that_waited_come_out_after_a_restart_in_arrival_order() {
    let (input, storage) = (TestInput::new(), TestStorage::new());
    for (is_ordered, expected) in [(true, vec![]), (false, vec![3, 8])] {
        let pipeline = Pipeline::new().checkpoints(storage.checkpoints());
        let results = echo(&input, &pipeline, is_ordered);
        let mut job = TestJob::new(pipeline).unwrap();
        [8, 3].into_iter().filter(|_| is_ordered).for_each(|time| input.send_at(time, at(time)));
        job.poll().unwrap();
        assert_eq!(results.take(), expected);
        job.stop().unwrap();
    }
}

#[test]
fn count_windows_in_time_order_do_not_depend_on_the_partitions() {
    let partitions = [0, 1, 2].map(|first| (0..40).map(|n| (0, first + n * 3, 0)).collect());
    in_every_setting((0..30).map(|n| 16 * n + 6), |pipeline| {
        let keyed = timed(pipeline, "in", &partitions).key_by(|it| it.0).in_time_order();
        let sums = keyed.count_window(4).aggregate(|a| a.sum(|it| it.1)).id("sums");
        sums.map(|sum| sum.value)
    });
}

#[test]
fn a_union_of_sources_ends_at_the_same_time_whichever_ends_first() {
    let (long, short) = ([vec![(0, 0, 0), (0, 100, 0)]], [vec![(1, 1, 0)]]);
    let ticks = (1..=10).map(|n| (0, n * 10, 1 + u64::from(n == 10)));
    in_every_setting(sorted(ticks.chain((1..=8).map(|n| (1, n * 10 + 1, 1))).collect()), |it| {
        let both = timed(it, "long", &long).union(timed(it, "short", &short));
        both.key_by(|it| it.0).process_with(Periodic)
    });
}

#[test]
fn the_last_timers_after_other_operators_are_the_same_in_every_run() {
    let records = [(0..120).map(|n| (n as u8 % 9, n * 3, 0)).collect::<Vec<Record>>()];
    let steps: [fn(Stream<Record>) -> Stream<Record>; 3] = [
        |input| {
            let sessions = input.key_by(|it| it.0).window(Session::with_gap(secs(25)));
            sessions.aggregate(|a| a.count()).id("step").map(|it| (it.key, it.end.as_secs(), 0))
        },
        |input| {
            let (left, right) = (input.clone().key_by(|it| it.0), input.key_by(|it| it.0 + 9));
            let rows =
                left.interval_join(right, Offset::ZERO..=Offset::after(secs(90))).left_outer();
            rows.id("step").map(|(it, _)| (it.0, it.1 + 90, 0))
        },
        |input| input.reassign_watermarks(WatermarkStrategy::monotonous()).id("step"),
    ];
    for (number, step) in steps.into_iter().enumerate() {
        let build = |pipeline: &Pipeline| {
            step(timed(pipeline, "in", &records)).key_by(|it| it.0).process_with(Periodic)
        };
        let expected = with_crashes((1, Some(1), 0), &build);
        for setting in [(1, None, 1), (1, Some(7), 2), (3, Some(1), 3), (3, None, 4)] {
            assert!(with_crashes(setting, &build) == expected, "step {number}, {setting:?}");
        }
    }
}
