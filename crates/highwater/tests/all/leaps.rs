//! One record far ahead fails the job, rather than make all that follows late.

use highwater::testing::{TestInput, TestJob, TestSource, TestStorage};
use highwater::{Error, Pipeline, Session, Sliding, Stream, Tumbling, WatermarkStrategy, sources};

use crate::support::*;

const NOW: i64 = 1_700_000_000;
const FAR: i64 = NOW + 10 * 365 * 86_400;

fn lag() -> WatermarkStrategy<i64> {
    WatermarkStrategy::bounded_out_of_orderness(secs(5))
}

fn windows(records: Stream<i64>) {
    let windows = records.key_by(|time| time % 7).window(Tumbling::of(secs(10)));
    windows.aggregate(|a| a.count()).id("counts").discard();
}

fn with_leap(before: i64, after: i64) -> Vec<i64> {
    (NOW - before..NOW).chain([FAR]).chain(NOW..NOW + after).collect()
}

/// Returns how many records were late.
fn run(pipeline: Pipeline, times: Vec<i64>, rest: impl FnOnce(Stream<i64>)) -> Result<u64, Error> {
    rest(pipeline.source(sources::iter(times)).id("in").timestamps(|&t| at(t)).watermarks(lag()));
    let mut job = TestJob::new(pipeline)?;
    job.poll().map(|()| job.report().late())
}

#[track_caller]
fn assert_names<T: std::fmt::Debug>(outcome: Result<T, Error>, place: &str) {
    let error = outcome.unwrap_err().to_string();
    let words = [place, &at(FAR).to_string(), "with_outliers", "split_late", "drop_late"];
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

#[test]
fn the_thousandth_lost_record_fails_the_job_at_any_workers_and_batch_size() {
    for (workers, batch) in [(1, 1), (1, 2048), (3, 7), (8, 100)] {
        let pipeline = || Pipeline::new().workers(workers).batch_size(batch);
        for before in [0, 1, 500] {
            assert_eq!(run(pipeline(), with_leap(before, 999), windows).unwrap(), 999);
            let place = format!("source \"in\", partition 0 record {}", before + 1);
            assert_names(run(pipeline(), with_leap(before, 1_000), windows), &place);
        }
    }
}

#[test]
fn every_operator_that_drops_late_records_fails() {
    let operators: [fn(Stream<i64>); 5] = [
        |s| s.sort_by_time(|_| ()).discard(),
        |s| s.window(Session::with_gap(secs(3))).aggregate(|a| a.count()).discard(),
        |s| s.window(Sliding::of(secs(10), secs(5))).aggregate(|a| a.count()).discard(),
        |s| windows(s.map(|time| time + 1).filter(|time| time % 2 == 0)),
        |s| windows(s.reassign_watermarks(lag().with_idleness(secs(1)))),
    ];
    for operator in operators {
        assert_names(run(Pipeline::new().workers(1), with_leap(50, 2_100), operator), "");
    }
}

#[test]
fn a_leap_is_found_whatever_came_before_it_or_leaps_after_it() {
    let after_1970 = [vec![0], with_leap(50, 1_000)].concat();
    let after_a_gap = [(NOW - 9_000..NOW - 8_000).collect(), with_leap(1, 1_000)].concat();
    let mut twice = with_leap(50, 1_500);
    twice.insert(60, FAR + (FAR - NOW));
    let mut jittery = with_leap(50, 0);
    jittery.extend((0..3_000).map(|n| NOW + n / 10 - n * 7 % 30));
    for times in [after_1970, after_a_gap, twice, jittery] {
        assert_names(run(Pipeline::new().workers(2), times, windows), "partition 0");
    }
}

#[test]
fn a_bad_clock_that_recurs_fails_the_job() {
    for (every, burst, step) in [(500, 1, 1), (500, 1, 0), (100, 20, 1), (2, 1, 1)] {
        let is_bad = |n: i64| n >= 100 && (n - 100) % every < burst;
        let times = (0..10_000).map(|n| if is_bad(n) { FAR + (n - 100) * step } else { NOW + n });
        assert_names(run(Pipeline::new().workers(2), times.collect(), windows), "record 101");
    }
}

#[test]
fn a_burst_far_ahead_fails_the_job() {
    for (before, burst) in [(100, 20), (100, 3_000), (0, 20)] {
        for batch in [1, 2048] {
            let times = (NOW - before..NOW).chain(FAR..FAR + burst).chain(NOW..NOW + 5_000);
            let outcome = run(Pipeline::new().batch_size(batch), times.collect(), windows);
            assert_names(outcome, &format!("record {}", before + 1));
        }
    }
}

#[test]
fn a_burst_is_found_among_ordinary_late_records_and_after_a_restart() {
    for restarts in [false, true] {
        let (storage, inputs) = (TestStorage::new(), [TestInput::new()]);
        push(&inputs[0], (NOW - 500..NOW).chain([NOW - 400]).chain(FAR..FAR + 200));
        let mut job = start(&storage, &inputs, 1);
        job.checkpoint().unwrap();
        if restarts {
            drop(job);
            job = start(&storage, &inputs, 3);
        }
        push(&inputs[0], NOW..NOW + 1_000);
        assert_names(job.poll(), "record 502");
    }
}

#[test]
fn a_real_jump_with_stragglers_fails_nothing() {
    for (every, stragglers) in [(4, 1), (500, 50), (10_000, 2_000)] {
        let after = (0..20_000).map(|n| n + if n % every < every - stragglers { FAR } else { NOW });
        let times = (NOW - 100..NOW).chain(after).collect();
        let late = run(Pipeline::new().workers(2), times, windows).unwrap();
        assert_eq!(late as i64, 20_000 / every * stragglers);
    }
}

#[test]
fn a_program_may_take_the_late_records_or_accept_their_loss() {
    let consents: [fn(Stream<i64>); 3] = [
        |s| windows(s.drop_late().map(|time| time)),
        |s| {
            let (on_time, late) = s.split_late();
            late.discard();
            windows(on_time);
        },
        |s| {
            let (windows, late) = s.window(Tumbling::of(secs(10))).split_late();
            late.discard();
            windows.aggregate(|a| a.count()).discard();
        },
    ];
    for consent in consents {
        assert_eq!(run(Pipeline::new(), with_leap(50, 3_000), consent).unwrap(), 3_000);
    }
    assert_eq!(run(Pipeline::new(), with_leap(50, 3_000), Stream::discard).unwrap(), 0);
}

#[test]
fn ordinary_lateness_fails_nothing() {
    let month = |step: i64| (0..30 * 86_400 / step).map(move |n| NOW + n * step);
    let inputs: [Vec<i64>; 7] = [
        // Days newest first, each in order, and each busier than the one after it.
        (1..5).flat_map(|d| (0..600 * d).map(move |n| NOW - d * 86_400 + n * 144 / d)).collect(),
        month(600).rev().collect(),
        (0..5_000).map(|n| NOW - n / 100).chain(NOW - 9_000..NOW - 5_000).collect(),
        [NOW + 86_400].into_iter().chain((0..5_000).map(|n| NOW - 60 * n)).collect(),
        month(600).chain(month(600)).collect(),
        month(86_400).chain(month(60)).collect(),
        (0..9_000).map(|n| NOW + n * 1_000_003 % 2_592_000).collect(),
    ];
    for times in inputs {
        assert!(run(Pipeline::new().workers(2), times, windows).unwrap() > 2_000);
    }
}

fn start(storage: &TestStorage, inputs: &[TestInput<i64>], workers: usize) -> TestJob {
    let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
    windows(pipeline.source(TestSource::new(inputs)).id("in").watermarks(lag()));
    TestJob::new(pipeline).unwrap()
}

#[test]
fn a_leap_costs_nothing_while_another_partition_holds_time_back() {
    let inputs = [TestInput::new(), TestInput::new()];
    let mut job = start(&TestStorage::new(), &inputs, 2);
    push(&inputs[0], [NOW - 100]);
    push(&inputs[1], with_leap(50, 2_000));
    job.poll().unwrap();
    assert_eq!(job.report().late(), 0);
    inputs[0].end();
    job.poll().unwrap();
    push(&inputs[1], NOW + 2_000..NOW + 3_000);
    assert_names(job.poll(), "record 51");
}

#[test]
fn a_leap_is_blamed_for_the_records_of_a_partition_that_was_idle() {
    let inputs = [TestInput::new(), TestInput::new()];
    let mut job = start(&TestStorage::new(), &inputs, 2);
    push(&inputs[0], [NOW - 100]);
    inputs[0].mark_idle();
    push(&inputs[1], with_leap(50, 0));
    job.poll().unwrap();
    push(&inputs[0], NOW..NOW + 1_000);
    assert_names(job.poll(), "record 51");
}

#[test]
fn a_leap_and_what_it_has_cost_outlast_a_restart() {
    for lost in [0, 600] {
        let (storage, inputs) = (TestStorage::new(), [TestInput::new()]);
        push(&inputs[0], with_leap(50, lost));
        start(&storage, &inputs, 1).checkpoint().unwrap();
        let mut job = start(&storage, &inputs, 3);
        push(&inputs[0], NOW + lost..NOW + 999);
        job.poll().unwrap();
        push(&inputs[0], [NOW + 999]);
        assert_names(job.poll(), "record 51");
    }
}
