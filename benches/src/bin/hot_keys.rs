//! Prints how much longer ten times the records take, when all have one key.

#![expect(clippy::print_stdout, reason = "a command-line tool")]

use std::time::{Duration, Instant};

use highwater::{
    BoxError, Offset, Pipeline, Process, ProcessContext, Sliding, Stream, Timer, Timestamp,
    Trigger, TriggerContext, Tumbling, WatermarkStrategy, sources,
};

const FEW: i64 = 40_000;
const ROUNDS: usize = 5;

/// A name, and a job on so many records.
type Case = (&'static str, fn(&Pipeline, i64));

const CASES: [Case; 12] = [
    ("sliding window, shuffled", |pipeline, count| {
        let windows = shuffled(pipeline, count).window(Sliding::of(millis(10), millis(1)));
        windows.aggregate(|a| a.count()).discard();
    }),
    ("deduplicate, shuffled", |pipeline, count| {
        let parts = shuffled(pipeline, count).key_by(|_| ()).deduplicate(Duration::from_micros(1));
        [parts.unique, parts.duplicates, parts.late].into_iter().for_each(Stream::discard);
    }),
    ("interval join, shuffled", |pipeline, count| {
        let [left, right] = [(); 2].map(|()| shuffled(pipeline, count / 2).key_by(|_| ()));
        left.interval_join(right, Offset::ZERO..=Offset::after(millis(1))).inner().discard();
    }),
    ("a list that a timer empties", |pipeline, count| {
        timed(pipeline, (0..count).collect(), 0).key_by(|_| ()).process_with(Gather).discard();
    }),
    // The slides of a window grow with the records, and so do the results.
    ("sliding count_distinct", |pipeline, count| {
        let window = Sliding::of(millis(count / 2), millis(1));
        let windows = timed(pipeline, (0..count).collect(), 0).window(window);
        windows.aggregate(|a| a.count_distinct(|time| *time)).discard();
    }),
    ("rolling sum and count_distinct", |pipeline, count| {
        let rolling = shuffled(pipeline, count).key_by(|_| ()).rolling(millis(count / 2));
        rolling.aggregate(|a| (a.sum(|time| *time), a.count_distinct(|time| *time))).discard();
    }),
    ("rolling maximum of records", |pipeline, count| {
        let rolling = shuffled(pipeline, count).key_by(|_| ()).rolling_records(count as usize / 2);
        rolling.aggregate(|a| a.max(|time| -time)).discard();
    }),
    ("as-of join", |pipeline, count| {
        let [left, right] = [(); 2].map(|()| shuffled(pipeline, count / 2).key_by(|_| ()));
        left.as_of_join(right).inner().discard();
    }),
    ("join until a record's bound", |pipeline, count| {
        let [left, right] = [(); 2].map(|()| shuffled(pipeline, count / 2).key_by(|_| ()));
        left.join_until(right, |time| Timestamp::from_nanos((time + 2) * 1_000_000))
            .inner()
            .discard();
    }),
    ("pattern", |pipeline, count| {
        let first = shuffled(pipeline, count).key_by(|_| ()).pattern("first", |time| time % 2 == 0);
        first.followed_by("then", |time| time % 9 == 0).within(millis(20)).matches().discard();
    }),
    ("time for each key", |pipeline, count| {
        let windows = shuffled(pipeline, count).window(Sliding::of(millis(2), millis(1)));
        windows.time_per_key(millis(count), millis(count)).aggregate(|a| a.count()).discard();
    }),
    ("a trigger on many open windows", |pipeline, count| {
        let windows = timed(pipeline, (0..count).collect(), count).window(Tumbling::of(millis(2)));
        let windows = windows.time_per_key(millis(0), millis(count)).trigger(AtStart);
        windows.aggregate(|a| a.count()).discard();
    }),
];

struct AtStart;

impl Trigger<i64> for AtStart {
    type State = ();

    fn on_record(&self, (): &mut (), _: &i64, cx: &mut TriggerContext) {
        cx.set_timer(cx.window().start);
    }
}

/// Keeps a key's records until an hour after the first, as `unpaid_orders` does.
struct Gather;

impl Process<(), i64> for Gather {
    type State = Vec<i64>;
    type Out = usize;

    fn on_record(
        &self,
        held: &mut Option<Vec<i64>>,
        record: i64,
        cx: &mut ProcessContext<'_, (), usize>,
    ) -> Result<(), BoxError> {
        if held.is_none() {
            cx.set_timer(Timer::EventTime(cx.timestamp()?.saturating_add(millis(3_600_000))));
        }
        held.get_or_insert_default().push(record);
        Ok(())
    }

    fn on_timer(
        &self,
        held: &mut Option<Vec<i64>>,
        _: Timer,
        cx: &mut ProcessContext<'_, (), usize>,
    ) -> Result<(), BoxError> {
        cx.extend(held.take().map(|held| held.len()));
        Ok(())
    }
}

fn millis(count: i64) -> Duration {
    Duration::from_millis(count.unsigned_abs())
}

fn timed(pipeline: &Pipeline, times: Vec<i64>, lag: i64) -> Stream<i64> {
    pipeline
        .source(sources::iter(times))
        .try_timestamps(|time| Ok(Timestamp::from_millis(*time)?))
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(millis(lag)))
}

/// One record for each millisecond, in any order, with a lag that keeps all.
fn shuffled(pipeline: &Pipeline, count: i64) -> Stream<i64> {
    let mut times: Vec<_> = (0..count).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut times);
    timed(pipeline, times, count)
}

fn seconds(build: fn(&Pipeline, i64), count: i64) -> Result<f64, BoxError> {
    let pipeline = Pipeline::new().workers(1);
    build(&pipeline, count);
    let started = Instant::now();
    pipeline.run()?;
    Ok(started.elapsed().as_secs_f64())
}

fn main() -> Result<(), BoxError> {
    println!("seconds for {FEW} and {} records; the median of {ROUNDS} pairs", 10 * FEW);
    for (name, build) in CASES {
        let pair = |_| Ok((seconds(build, FEW)?, seconds(build, 10 * FEW)?));
        let mut pairs = (0..ROUNDS).map(pair).collect::<Result<Vec<_>, BoxError>>()?;
        pairs.sort_by(|a, b| (a.1 / a.0).total_cmp(&(b.1 / b.0)));
        let (few, many) = pairs[ROUNDS / 2];
        println!("{name:<32}{few:7.3}{many:7.3}{:6.1} times", many / few);
    }
    Ok(())
}
