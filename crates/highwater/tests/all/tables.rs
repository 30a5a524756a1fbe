//! Tables that load slowly, change rarely or come late, and the limits of other joins and patterns.

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{Pipeline, Stream, TimeCharacteristic, Tumbling, WatermarkStrategy, sources};

use crate::support::{at, output, push, run_to_end, secs, sorted};

type Join = fn(Stream<i64>, Stream<i64>) -> Stream<(i64, Option<i64>)>;

/// Both give each record the table's latest row. Records and rows are their own time in seconds.
const JOINS: [Join; 2] = [
    |records, table| records.key_by(|_| 0).as_of_join(table.key_by(|_| 0)).left_outer(),
    |records, table| {
        let latest = table.broadcast(None, |latest, row| *latest = Some(row));
        records.join_broadcast(latest, |record, latest| Some((record, *latest)))
    },
];

fn live_table(pipeline: &Pipeline, has_timeout: bool) -> (sources::PushHandle<i64>, Stream<i64>) {
    let ((rows, source), strategy) = (sources::push(8), WatermarkStrategy::monotonous());
    let strategy = if has_timeout { strategy.with_idleness(secs(1)) } else { strategy };
    (rows, pipeline.source(source).timestamps(|row| at(*row)).watermarks(strategy))
}

fn refusal(pipeline: Pipeline) -> String {
    TestJob::new(pipeline).unwrap_err().to_string()
}

#[test]
fn a_live_table_without_an_idle_timeout_is_refused_and_so_is_the_wall_clock() {
    for join in JOINS {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        join(pipeline.source(records.source()), live_table(&pipeline, false).1).discard();
        assert!(refusal(pipeline).contains("add `with_idleness`"));

        let pipeline = Pipeline::new().time(TimeCharacteristic::Ingestion);
        join(pipeline.source(records.source()), pipeline.source(records.source())).discard();
        assert!(refusal(pipeline).contains("still loading"));
    }
}

#[test]
fn records_wait_for_a_table_that_loads_but_not_for_one_that_is_quiet() {
    for join in JOINS {
        let (pipeline, records) = (Pipeline::new().workers(3), TestInput::new());
        let (rows, table) = live_table(&pipeline, true);
        let joined = output(join(pipeline.source(records.source()), table));
        let mut job = TestJob::new(pipeline).unwrap();
        push(&records, [10]);
        records.advance_watermark(at(20));
        job.advance_clock(secs(60)).unwrap();
        assert_eq!(joined.take(), []);

        rows.send_all([1, 2]).unwrap();
        job.advance_clock(secs(2)).unwrap();
        assert_eq!(joined.take(), [(10, Some(2))]);

        // A row behind the watermark still counts from now on, and a record does not.
        rows.send(15).unwrap();
        job.advance_clock(secs(2)).unwrap();
        push(&records, [19, 30]);
        records.advance_watermark(at(40));
        job.advance_clock(secs(2)).unwrap();
        assert_eq!(joined.take(), [(30, Some(15))]);
        assert_eq!((job.report().late(), job.report().partly_late()), (1, 1));
    }
}

#[test]
fn a_table_that_ends_needs_no_time() {
    for join in JOINS {
        let (pipeline, records) = (Pipeline::new().workers(2), TestInput::new());
        let joined =
            output(join(pipeline.source(records.source()), pipeline.source(sources::iter([7, 3]))));
        push(&records, [-5]);
        records.advance_watermark(at(0));
        TestJob::new(pipeline).unwrap().poll().unwrap();
        assert_eq!(joined.take(), [(-5, Some(3))]);
    }
}

#[test]
fn a_broadcast_is_stored_once() {
    let sizes = [1, 8].map(|workers| {
        let (storage, records) = (TestStorage::new(), TestInput::<i64>::new());
        let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
        let all =
            pipeline.source(sources::iter(0..5_000)).id("rows").broadcast(Vec::new(), Vec::push);
        let input = pipeline.source(records.source()).id("records");
        input.join_broadcast(all, |_, all| Some(all.len())).id("join").discard();
        let mut job = TestJob::new(pipeline).unwrap();
        records.advance_watermark(at(0));
        job.checkpoint().unwrap();
        job.snapshot().last_checkpoint.unwrap().bytes
    });
    assert!(sizes[0] > 10_000 && sizes[1] < sizes[0] + 2_000, "{sizes:?}");
}

#[test]
fn a_join_with_no_bound_and_a_total_at_the_end_need_no_time() {
    let pipeline = Pipeline::new().workers(2);
    let [left, right] = [[1, 2, 12], [11, 22, 33]].map(|it| pipeline.source(sources::iter(it)));
    let by_digit = |numbers: Stream<i64>| numbers.key_by(|it| it % 10);
    let totals = output(by_digit(left.clone()).running().at_end().aggregate(|a| a.count()));
    let rows: TestOutput<_> = output(by_digit(left).join(by_digit(right)).left_outer());
    run_to_end(pipeline);
    assert_eq!(sorted(rows.take()), [(1, Some(11)), (2, Some(22)), (12, Some(22))]);
    assert_eq!(sorted(totals.take()), [(1, 1), (2, 2)]);
}

#[test]
fn a_window_of_running_totals_is_refused() {
    let (pipeline, records) = (Pipeline::new(), TestInput::<i64>::new());
    let totals = pipeline.source(records.source()).key_by(|_| 0).running().aggregate(|a| a.count());
    totals.window(Tumbling::of(secs(1))).aggregate(|a| a.count()).discard();
    assert!(refusal(pipeline).contains("call `at_end` on that aggregate, or `each_firing`"));
}

#[test]
fn a_pattern_needs_a_time_limit_and_fails_at_its_limit_of_partial_matches() {
    for (within, expected) in [(0, "call `within`"), (2_000, "more than 1000 partial matches")] {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        let pattern = pipeline.source(records.source()).key_by(|_| 0).pattern("any", |_| true);
        pattern.followed_by("none", |_| false).within(secs(within)).matches().discard();
        push(&records, 0..1_001);
        let error = TestJob::new(pipeline).and_then(|mut job| job.drain()).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn totals_at_the_end_serve_as_a_table_only_if_they_have_no_time() {
    for (join, is_timed) in JOINS.into_iter().flat_map(|join| [(join, false), (join, true)]) {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        let rows = pipeline.source(sources::iter([5, 7]));
        let rows = if is_timed { rows.timestamps(|row| at(*row)) } else { rows };
        let total = rows.key_by(|_| 0).running().at_end().aggregate(|a| a.sum(|row| *row));
        let joined = output(join(pipeline.source(records.source()), total.map(|it| it.1)));
        push(&records, [1]);
        records.end();
        if is_timed {
            assert!(refusal(pipeline).contains("at the end of time"));
        } else {
            run_to_end(pipeline);
            assert_eq!(joined.take(), [(1, Some(12))]);
        }
    }
}

#[test]
fn a_row_takes_effect_before_a_later_one_that_came_first() {
    for join in JOINS {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        let (rows, table) = live_table(&pipeline, true);
        let joined = output(join(pipeline.source(records.source()), table));
        let mut job = TestJob::new(pipeline).unwrap();
        for row in [1, 1000, 50] {
            rows.send(row).unwrap();
            job.advance_clock(secs(3)).unwrap();
        }
        push(&records, [60, 1100]);
        job.drain().unwrap();
        assert_eq!(joined.take(), [(60, Some(50)), (1100, Some(1000))]);
    }
}

#[test]
fn a_table_that_would_keep_its_newest_rows_or_never_let_go_is_refused() {
    let (pipeline, records) = (Pipeline::new(), TestInput::new());
    let totals = live_table(&pipeline, true).1.key_by(|_| 0).running().aggregate(|a| a.count());
    JOINS[0](pipeline.source(records.source()), totals.map(|_| 0)).discard();
    assert!(refusal(pipeline).contains("`in_arrival_order`"));

    let (pipeline, (_rows, source)) = (Pipeline::new(), sources::push(8));
    let table = pipeline.source(source).timestamps(|row| at(*row));
    JOINS[0](pipeline.source(records.source()), table.watermarks(WatermarkStrategy::none()))
        .discard();
    assert!(refusal(pipeline).contains("add `with_idleness`"));
}

#[test]
fn an_older_row_that_comes_late_does_not_undo_a_delete() {
    let (pipeline, records, rows) = (Pipeline::new(), TestInput::new(), TestInput::new());
    let join = pipeline
        .source(records.source())
        .key_by(|_| 0)
        .as_of_join(pipeline.source(rows.source()).key_by(|_| 0));
    let joined = output(join.delete_if(|row: &i64| *row == 10).left_outer());
    let mut job = TestJob::new(pipeline).unwrap();
    push(&rows, [1, 10]);
    [&rows, &records].iter().for_each(|input| input.advance_watermark(at(20)));
    job.poll().unwrap();
    push(&rows, [5]);
    push(&records, [21]);
    job.drain().unwrap();
    assert_eq!(joined.take(), [(21, None)]);
}

#[test]
fn a_join_ends_with_its_stream_once_the_table_is_idle() {
    for (join, workers) in JOINS.into_iter().flat_map(|join| [(join, 1), (join, 3)]) {
        let storage = TestStorage::new();
        let start = || {
            let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
            let records = pipeline.source(sources::iter([10, 20])).id("records");
            let records = records.timestamps(|it| at(*it)).watermarks(WatermarkStrategy::none());
            let (rows, table) = live_table(&pipeline, true);
            let windows = join(records, table.id("rows")).id("join").window(Tumbling::of(secs(60)));
            let sums = windows.aggregate(|a| a.sum(|(_, row)| row.unwrap_or(0))).id("sums");
            (rows, output(sums.map(|it| it.value)), TestJob::new(pipeline).unwrap())
        };
        let (rows, sums, mut job) = start();
        rows.send_all([1, 2]).unwrap();
        job.advance_clock(secs(3)).unwrap();
        assert_eq!(sums.take(), [4]);
        job.checkpoint().unwrap();
        drop(job);

        // The table is still read, so that its sender never blocks.
        let (rows, sums, mut job) = start();
        for row in 3..5_000 {
            rows.try_send(row).unwrap();
            job.poll().unwrap();
        }
        job.drain().unwrap();
        assert_eq!((sums.take(), job.report().partly_late()), (vec![], 0));
    }
}

#[test]
fn a_table_whose_results_wait_for_the_watermark_may_be_idle_only_with_its_stream() {
    let holders: [fn(Stream<i64>) -> Stream<i64>; 4] = [
        |rows| rows.sort_by_time(|_| ()),
        |rows| rows.window(Tumbling::of(secs(1))).aggregate(|a| a.max(|it| *it)).map(|it| it.value),
        |rows| JOINS[1](rows.clone(), rows).map(|it| it.0),
        |rows| {
            let join = rows.clone().key_by(|_| 0).join(rows.key_by(|_| 0));
            join.time_to_live(secs(1)).left_outer().map(|it| it.0)
        },
    ];
    for (hold, join) in holders.into_iter().flat_map(|hold| JOINS.map(|join| (hold, join))) {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        join(pipeline.source(records.source()), hold(live_table(&pipeline, true).1)).discard();
        assert!(refusal(pipeline).contains("the newest rows would stay"));

        let pipeline = Pipeline::new();
        let (_rows, both) = live_table(&pipeline, true);
        join(both.clone(), hold(both)).discard();
        assert!(TestJob::new(pipeline).is_ok());
    }
}

#[test]
fn unmatched_rows_serve_as_a_table_only_if_they_have_no_time() {
    for (join, is_timed) in JOINS.into_iter().flat_map(|join| [(join, false), (join, true)]) {
        let (pipeline, records) = (Pipeline::new(), TestInput::new());
        let [left, right] = [7, 8].map(|row| {
            let rows = pipeline.source(sources::iter([row]));
            if is_timed { rows.timestamps(|row| at(*row)) } else { rows }.key_by(|row| *row)
        });
        let table = left.join(right).left_outer().map(|it| it.0);
        let joined = output(join(pipeline.source(records.source()), table));
        push(&records, [10]);
        records.end();
        if is_timed {
            assert!(refusal(pipeline).contains("at the end of time"));
        } else {
            run_to_end(pipeline);
            assert_eq!(joined.take(), [(10, Some(7))]);
        }
    }
}

#[test]
fn a_join_does_not_end_before_the_rows_that_are_on_their_way() {
    for (join, seed) in JOINS.into_iter().flat_map(|join| (0..6).map(move |seed| (join, seed))) {
        for is_own_source in [true, false] {
            let pipeline = Pipeline::new().workers(2);
            let [(rows, table), (records, other)] = [(); 2].map(|()| live_table(&pipeline, true));
            let joined = output(if is_own_source {
                other.discard();
                join(table.clone(), table.sort_by_time(|_| ()))
            } else {
                join(other, table)
            });
            let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
            rows.send(1).unwrap();
            if is_own_source {
                rows.send(5).unwrap();
                job.advance_clock(secs(3)).unwrap();
                rows.end();
                job.poll().unwrap();
            } else {
                job.advance_clock(secs(3)).unwrap();
                rows.send(5).unwrap();
                records.send(5).unwrap();
                job.drain().unwrap();
            }
            assert_eq!(sorted(joined.take()).last(), Some(&(5, Some(5))), "seed {seed}");
        }
    }
}

#[test]
fn only_what_holds_the_rows_of_a_live_source_is_refused() {
    for join in JOINS {
        let file = |pipeline: &Pipeline| {
            let times = pipeline.source(sources::iter([10])).timestamps(|it| at(*it));
            times.watermarks(WatermarkStrategy::monotonous())
        };
        let pipeline = Pipeline::new();
        let (base, (_rows, live)) = (file(&pipeline), live_table(&pipeline, true));
        join(file(&pipeline), base.sort_by_time(|_| ()).union(live)).discard();
        assert!(TestJob::new(pipeline).is_ok());

        let pipeline = Pipeline::new();
        let (base, (_rows, live)) = (file(&pipeline), live_table(&pipeline, true));
        join(base.clone(), base.union(live).sort_by_time(|_| ())).discard();
        assert!(refusal(pipeline).contains("the newest rows would stay"));
    }
}
