//! Time for each key, gathered updates, and the faults of windows that users define.

use std::ops::Range;

use highwater::testing::{TestInput, TestJob};
use highwater::{
    Firing, Offset, Pipeline, Session, Timestamp, Trigger, TriggerContext, Tumbling,
    WatermarkStrategy, WindowAssigner, sources,
};

use crate::support::{at, mark, output, push, row, run_to_end, secs, sorted};

const HOUR: i64 = 3_600;

#[test]
fn a_backlog_in_a_shared_partition_is_on_time_for_its_own_key() {
    let (pipeline, input) = (Pipeline::new().workers(2), TestInput::new());
    let windows = pipeline.source(input.source()).key_by(|device: &char| *device);
    let windows = windows.window(Tumbling::of(secs(300))).time_per_key(secs(0), secs(86_400));
    let counts = output(windows.aggregate(|a| a.count()).map(|it| (it.key, it.value)));
    let mut job = TestJob::new(pipeline).unwrap();
    input.send_at('a', at(6 * HOUR));
    input.advance_watermark(at(6 * HOUR));
    (0..4_320).for_each(|n| input.send_at('b', at(5 * n)));
    job.poll().unwrap();
    assert_eq!((counts.take(), job.report().late()), (vec![('b', 60); 71], 0));

    // The key's own watermark has passed this one. The timeout closes the last windows.
    input.send_at('b', at(0));
    input.advance_watermark(at(30 * HOUR + 300));
    job.poll().unwrap();
    assert_eq!((sorted(counts.take()), job.report().late()), (vec![('a', 1), ('b', 60)], 1));
    assert_eq!(counts.watermark(), mark(6 * HOUR + 300));
}

#[test]
fn sessions_with_a_time_for_each_key_take_updates_and_never_overlap() {
    let (pipeline, input) = (Pipeline::new(), TestInput::new());
    let sessions = pipeline.source(input.source()).window(Session::with_gap(secs(5)));
    let sessions = sessions.allowed_lateness(secs(10)).time_per_key(secs(0), secs(100));
    let counts = output(sessions.aggregate(|a| a.count()).map(|it| (it.firing, row(it))));
    input.advance_watermark(at(50));
    push(&input, [0, 5, 12, 3, 40, 16]);
    input.end();
    assert_eq!(run_to_end(pipeline).late(), 1);
    let (on_time, update) = (Firing::OnTime, Firing::Update);
    let expected = [
        (on_time, (0, 10, 2)),
        (update, (0, 10, 3)),
        (on_time, (12, 17, 1)),
        (on_time, (40, 45, 1)),
    ];
    assert_eq!(counts.take(), expected);
}

#[test]
fn gathered_updates_give_one_row_for_each_window() {
    let (pipeline, input) = (Pipeline::new().workers(2), TestInput::new());
    let windows = pipeline.source(input.source()).window(Tumbling::of(secs(300)));
    let counts = windows.allowed_lateness(secs(86_400)).aggregate(|a| a.count());
    let counts = output(counts.gather_updates(secs(2)).map(|it| (it.start.as_secs(), it.value)));
    let mut job = TestJob::new(pipeline).unwrap();
    input.advance_watermark(at(6 * HOUR));
    push(&input, (0..4_320).map(|n| 5 * n));
    job.advance_clock(secs(1)).unwrap();
    assert_eq!(counts.take(), []);
    job.advance_clock(secs(1)).unwrap();
    assert_eq!(counts.take(), Vec::from_iter((0..72).map(|n| (300 * n, 60))));

    push(&input, [1, 2]);
    job.drain().unwrap();
    assert_eq!(counts.take(), [(0, 62)]);
}

#[test]
fn without_watermarks_time_runs_up_to_the_latest_record() {
    let pipeline = Pipeline::new().workers(2);
    let records = pipeline.source(sources::iter([('a', 100), ('b', 0), ('c', 95)]));
    let records = records.timestamps(|it| at(it.1)).watermarks(WatermarkStrategy::none());
    let silent = output(records.key_by(|it| it.0).silences(secs(10)));
    run_to_end(pipeline);
    assert_eq!(silent.take(), [('b', at(0))]);
}

#[test]
fn results_beyond_the_end_of_the_input_do_not_make_time_run_on() {
    let pipeline = Pipeline::new().workers(2).batch_size(1);
    let by_key = |records: Vec<(char, i64)>| {
        let records = pipeline.source(sources::iter(records)).timestamps(|it| at(it.1));
        records.watermarks(WatermarkStrategy::monotonous()).key_by(|it| it.0)
    };
    let (left, right) = (by_key(vec![('a', 10), ('b', 11), ('c', 12)]), by_key(vec![('a', 10)]));
    let rows = left.interval_join(right, Offset::ZERO..=Offset::after(secs(3_600))).left_outer();
    let keys = rows.map(|row| row.0.0).key_by(|key| *key);
    let silent = output(keys.clone().silences(secs(60)));
    let counts = keys.window(Tumbling::of(secs(60))).aggregate(|a| a.count());
    let counts = output(counts.fill_gaps(secs(86_400), |_| 0).map(|it| (it.key, it.value)));
    run_to_end(pipeline);
    assert_eq!(
        (silent.take(), sorted(counts.take())),
        (vec![], vec![('a', 1), ('b', 1), ('c', 1)])
    );
}

struct Purge;

impl Trigger<i64> for Purge {
    type State = ();

    fn on_record(&self, (): &mut (), _: &i64, cx: &mut TriggerContext) {
        cx.fire_and_purge();
    }
}

#[test]
fn a_window_that_is_purged_has_no_final_result() {
    let (pipeline, input) = (Pipeline::new(), TestInput::new());
    let windows = pipeline.source(input.source()).window(Tumbling::of(secs(60))).trigger(Purge);
    windows.aggregate(|a| a.count()).final_results().discard();
    let mut job = TestJob::new(pipeline).unwrap();
    push(&input, [1]);
    assert!(job.drain().unwrap_err().to_string().contains("call `each_firing`"));
}

struct Elsewhere;

impl WindowAssigner for Elsewhere {
    type Record = i64;

    fn assign(&self, _: &i64, _: Timestamp) -> impl IntoIterator<Item = Range<Timestamp>> {
        Some(at(0)..at(1))
    }
}

#[test]
fn a_window_must_hold_its_record_and_only_fixed_ones_have_gaps() {
    for (fills, expected) in [(false, "does not hold it"), (true, "where the empty windows lie")] {
        let (pipeline, input) = (Pipeline::new(), TestInput::new());
        let counts = pipeline.source(input.source()).window(Elsewhere).aggregate(|a| a.count());
        if fills { counts.fill_gaps(secs(1), |_| 0) } else { counts }.discard();
        push(&input, [1]);
        let error = TestJob::new(pipeline).and_then(|mut job| job.drain()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

struct Nested;

impl WindowAssigner for Nested {
    type Record = i64;

    fn assign(&self, _: &i64, _: Timestamp) -> impl IntoIterator<Item = Range<Timestamp>> {
        [at(0)..at(10), at(0)..at(100)]
    }
}

#[test]
fn gathering_keeps_the_update_of_a_window_within_another() {
    let (pipeline, input) = (Pipeline::new(), TestInput::new());
    let windows = pipeline.source(input.source()).window(Nested).allowed_lateness(secs(500));
    let counts = output(windows.aggregate(|a| a.count()).gather_updates(secs(2)).map(row));
    let mut job = TestJob::new(pipeline).unwrap();
    push(&input, [1]);
    input.advance_watermark(at(200));
    job.poll().unwrap();
    push(&input, [2]);
    job.drain().unwrap();
    assert_eq!(sorted(counts.take()), [(0, 10, 1), (0, 10, 2), (0, 100, 1), (0, 100, 2)]);
}
