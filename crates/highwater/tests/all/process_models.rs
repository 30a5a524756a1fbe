//! Timers, time to live and deduplication against naive models, and their memory.

use std::collections::{BTreeSet, HashMap};

use fastrand::Rng;
use highwater::testing::{TestInput, TestJob};
use highwater::{
    BoxError, Deduplicated, Pipeline, Process, ProcessContext, Stream, TimeToLive, Timer,
    WatermarkStrategy, sources,
};

use crate::support::{at, output, peak_bytes, secs, sorted};

/// Key, seconds and serial number.
type Record = (u8, i64, usize);

/// Disordered records, some of them late, each with the watermark that is sent before it.
fn script(random: &mut Rng) -> Vec<(i64, Record)> {
    let mut watermark = -20;
    let step = |serial| {
        watermark += if random.u8(..3) == 0 { random.i64(0..8) } else { 0 };
        (watermark, (random.u8(..4), watermark + random.i64(-3..15), serial))
    };
    (0..150).map(step).collect()
}

fn start<R>(seed: u64, build: impl FnOnce(Stream<Record>) -> R) -> (TestInput<Record>, TestJob, R) {
    let (workers, batch_size) = (1 + seed as usize % 4, [1, 7, 256][seed as usize % 3]);
    let (input, pipeline) =
        (TestInput::new(), Pipeline::new().workers(workers).batch_size(batch_size));
    let built = build(pipeline.source(input.source()));
    (input, TestJob::builder().seed(seed).start(pipeline).unwrap(), built)
}

fn play(script: &[(i64, Record)], input: &TestInput<Record>, job: &mut TestJob) {
    for &(watermark, record) in script {
        input.advance_watermark(at(watermark));
        input.send_at(record, at(record.1));
    }
    input.end();
    job.poll().unwrap();
    assert!(job.is_finished());
}

/// Numbers each key's records, and starts afresh after every thirteenth of the stream.
fn count(stream: Stream<Record>, time_to_live: TimeToLive) -> Stream<(usize, u32)> {
    stream.key_by(|r| r.0).process_expiring(time_to_live, |count: &mut Option<u32>, r, cx| {
        let next = count.unwrap_or(0) + 1;
        *count = Some(next).filter(|_| r.2 % 13 != 0);
        cx.emit((r.2, next));
        Ok(())
    })
}

#[test]
fn time_to_live_in_event_time_agrees_with_a_model() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (script, ttl) = (script(&mut random), random.i64(0..12));
        let time_to_live = TimeToLive::EventTime(secs(ttl as u64));
        let (input, mut job, out) = start(seed, |stream| output(count(stream, time_to_live)));
        play(&script, &input, &mut job);

        let mut keys = HashMap::<u8, (u32, i64)>::new();
        let model = script.iter().map(|&(watermark, (key, ts, serial))| {
            let alive = keys.remove(&key).filter(|held| watermark.max(ts) <= held.1 + ttl);
            let (count, latest) = alive.unwrap_or((0, ts));
            keys.extend((serial % 13 != 0).then_some((key, (count + 1, latest.max(ts)))));
            (serial, count + 1)
        });
        assert_eq!(sorted(out.take()), model.collect::<Vec<_>>(), "seed {seed}");
    }
}

#[test]
fn time_to_live_in_processing_time_agrees_with_a_model() {
    for seed in 0..24 {
        let mut random = Rng::with_seed(seed);
        let ttl = random.u64(0..12);
        let time_to_live = TimeToLive::ProcessingTime(secs(ttl));
        let (input, mut job, out) = start(seed, |stream| output(count(stream, time_to_live)));
        let (mut keys, mut model, mut now) = (HashMap::<u8, (u32, u64)>::new(), Vec::new(), 0);
        for serial in 0..100 {
            let (key, wait) = (random.u8(..4), random.u64(0..4));
            let count = keys.remove(&key).filter(|held| now < held.1 + ttl).map_or(1, |h| h.0 + 1);
            keys.extend((serial % 13 != 0).then_some((key, (count, now))));
            model.push((serial, count));
            input.send_at((key, 0, serial), at(0));
            job.advance_clock(secs(wait)).unwrap();
            now += wait;
        }
        assert_eq!(sorted(out.take()), model, "seed {seed}");
    }
}

#[test]
fn deduplication_agrees_with_a_model_that_never_forgets() {
    for seed in 0..60 {
        let mut random = Rng::with_seed(seed);
        let (script, horizon) = (script(&mut random), random.u64(0..10));
        let (input, mut job, outs) = start(seed, |stream| {
            let Deduplicated { unique, duplicates, late, .. } =
                stream.key_by(|r| r.0).deduplicate(secs(horizon));
            [unique, duplicates, late].map(output)
        });
        play(&script, &input, &mut job);

        let mut model: [Vec<Record>; 3] = Default::default();
        for (watermark, record) in script {
            let repeats = |r: &Record| r.0 == record.0 && r.1.abs_diff(record.1) <= horizon;
            let kind = if record.1 < watermark { 2 } else { model[0].iter().any(repeats).into() };
            model[kind].push(record);
        }
        assert_eq!(job.report().late(), model[2].len() as u64, "seed {seed}");
        assert_eq!(outs.map(|out| sorted(out.take())), model.map(sorted), "seed {seed}");
    }
}

/// Sets a timer at the record's time plus a delay, after deleting the key's others if `replaces`.
struct Remind {
    delay: u64,
    replaces: fn(usize) -> bool,
}

impl<K: Copy + Send + 'static> Process<K, (K, i64, usize)> for Remind {
    type State = ();
    type Out = (K, i64);

    fn on_record(
        &self,
        _: &mut Option<()>,
        record: (K, i64, usize),
        cx: &mut ProcessContext<'_, K, Self::Out>,
    ) -> Result<(), BoxError> {
        if (self.replaces)(record.2) {
            cx.delete_all_timers();
        }
        cx.set_timer(Timer::EventTime(at(record.1).saturating_add(secs(self.delay))));
        Ok(())
    }

    fn on_timer(
        &self,
        _: &mut Option<()>,
        timer: Timer,
        cx: &mut ProcessContext<'_, K, Self::Out>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), timer.time().as_secs()));
        Ok(())
    }
}

fn check_timers(seed: u64, script: &[(i64, Record)]) {
    let remind = Remind { delay: 1, replaces: |serial| serial % 3 == 0 };
    let (input, mut job, out) =
        start(seed, |s| output(s.key_by(|r| r.0).in_arrival_order().process_with(remind)));
    play(script, &input, &mut job);

    let (mut timers, mut model) = (BTreeSet::<(u8, i64)>::new(), Vec::new());
    for &(watermark, (key, ts, serial)) in script {
        model.extend(timers.extract_if(.., |timer| timer.1 < watermark));
        timers.retain(|timer| timer.0 != key || serial % 3 != 0);
        timers.insert((key, ts + 1));
        model.extend(timers.extract_if(.., |timer| timer.1 < watermark));
    }
    model.extend(timers);
    let mut fired = out.take();
    [&mut fired, &mut model].into_iter().for_each(|timers| timers.sort_by_key(|timer| timer.0));
    assert_eq!(fired, model, "seed {seed}");
}

#[test]
fn timers_agree_with_a_model() {
    (0..60).for_each(|seed| check_timers(seed, &script(&mut Rng::with_seed(seed))));
}

#[test]
fn no_timer_is_lost_among_thousands_that_were_replaced() {
    let step = |n: usize| (0, ((n / 50 % 20) as u8, 10_000 - n as i64, n));
    check_timers(8, &(0..5000).map(step).collect::<Vec<_>>());
}

type Numbered = (i64, i64, usize);

/// Record `n` has the key `n` and comes `n` seconds in.
#[track_caller]
fn assert_bounded(build: fn(Stream<Numbered>)) {
    let [short, long] = [8_000, 80_000].map(|records| {
        let pipeline = Pipeline::new().workers(1).batch_size(64);
        let stream = pipeline.source(sources::iter((0..).map(|n| (n, n, 0))));
        build(stream.timestamps(|r| at(r.1)).watermarks(WatermarkStrategy::monotonous()));
        let mut job = TestJob::new(pipeline).unwrap();
        peak_bytes(|| {
            while job.report().read() < records {
                job.step().unwrap();
            }
        })
    });
    assert!(long <= short + short / 4, "{short} bytes grew to {long}");
}

#[test]
fn keys_without_state_hold_no_memory() {
    assert_bounded(|stream| {
        let toggled = stream.key_by(|r| r.0 / 2).process(|held: &mut Option<i64>, r, cx| {
            *held = held.xor(Some(r.0));
            cx.emit(());
            Ok(())
        });
        toggled.discard();
    });
}

#[test]
fn fired_timers_hold_no_memory() {
    assert_bounded(|stream| {
        stream
            .key_by(|r| r.0)
            .in_arrival_order()
            .process_with(Remind { delay: 100, replaces: |_| true })
            .discard();
    });
}

#[test]
fn replaced_timers_hold_no_memory() {
    const FAR: Remind = Remind { delay: 1_000_000, replaces: |_| true };
    assert_bounded(|s| s.key_by(|_| 0).in_arrival_order().process_with(FAR).discard());
    assert_bounded(|s| {
        s.map(|r| (0, -r.1, 0)).key_by(|r| r.0).in_arrival_order().process_with(FAR).discard()
    });
}

#[test]
fn deleted_timers_hold_no_memory() {
    assert_bounded(|stream| {
        let nothing = stream.key_by(|r| r.0 / 2).process(|_: &mut Option<()>, r, cx| {
            let time = at(1_000_000 + r.0 / 2);
            for timer in [Timer::EventTime(time), Timer::ProcessingTime(time)] {
                if r.0 % 2 == 0 { cx.set_timer(timer) } else { cx.delete_timer(timer) }
            }
            cx.emit(());
            Ok(())
        });
        nothing.discard();
    });
}

#[test]
fn expired_state_holds_no_memory() {
    fn remember(stream: Stream<Numbered>, time_to_live: TimeToLive) {
        let keyed = stream.key_by(|r| r.0);
        let replaced = keyed.process_expiring(time_to_live, |held: &mut Option<i64>, r, cx| {
            cx.extend(held.replace(r.1));
            Ok(())
        });
        replaced.discard();
    }
    assert_bounded(|stream| remember(stream, TimeToLive::EventTime(secs(100))));

    let [short, long] = [20, 200].map(|rounds| {
        let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(1));
        // A test input keeps all that it is given, so each of its records stands for many.
        let keys = |round: i64| (0..100).map(move |n| (100 * round + n, 0, 0));
        remember(
            pipeline.source(input.source()).flat_map(keys),
            TimeToLive::ProcessingTime(secs(5)),
        );
        let mut job = TestJob::new(pipeline).unwrap();
        peak_bytes(|| {
            for round in 0..rounds {
                input.send_at(round, at(0));
                job.advance_clock(secs(1)).unwrap();
            }
        })
    });
    assert!(long <= short + short / 4, "{short} bytes grew to {long}");
}

#[test]
fn deduplication_forgets_old_keys() {
    assert_bounded(|stream| {
        let parts = stream.key_by(|r| r.0 / 2).deduplicate(secs(100));
        [parts.unique, parts.duplicates, parts.late].into_iter().for_each(Stream::discard);
    });
}
