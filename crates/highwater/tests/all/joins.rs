//! Interval joins and window joins.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use highwater::testing::{TestInput, TestJob};
use highwater::{
    KeySelector, KeyedStream, Offset, Pipeline, Session, Sliding, Stream, Timestamp, Tumbling,
    WatermarkStrategy, sources,
};
use serde::{Deserialize, Serialize};

use crate::support::{at, output, peak_bytes, push, run_to_end, secs, sorted};

/// Above every time in these tests.
const END: i64 = 1_000_000;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Event {
    key: String,
    ts: i64,
    number: usize,
}

/// The timestamp in seconds, and the numbers of the two events.
type Row = (i64, Option<usize>, Option<usize>);

#[derive(Clone, Copy, Debug)]
enum Join {
    Interval(i64, i64),
    Tumbling(i64),
    Sliding(i64, i64),
    Session(i64),
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Inner,
    Left,
    Full,
}

fn offset(seconds: i64) -> Offset {
    let distance = secs(seconds.unsigned_abs());
    if seconds < 0 { Offset::before(distance) } else { Offset::after(distance) }
}

type Pair = (Option<Event>, Option<Event>);

/// The rows, and the late records of each side.
fn build(
    join: Join,
    kind: Kind,
    [left, right]: [Stream<Event>; 2],
) -> (Stream<Pair>, [Stream<Event>; 2]) {
    macro_rules! finish {
        ($join:expr, $row:expr) => {{
            let (join, left, right) = $join.split_late();
            let rows = match kind {
                Kind::Inner => join.inner().map($row).map(|(l, r)| (Some(l), Some(r))),
                Kind::Left => join.left_outer().map($row).map(|(l, r)| (Some(l), r)),
                Kind::Full => join.full_outer().map($row),
            };
            (rows, [left, right])
        }};
    }
    // The sides view their keys as different types.
    let (left, right) = (left.key_by_ref(|e| e.key.as_str()), right.key_by(|e| e.key.clone()));
    let length = |seconds: i64| secs(seconds.unsigned_abs());
    match join {
        Join::Interval(lower, upper) => {
            finish!(left.interval_join(right, offset(lower)..=offset(upper)), |row| row)
        }
        Join::Tumbling(size) => {
            finish!(left.window_join(right, Tumbling::of(length(size))), |row| row.value)
        }
        Join::Sliding(size, slide) => {
            finish!(left.window_join(right, Sliding::of(length(size), length(slide))), |row| row
                .value)
        }
        Join::Session(gap) => {
            finish!(left.window_join(right, Session::with_gap(length(gap))), |row| row.value)
        }
    }
}

/// Forgets nothing, and finds every row by looking at every record.
struct Model {
    join: Join,
    kind: Kind,
    sides: [Vec<Event>; 2],
    watermark: i64,
}

impl Model {
    /// The windows of an event, each as its first and its last second.
    fn windows(&self, event: &Event) -> Vec<(i64, i64)> {
        match self.join {
            Join::Tumbling(size) => {
                let start = event.ts.div_euclid(size) * size;
                vec![(start, start + size - 1)]
            }
            Join::Sliding(size, slide) => {
                let starts = (event.ts - size + 1..=event.ts).filter(|start| start % slide == 0);
                starts.map(|start| (start, start + size - 1)).collect()
            }
            Join::Session(gap) => {
                let all = self.sides.iter().flatten().filter(|other| other.key == event.key);
                let times = sorted(all.map(|other| other.ts).collect());
                let mut bursts = times.chunk_by(|a, b| b - a <= gap);
                let burst = bursts.find(|burst| burst.contains(&event.ts)).unwrap();
                vec![(burst[0], burst[burst.len() - 1] + gap)]
            }
            Join::Interval(..) => unreachable!(),
        }
    }

    fn is_late(&self, event: &Event) -> bool {
        match self.join {
            Join::Tumbling(_) => self.windows(event)[0].1 < self.watermark,
            _ => event.ts < self.watermark,
        }
    }

    /// All rows that are due by now.
    fn rows(&self) -> Vec<Row> {
        let mut rows = Vec::new();
        for side in 0..2 {
            let keeps_unmatched = self.kind == Kind::Full || (self.kind == Kind::Left && side == 0);
            for event in &self.sides[side] {
                let spans = match self.join {
                    Join::Interval(lower, upper) if side == 0 => {
                        vec![(event.ts + lower, event.ts + upper)]
                    }
                    Join::Interval(lower, upper) => vec![(event.ts - upper, event.ts - lower)],
                    _ => self.windows(event),
                };
                for (first, last) in spans {
                    let is_over = last < self.watermark;
                    let is_interval = matches!(self.join, Join::Interval(..));
                    let matches: Vec<_> = (self.sides[1 - side].iter())
                        .filter(|other| {
                            other.key == event.key && (first..=last).contains(&other.ts)
                        })
                        .collect();
                    if matches.is_empty() && is_over && keeps_unmatched {
                        let (ts, own) = (last.max(event.ts), Some(event.number));
                        rows.push(if side == 0 { (ts, own, None) } else { (ts, None, own) });
                    } else if side == 0 && (is_over || is_interval) {
                        rows.extend(matches.iter().map(|other| {
                            let ts = if is_interval { event.ts.max(other.ts) } else { last };
                            (ts, Some(event.number), Some(other.number))
                        }));
                    }
                }
            }
        }
        rows
    }
}

/// Compares rows, their timestamps, when they come out, and what is late.
fn compare_with_model(choose: impl Fn(&mut fastrand::Rng) -> Join) {
    let (mut pairs, mut unmatched, mut lates) = (0, 0, 0);
    for seed in 0..180 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (join, kind) =
            (choose(&mut random), [Kind::Inner, Kind::Left, Kind::Full][seed as usize % 3]);
        let batch_size = random.choice([1, 2, 5, 1024]).unwrap();
        let pipeline = Pipeline::new().workers(random.usize(1..5)).batch_size(batch_size);
        let inputs = [TestInput::new(), TestInput::new()];
        let (rows, late) =
            build(join, kind, inputs.each_ref().map(|i| pipeline.source(i.source())));
        let (rows, late) = (output(rows), late.map(output));
        let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();

        let mut model = Model { join, kind, sides: Default::default(), watermark: -END };
        let (mut marks, mut emitted, mut number) = ([-20, -20], Vec::new(), 0);
        inputs.iter().for_each(|input| input.advance_watermark(at(-20)));
        model.watermark = -20;
        for round in (0..25).rev() {
            job.poll().unwrap();
            let (sent, mut expected_late) = (model.watermark, [vec![], vec![]]);
            for _ in 0..random.usize(..5) {
                number += 1;
                let (side, key) = (random.usize(..2), random.char('a'..='c').to_string());
                // A record that is behind only some of its windows is left to the tests of those.
                let earliest =
                    if matches!(join, Join::Session(_) | Join::Sliding(..)) { 0 } else { -4 };
                let event = Event { key, ts: sent + random.i64(earliest..12), number };
                inputs[side].send_at(event.clone(), at(event.ts));
                let list =
                    if model.is_late(&event) { &mut expected_late } else { &mut model.sides };
                list[side].push(event);
            }
            let side = random.usize(..2);
            if round > 0 {
                job.poll().unwrap();
                marks[side] += random.i64(0..10);
                inputs[side].advance_watermark(at(marks[side]));
                model.watermark = marks[0].min(marks[1]);
            } else {
                // The side that is ahead ends first, so that the watermark moves only once.
                let ahead = usize::from(marks[1] > marks[0]);
                inputs[ahead].end();
                job.poll().unwrap();
                inputs[1 - ahead].end();
                model.watermark = END;
            }
            job.poll().unwrap();

            let new: Vec<_> =
                model.rows().into_iter().filter(|row| !emitted.contains(row)).collect();
            let expected = sorted(new.clone());
            let actual = rows.take_with_timestamps().into_iter().map(|(ts, (l, r))| {
                (ts.unwrap().as_secs(), l.map(|e| e.number), r.map(|e| e.number))
            });
            assert_eq!(sorted(actual.collect()), expected, "seed {seed}: {join:?} {kind:?}");
            lates += expected_late[0].len() + expected_late[1].len();
            assert_eq!(
                late.each_ref().map(|l| sorted(l.take())),
                expected_late.map(sorted),
                "seed {seed}"
            );
            emitted.extend(new);
        }
        let matched = emitted.iter().filter(|row| row.1.is_some() && row.2.is_some()).count();
        (pairs, unmatched) = (pairs + matched, unmatched + emitted.len() - matched);
        assert!(job.is_finished());
    }
    assert!(pairs > 500 && unmatched > 200, "{pairs} pairs, {unmatched} unmatched, {lates} late");
}

#[test]
fn interval_joins_agree_with_a_naive_model() {
    compare_with_model(|random| {
        let lower = random.i64(-8..6);
        Join::Interval(lower, lower + random.i64(0..8))
    });
}

#[test]
fn tumbling_joins_agree_with_a_naive_model() {
    compare_with_model(|random| Join::Tumbling(random.i64(1..12)));
}

#[test]
fn sliding_joins_agree_with_a_naive_model() {
    compare_with_model(|random| Join::Sliding(random.i64(1..12), random.i64(2..6)));
}

#[test]
fn session_joins_agree_with_a_naive_model() {
    compare_with_model(|random| Join::Session(random.i64(1..5)));
}

fn one_key(
    pipeline: &Pipeline,
    input: &TestInput<i64>,
) -> KeyedStream<i64, impl KeySelector<i64, Key = u8> + use<>> {
    pipeline.source(input.source()).key_by(|_| 0)
}

#[test]
fn an_unmatched_row_waits_until_no_match_can_arrive_on_time() {
    let (pipeline, orders, items) =
        (Pipeline::new().workers(2), TestInput::new(), TestInput::new());
    let join = one_key(&pipeline, &orders)
        .interval_join(one_key(&pipeline, &items), offset(-3)..=offset(3));
    let rows = output(join.left_outer());
    let mut job = TestJob::new(pipeline).unwrap();
    let mut reach = |time| {
        orders.advance_watermark(time);
        items.advance_watermark(time);
        job.poll().unwrap();
        rows.take_with_timestamps()
    };

    push(&orders, [17, 30]);
    assert_eq!(reach(at(18)), []);
    push(&items, [19]);
    assert_eq!(reach(at(19)), [(Some(at(19)), (17, Some(19)))]);
    assert_eq!(reach(at(33)), []);
    assert_eq!(reach(at(33).saturating_add(Duration::from_nanos(1))), [(Some(at(33)), (30, None))]);
}

#[test]
fn an_interval_may_reach_beyond_the_range_of_timestamps() {
    let (pipeline, left, right) = (Pipeline::new().workers(1), TestInput::new(), TestInput::new());
    let all_time = Offset::before(Duration::MAX)..=Offset::after(Duration::MAX);
    let rows = output(
        one_key(&pipeline, &left).interval_join(one_key(&pipeline, &right), all_time).full_outer(),
    );
    for input in [left, right] {
        input.send_at(0, Timestamp::MIN);
        input.send_at(1, Timestamp::MAX);
        input.end();
    }
    run_to_end(pipeline);
    assert_eq!(
        sorted(rows.take()),
        [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(l, r)| (Some(l), Some(r)))
    );
}

/// Both sides get `count` events.
fn generated(pipeline: &Pipeline, count: usize, event: fn(usize) -> Event) -> [Stream<Event>; 2] {
    let strategy = || WatermarkStrategy::monotonous().with_alignment("sides", secs(100));
    [(); 2].map(|()| {
        let events = pipeline.source(sources::iter((0..count).map(event)));
        events.timestamps(|event| at(event.ts)).watermarks(strategy())
    })
}

/// The peak memory of a full join, and its number of rows.
fn measure(join: Join, count: usize, event: fn(usize) -> Event) -> (u64, usize) {
    let total = Arc::new(AtomicUsize::new(0));
    let bytes = peak_bytes(|| {
        let (pipeline, total) = (Pipeline::new().workers(2).batch_size(64), Arc::clone(&total));
        let (rows, late) = build(join, Kind::Full, generated(&pipeline, count, event));
        late.into_iter().for_each(Stream::discard);
        rows.for_each(move |_| _ = total.fetch_add(1, Ordering::Relaxed));
        run_to_end(pipeline);
    });
    (bytes, total.load(Ordering::Relaxed))
}

#[test]
fn ever_new_keys_take_no_more_memory() {
    let event = |number| Event { key: format!("{number:08}"), ts: number as i64, number };
    for join in [Join::Interval(-5, 20), Join::Tumbling(20), Join::Session(20)] {
        let ((short, _), (long, rows)) =
            (measure(join, 4_000, event), measure(join, 40_000, event));
        assert_eq!(rows, 40_000);
        assert!(long < short + short / 4, "{join:?}: {short} bytes, then {long}");
    }
}

#[test]
fn a_cross_product_is_not_held_in_memory() {
    let event = |number| Event { key: String::new(), ts: 0, number };
    for join in [Join::Interval(0, 0), Join::Tumbling(20)] {
        let (bytes, rows) = measure(join, 600, event);
        assert_eq!(rows, 600 * 600);
        assert!(bytes < 1 << 20, "{join:?}: {bytes} bytes");
    }
}

fn refusal(finish: impl FnOnce(Stream<i64>, Stream<i64>)) -> String {
    let pipeline = Pipeline::new();
    let [left, right] = [(); 2].map(|()| pipeline.source(TestInput::new().source()));
    finish(left, right);
    TestJob::new(pipeline).unwrap_err().to_string()
}

#[test]
fn a_join_that_cannot_work_is_refused_under_its_id() {
    let error = refusal(|l, r| {
        let join = l.key_by(|_| 0).interval_join(r.key_by(|_| 0), offset(1)..=offset(-1));
        join.inner().id("paid").discard();
    });
    assert!(error.contains("interval_join \"paid\"") && error.contains("ends before"), "{error}");

    let error = refusal(|l, r| {
        let join = l.key_by(|_| 0).window_join(r.key_by(|_| 0), Tumbling::of(secs(0)));
        join.inner().id("paid").discard();
    });
    assert!(error.contains("window_join \"paid\"") && error.contains("is zero"), "{error}");
}

#[test]
fn an_unfinished_join_is_refused() {
    for error in [
        refusal(|l, r| drop(l.key_by(|_| 0).interval_join(r.key_by(|_| 0), offset(0)..=offset(1)))),
        refusal(|l, r| drop(l.key_by(|_| 0).window_join(r.key_by(|_| 0), Tumbling::of(secs(1))))),
    ] {
        assert!(error.contains("joins.rs") && error.contains("no `inner`"), "{error}");
    }
}
