//! The fast ways through a source and a process give what the plain ways do.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use highwater::inspect::LagAdvice;
use highwater::testing::{TestInput, TestJob, TestStorage};
use highwater::{
    BoxError, Pipeline, Process, ProcessContext, Timer, Timestamp, Tumbling, WatermarkContext,
    WatermarkGenerator, WatermarkStrategy, sources,
};

use crate::support::{at, output, run_to_end, secs, sorted};

/// A bounded lag as a user would write it, which is shown every record.
struct Trailing(Duration);

impl WatermarkGenerator<i64> for Trailing {
    type State = ();

    fn start(&self, _: &mut WatermarkContext) {}

    fn on_record(&self, (): &mut (), _: &i64, ts: Timestamp, cx: &mut WatermarkContext) {
        cx.advance_watermark(ts.saturating_sub(self.0));
    }
}

/// Seconds, in stretches that climb, jitter, hold many late records, or follow a leap.
fn stretches(random: &mut Rng, count: usize) -> Vec<i64> {
    let (mut times, mut top) = (Vec::new(), 0);
    while times.len() < count {
        let kind = random.u8(..3);
        top += if random.u8(..20) == 0 { 5_000 } else { 0 };
        for _ in 0..random.usize(1..300) {
            top += if kind == 0 { random.i64(0..3) } else { random.i64(0..50) / 49 };
            times.push(match kind {
                0 => top,
                1 => top - random.i64(0..12),
                _ => top - random.i64(0..3) / 2 * random.i64(0..400),
            });
        }
    }
    times
}

/// The records behind the watermark, and the advice less the lag, which only a built-in policy tells.
fn late_ones(
    times: &[i64],
    strategy: WatermarkStrategy<i64>,
    is_split_at_source: bool,
) -> (Vec<i64>, LagAdvice) {
    let pipeline = Pipeline::new().workers(1).batch_size(500);
    let source = pipeline.source(sources::iter(times.to_vec())).id("input");
    let stamp = |&time: &i64| Timestamp::from_secs(time).unwrap_or(Timestamp::MIN);
    let stream = source.timestamps(stamp).watermarks(strategy);
    let stream = if is_split_at_source { stream } else { stream.map(|time| time) };
    let (on_time, late) = stream.split_late();
    on_time.discard();
    let late = output(late);
    let mut advice = run_to_end(pipeline).lag_advice()[0].clone();
    advice.lag = None;
    (late.take(), advice)
}

#[test]
fn skimming_finds_the_same_late_records_and_gives_the_same_advice() {
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        // The first few thousand are all sampled, and so are never skimmed.
        let (times, lag) = (stretches(&mut random, 30_000), secs(seed % 4 * 5));
        let built_in = match lag.is_zero() && seed > 0 {
            true => WatermarkStrategy::monotonous(),
            false => WatermarkStrategy::bounded_out_of_orderness(lag),
        };
        for is_split_at_source in [false, true] {
            let plain =
                late_ones(&times, WatermarkStrategy::custom(Trailing(lag)), is_split_at_source);
            let fast = late_ones(&times, built_in.clone(), is_split_at_source);
            assert!(plain.0.len() > 1_000 && fast.0 == plain.0, "seed {seed}");
            assert_eq!(fast.1, plain.1, "seed {seed}");
        }
    }
}

#[test]
fn skimming_misses_no_record_at_the_first_instant_after_a_leap() {
    let times = (0..9_000).chain([8_000, 900_000, 8_999, i64::MIN, i64::MIN]).chain(9_000..9_900);
    let times: Vec<_> = times.collect();
    let plain = late_ones(&times, WatermarkStrategy::custom(Trailing(secs(1))), true);
    assert_eq!(
        late_ones(&times, WatermarkStrategy::bounded_out_of_orderness(secs(1)), true),
        plain
    );
}

#[test]
fn no_watermark_overtakes_the_records_of_small_reads_that_share_a_batch() {
    for seed in 0..30 {
        let mut random = Rng::with_seed(seed);
        let inputs: Vec<_> = (0..random.usize(2..9)).map(|_| TestInput::new()).collect();
        let pipeline = Pipeline::new().workers(random.usize(1..3));
        let source = pipeline.source(highwater::testing::TestSource::new(&inputs));
        let windows =
            source.watermarks(WatermarkStrategy::monotonous()).window(Tumbling::of(secs(4)));
        let counts =
            output(windows.aggregate(|a| a.count()).map(|it| (it.start.as_secs(), it.value)));
        let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();

        let (mut reached, mut expected) = (vec![0; inputs.len()], BTreeMap::new());
        for _ in 0..40 {
            for (input, time) in inputs.iter().zip(&mut reached) {
                for _ in 0..random.usize(..6) {
                    *time += random.i64(0..4);
                    input.send_at((), at(*time));
                    *expected.entry(*time / 4 * 4).or_insert(0) += 1;
                }
            }
            job.poll().unwrap();
        }
        job.drain().unwrap();
        assert_eq!(counts.take(), Vec::from_iter(expected), "seed {seed}");
    }
}

#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
enum Order {
    Count,
    Clear,
    /// Also asks for the count when the input ends.
    CountAndRemind,
}

struct Counter;

impl Process<u32, (u32, Order)> for Counter {
    type State = u32;
    type Out = (u32, u32);

    fn on_record(
        &self,
        count: &mut Option<u32>,
        (key, order): (u32, Order),
        cx: &mut ProcessContext<'_, u32, (u32, u32)>,
    ) -> Result<(), BoxError> {
        *count = Some(count.unwrap_or(0) + 1).filter(|_| !matches!(order, Order::Clear));
        cx.emit((key, count.unwrap_or(0)));
        if let Order::CountAndRemind = order {
            cx.set_timer(Timer::EventTime(at(1)));
        }
        Ok(())
    }

    fn on_timer(
        &self,
        count: &mut Option<u32>,
        _: Timer,
        cx: &mut ProcessContext<'_, u32, (u32, u32)>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), count.unwrap_or(0)));
        Ok(())
    }
}

#[test]
fn a_key_keeps_its_state_when_it_first_uses_a_timer_and_through_restarts() {
    for seed in 0..20 {
        let (mut random, input, storage) =
            (Rng::with_seed(seed), TestInput::new(), TestStorage::new());
        let (mut counts, mut reminded, mut expected) = ([0; 300], [false; 300], Vec::new());
        let mut found = Vec::new();
        // The keys with timers are few at first, and in the end the most.
        for round in 0..6 {
            let pipeline =
                Pipeline::new().workers(random.usize(1..4)).checkpoints(storage.checkpoints());
            let source = pipeline.source(input.source()).id("input");
            let keyed =
                source.watermarks(WatermarkStrategy::none()).key_by(|it: &(u32, Order)| it.0);
            let results = output(keyed.in_arrival_order().process_with(Counter).id("counter"));
            let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
            for _ in 0..600 {
                let key = random.usize(..counts.len());
                let order = match random.u8(..10) {
                    0 => Order::CountAndRemind,
                    1 => Order::Clear,
                    _ => Order::Count,
                };
                counts[key] = if let Order::Clear = order { 0 } else { counts[key] + 1 };
                reminded[key] |= matches!(order, Order::CountAndRemind);
                input.send_at((key as u32, order), at(0));
                expected.push((key as u32, counts[key]));
            }
            job.poll().unwrap();
            let held =
                counts.iter().zip(reminded).filter(|&(&count, has_timer)| count > 0 || has_timer);
            let keys: u64 = job.snapshot().operators.iter().map(|it| it.keys).sum();
            assert_eq!(keys, held.count() as u64, "seed {seed}");
            if round < 5 { job.stop() } else { job.drain() }.unwrap();
            found.extend(results.take());
        }
        expected.extend(
            (0..).zip(counts).zip(reminded).filter_map(|(row, is_due)| is_due.then_some(row)),
        );
        assert!(sorted(found) == sorted(expected), "seed {seed}");
    }
}
