//! Windows that are added or changed at a restart.

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{
    Checkpoints, Error, Firing, Offset, Pipeline, Session, Stream, TimeCharacteristic, Tumbling,
    WatermarkStrategy, WindowResult,
};

use crate::support::*;

struct Runs {
    input: TestInput<i64>,
    storage: TestStorage,
}

impl Runs {
    fn new() -> Self {
        Self { input: TestInput::new(), storage: TestStorage::new() }
    }

    /// Reads `times`, and stops or, without any, drains.
    fn run<T: Send + 'static>(
        &self,
        times: &[i64],
        change: impl FnOnce(Checkpoints) -> Checkpoints,
        build: impl FnOnce(Stream<i64>) -> Stream<T>,
    ) -> Result<Vec<T>, Error> {
        let pipeline = Pipeline::new().workers(2).checkpoints(change(self.storage.checkpoints()));
        let lag = WatermarkStrategy::bounded_out_of_orderness(secs(10));
        let results: TestOutput<T> =
            output(build(pipeline.source(self.input.source()).id("input").watermarks(lag)));
        let mut job = TestJob::new(pipeline)?;
        push(&self.input, times.iter().copied());
        if times.is_empty() { job.drain() } else { job.checkpoint() }?;
        Ok(results.take())
    }
}

fn counts(times: Stream<i64>) -> Stream<(i64, u64, Firing)> {
    let counts = times.window(Tumbling::of(secs(10))).aggregate(|a| a.count()).id("counts");
    counts.map(|it| (it.start.as_secs(), it.value, it.firing))
}

#[test]
fn a_window_that_starts_empty_marks_all_that_may_lack_records() {
    for is_new in [true, false] {
        let runs = Runs::new();
        match is_new {
            true => drop(runs.run(&[7, 12], |it| it, |times| times).unwrap()),
            false => drop(runs.run(&[7, 12], |it| it, counts).unwrap()),
        }
        assert_eq!(runs.run(&[8, 13], |it| it.discard_state("counts"), counts).unwrap(), []);
        // The mark outlasts another restart.
        let mut results = runs.run(&[25], |it| it, counts).unwrap();
        results.extend(runs.run(&[], |it| it, counts).unwrap());
        assert_eq!(
            results,
            [(0, 1, Firing::Partial), (10, 1, Firing::Partial), (20, 1, Firing::OnTime)]
        );
    }
}

#[test]
fn a_session_within_a_gap_of_what_was_missed_is_partial() {
    let runs = Runs::new();
    runs.run(&[10], |it| it, |times| times).unwrap();
    let sessions = |times: Stream<i64>| {
        let sessions = times.window(Session::with_gap(secs(5))).aggregate(|a| a.count());
        sessions.id("sessions").map(|it| (it.start.as_secs(), it.firing))
    };
    let results = runs.run(&[15, 21, 99], |it| it, sessions).unwrap();
    assert_eq!(results, [(15, Firing::Partial), (21, Firing::OnTime)]);
}

#[test]
fn named_aggregates_restore_by_name_in_any_order() {
    let runs = Runs::new();
    let window = |times: Stream<i64>| times.window(Tumbling::of(secs(100)));
    let unnamed = |times| {
        window(times).aggregate(|a| (a.sum(|n| *n), a.count(), a.sum(|n| 10 * n))).id("totals")
    };
    runs.run(&[1], |it| it, unnamed).unwrap();
    let named = |times| {
        let totals = window(times).aggregate(|a| {
            (a.named("net", a.sum(|n| *n)), a.count(), a.named("tax", a.sum(|n| 10 * n)))
        });
        totals.id("totals")
    };
    runs.run(&[2], |it| it, named).unwrap();
    let reordered = |tax: &'static str| {
        move |times| {
            let totals = window(times).aggregate(|a| {
                (a.count(), a.named(tax, a.sum(|n| 10 * n)), a.named("net", a.sum(|n| *n)))
            });
            totals.id("totals").map(|it| it.value)
        }
    };
    assert!(runs.run(&[], |it| it, reordered("fee")).unwrap_err().to_string().contains("tax: sum"));
    assert!(
        runs.run(&[], |it| it, reordered("net"))
            .unwrap_err()
            .to_string()
            .contains("two aggregates")
    );
    runs.run(&[3], |it| it, reordered("tax")).unwrap();
    assert_eq!(runs.run(&[], |it| it, reordered("tax")).unwrap(), [(3, 60, 6)]);
}

fn tumbling(times: Stream<i64>, size: u64) -> Stream<WindowResult<(), u64>> {
    times.window(Tumbling::of(secs(size))).aggregate(|a| a.count()).id("counts")
}

fn sums(counts: Stream<WindowResult<(), u64>>, size: u64) -> Stream<(i64, u64, Firing)> {
    let sums = counts.window(Tumbling::of(secs(size))).aggregate(|a| a.sum(|it| it.value));
    sums.id("sums").map(|it| (it.start.as_secs(), it.value, it.firing))
}

#[test]
fn a_window_that_is_added_after_a_longer_one_is_partial_too() {
    let (runs, both) = (Runs::new(), |times| sums(tumbling(times, 100), 10));
    runs.run(&Vec::from_iter(0..25), |it| it, |times| times).unwrap();
    let mut results = runs.run(&Vec::from_iter(25..200), |it| it, both).unwrap();
    results.extend(runs.run(&[], |it| it, both).unwrap());
    assert_eq!(results, [(90, 75, Firing::Partial), (190, 100, Firing::OnTime)]);
}

#[test]
fn a_restored_window_after_a_partial_one_is_partial_across_restarts() {
    type Between = fn(Stream<WindowResult<(), u64>>) -> Stream<WindowResult<(), u64>>;
    let restamped: Between = |counts| {
        let counts = counts.gather().reassign_timestamps(|it, _| Ok(it.start));
        counts.reassign_watermarks(WatermarkStrategy::monotonous()).id("restamped")
    };
    let cases: [(Between, u64); 3] =
        [(|it| it, 85), (|it| it.final_results(), 80), (restamped, 85)];
    for (between, sum) in cases {
        let (runs, both) = (Runs::new(), |times| sums(between(tumbling(times, 10)), 100));
        runs.run(&Vec::from_iter(0..25), |it| it, both).unwrap();
        runs.run(&Vec::from_iter(25..60), |it| it.discard_state("counts"), both).unwrap();
        let mut results = runs.run(&Vec::from_iter(60..200), |it| it, both).unwrap();
        results.extend(runs.run(&[], |it| it, both).unwrap());
        assert_eq!(results, [(0, sum, Firing::Partial), (100, 100, Firing::OnTime)]);
    }
}

#[test]
fn a_window_after_a_partial_session_is_partial_however_long_that_lasts() {
    let runs = Runs::new();
    let both = |times: Stream<i64>| {
        let sessions = times.window(Session::with_gap(secs(5))).aggregate(|a| a.count());
        sums(sessions.id("sessions").final_results(), 100)
    };
    runs.run(&[10], |it| it, |times| times).unwrap();
    let times = Vec::from_iter((11..150).chain([160, 180]));
    assert_eq!(runs.run(&times, |it| it, both).unwrap(), []);
    assert_eq!(runs.run(&[250], |it| it, both).unwrap(), [(100, 2, Firing::Partial)]);
    assert_eq!(runs.run(&[], |it| it, both).unwrap(), [(200, 1, Firing::OnTime)]);
}

#[test]
fn an_interval_join_carries_a_partial_result_as_far_as_it_reaches() {
    let runs = Runs::new();
    let joined = |times: Stream<i64>| {
        let counts = tumbling(times.clone(), 10).key_by(|_| ());
        let next_minute = Offset::ZERO..=Offset::after(secs(60));
        let pairs = counts.interval_join(times.key_by(|_| ()), next_minute).inner().id("join");
        sums(pairs.map(|(count, _)| count), 10)
    };
    runs.run(&[1], |it| it, joined).unwrap();
    runs.run(&[2, 65], |it| it.discard_state("counts"), joined).unwrap();
    assert_eq!(runs.run(&[], |it| it, joined).unwrap(), [(60, 1, Firing::Partial)]);
}

#[test]
fn rolling_aggregates_and_patterns_that_start_empty_mark_as_far_as_they_reach() {
    let operators: [fn(Stream<i64>) -> Stream<i64>; 2] = [
        |times| {
            let rolling = times.key_by(|_| ()).rolling(secs(60)).aggregate(|a| a.count());
            rolling.id("first").map(|it| it.0)
        },
        |times| {
            let pattern = times.key_by(|_| ()).pattern("any", |_| true).within(secs(60));
            pattern.matches().id("first").map(|_| 0)
        },
    ];
    for first in operators {
        let (runs, both) = (Runs::new(), |times| counts(first(times)));
        runs.run(&[1], |it| it, both).unwrap();
        let mut results = runs.run(&[55, 75], |it| it.discard_state("first"), both).unwrap();
        results.extend(runs.run(&[], |it| it, both).unwrap());
        assert_eq!(results, [(50, 1, Firing::Partial), (70, 1, Firing::OnTime)]);
    }
}

#[test]
fn a_gap_where_records_may_have_been_missed_is_partial() {
    let runs = Runs::new();
    let filled = |times| {
        let filled = tumbling(times, 10).fill_gaps(secs(100), |_| 0).id("gaps");
        filled.map(|it| (it.start.as_secs(), it.value, it.firing))
    };
    assert_eq!(runs.run(&[1, 22], |it| it, filled).unwrap(), [(0, 1, Firing::OnTime)]);
    let results = runs.run(&[55], |it| it.discard_state("counts"), filled).unwrap();
    assert_eq!(results[1..], [(20, 0, Firing::Partial), (30, 0, Firing::OnTime)]);
}

#[test]
fn in_processing_time_the_window_that_receives_a_partial_result_is_partial() {
    let (input, storage) = (TestInput::new(), TestStorage::new());
    let start = |checkpoints| {
        let pipeline =
            Pipeline::new().time(TimeCharacteristic::Processing).checkpoints(checkpoints);
        let results = output(sums(tumbling(pipeline.source(input.source()).id("input"), 10), 10));
        (TestJob::new(pipeline).unwrap(), results)
    };
    push(&input, [1]);
    start(storage.checkpoints()).0.checkpoint().unwrap();
    let (mut job, results) = start(storage.checkpoints().discard_state("counts"));
    for _ in 0..4 {
        push(&input, [1]);
        job.poll().unwrap();
        job.advance_clock(secs(25)).unwrap();
    }
    let firings = Vec::from_iter(results.take().into_iter().map(|it| it.2));
    assert_eq!(firings[..2], [Firing::Partial, Firing::OnTime]);
}
