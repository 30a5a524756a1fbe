//! A snapshot's explanation names the culprit, however far upstream it is.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use highwater::inspect::{Cause, Finding, PartitionState, Snapshot};
use highwater::testing::{TestInput, TestJob, TestOutput, TestSource};
use highwater::{
    Job, Pipeline, Stream, TimeCharacteristic, Timestamp, Tumbling, WatermarkStrategy,
};

use crate::remote::Server;
use crate::support::*;
use crate::warnings::warnings_during;

/// 2024-01-01T12:00:00Z.
pub const NOON: i64 = 1_704_110_400;
pub const CLICKS: &str = r#"source "clicks""#;
pub const TOTALS: &str = r#"window "totals""#;

fn in_order() -> WatermarkStrategy<i64> {
    WatermarkStrategy::monotonous()
}

fn seeds() -> std::ops::Range<u64> {
    0..6
}

/// Pushes records this many seconds after noon.
fn send(input: &TestInput<i64>, seconds: impl IntoIterator<Item = i64>) {
    push(input, seconds.into_iter().map(|second| NOON + second));
}

/// A union, an exchange into "relay", and another into windows of a minute.
fn totals(clicks: Stream<i64>, views: Stream<i64>) -> Stream<u64> {
    let relayed = views.union(clicks).key_by(|n| n % 5).process(|_: &mut Option<()>, n, cx| {
        cx.emit(n);
        Ok(())
    });
    let windows = relayed.id("relay").key_by(|n| n % 3).window(Tumbling::of(secs(60)));
    windows.aggregate(|a| a.count()).id("totals").map(|count| count.value)
}

/// A job over "clicks", with four partitions, and "views", with one.
struct Scene {
    clicks: [TestInput<i64>; 4],
    views: TestInput<i64>,
    out: TestOutput<u64>,
    job: TestJob,
}

impl Scene {
    fn new(seed: u64, strategy: WatermarkStrategy<i64>) -> Self {
        Self::with(seed, [strategy, in_order()], |_| {})
    }

    fn with(
        seed: u64,
        [of_clicks, of_views]: [WatermarkStrategy<i64>; 2],
        add: impl FnOnce(&Pipeline),
    ) -> Self {
        let pipeline = Pipeline::new().workers(1 + seed as usize % 3).batch_size(4);
        let (clicks, views) = ([(); 4].map(|()| TestInput::new()), TestInput::new());
        let out = TestOutput::new();
        totals(
            pipeline.source(TestSource::new(&clicks)).id("clicks").watermarks(of_clicks),
            pipeline.source(views.source()).id("views").watermarks(of_views),
        )
        .sink(out.clone())
        .id("out");
        add(&pipeline);
        let job = TestJob::builder().seed(seed).start(pipeline).unwrap();
        Self { clicks, views, out, job }
    }

    /// Lets these seconds pass. In each, every partition but the last of "clicks" has a record.
    fn run(&mut self, seconds: std::ops::Range<i64>, mut last: impl FnMut(&TestInput<i64>, i64)) {
        for second in seconds {
            self.clicks[..3].iter().chain([&self.views]).for_each(|input| send(input, [second]));
            last(&self.clicks[3], second);
            self.job.advance_clock(secs(1)).unwrap();
        }
    }

    fn run_well(&mut self, seconds: std::ops::Range<i64>) {
        self.run(seconds, |last, second| send(last, [second]));
    }
}

#[track_caller]
fn assert_calm(snapshot: &Snapshot) {
    let explanation = snapshot.explain();
    assert!(!explanation.is_stalled(), "{explanation}");
}

/// Checks that there is one alarm, and that it comes first.
#[track_caller]
pub fn alarm(snapshot: &Snapshot, cause: Cause, culprit: &str, partition: Option<&str>) -> Finding {
    let explanation = snapshot.explain();
    let alarms = explanation.findings.iter().filter(|finding| finding.is_alarm).count();
    assert_eq!((alarms, explanation.is_stalled()), (1, true), "{explanation}\n{snapshot:#?}");
    let finding = explanation.findings[0].clone();
    let operator = &snapshot.operators[finding.operator];
    let found = finding.partition.map(|index| &*operator.partitions[index].name);
    assert_eq!((finding.cause, &*operator.name, found), (cause, culprit, partition), "{finding}");
    assert!(finding.is_alarm && finding.text.contains(culprit), "{finding}");
    finding
}

#[track_caller]
pub fn assert_says(finding: &Finding, phrases: &[&str]) {
    phrases.iter().for_each(|phrase| assert!(finding.text.contains(phrase), "{phrase}: {finding}"));
}

fn ids_on_path<'a>(snapshot: &'a Snapshot, finding: &Finding) -> Vec<&'a str> {
    finding.path.iter().filter_map(|&at| snapshot.operators[at].id.as_deref()).collect()
}

fn causes(snapshot: &Snapshot) -> Vec<Cause> {
    snapshot.explain().findings.iter().map(|finding| finding.cause).collect()
}

#[test]
fn a_silent_partition_is_named_until_it_speaks() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order());
        scene.run_well(0..8);
        scene.run(8..10, |_, _| {});
        assert_calm(&scene.job.snapshot());
        scene.run(10..49, |_, _| {});
        let snapshot = scene.job.snapshot();
        let finding = alarm(&snapshot, Cause::Silent, CLICKS, Some("partition 3"));
        assert_eq!(ids_on_path(&snapshot, &finding), ["clicks", "relay", "totals"]);
        assert_eq!(
            snapshot.explain().to_string(),
            "window \"totals\" waits for 2024-01-01T12:01:00Z; its watermark is \
             2024-01-01T12:00:07Z, held by source \"clicks\" partition 3, silent for 42 s; it has \
             no idle timeout (`with_idleness` sets one)"
        );
        scene.run_well(49..50);
        assert_calm(&scene.job.snapshot());
    }
}

#[test]
fn the_other_side_of_the_union_can_be_the_culprit() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order());
        scene.run_well(0..3);
        // These fall silent too, but further on.
        scene.clicks.iter().for_each(|input| send(input, [30]));
        scene.job.advance_clock(secs(10)).unwrap();
        alarm(&scene.job.snapshot(), Cause::Silent, r#"source "views""#, Some("partition 0"));
    }
}

#[test]
fn a_partition_that_never_started_is_named() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order().with_idleness(secs(600)));
        scene.run(0..10, |_, _| {});
        let finding =
            alarm(&scene.job.snapshot(), Cause::NeverStarted, CLICKS, Some("partition 3"));
        assert_says(&finding, &["no watermark yet", "no record in 10 s", "idle after 10m"]);
    }
}

#[test]
fn all_inputs_idle_is_a_stall() {
    for seed in seeds() {
        let strategies = [(); 2].map(|()| in_order().with_idleness(secs(2)));
        let mut scene = Scene::with(seed, strategies, |_| {});
        scene.run_well(0..3);
        scene.clicks.iter().for_each(|input| send(input, [3]));
        scene.views.end();
        scene.job.advance_clock(secs(3)).unwrap();
        assert_calm(&scene.job.snapshot());
        scene.job.advance_clock(secs(10)).unwrap();
        let finding = alarm(&scene.job.snapshot(), Cause::AllIdle, CLICKS, None);
        assert_says(&finding, &[TOTALS, "all inputs are idle"]);
    }
}

#[test]
fn a_strategy_without_watermarks_is_named() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, WatermarkStrategy::none());
        scene.run_well(0..10);
        let finding = alarm(&scene.job.snapshot(), Cause::NoWatermarks, CLICKS, None);
        assert_says(&finding, &[TOTALS, "bounded_out_of_orderness"]);

        // With more at hand, it may be a bounded read that means to wait for its end.
        send(&scene.clicks[0], 10..10_000);
        let read = scene.job.report().read();
        while scene.job.report().read() < read + 100 {
            scene.job.step().unwrap();
        }
        assert_calm(&scene.job.snapshot());
        assert_eq!(causes(&scene.job.snapshot()), [Cause::NoWatermarks]);
    }
}

#[test]
fn records_that_do_not_raise_the_watermark_are_named() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order());
        scene.run(0..10, |last, _| send(last, [1]));
        let finding = alarm(&scene.job.snapshot(), Cause::Standing, CLICKS, Some("partition 3"));
        assert_says(&finding, &["the last has the time 2024-01-01T12:00:01Z"]);
    }
}

#[test]
fn a_record_far_ahead_is_shown_even_after_the_end() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, WatermarkStrategy::bounded_out_of_orderness(secs(2)));
        scene.run_well(0..20);
        send(&scene.clicks[3], [86_400]);
        scene.run(20..50, |last, second| send(last, [second; 10]));
        let finding = alarm(&scene.job.snapshot(), Cause::Leap, CLICKS, Some("partition 3"));
        assert_says(&finding, &["partition 3", "2024-01-02T12:00:00Z", "`with_outliers(1)`"]);
        scene.job.drain().unwrap();
        assert_calm(&scene.job.snapshot());
        assert_eq!(causes(&scene.job.snapshot()), [Cause::Leap]);
    }
}

#[test]
fn timestamps_near_1970_suggest_the_wrong_unit() {
    for (seed, nanos_each) in seeds().zip([1_000_000, 1_000, 1].into_iter().cycle()) {
        let mut scene = Scene::new(seed, in_order());
        let misread = |last: &TestInput<i64>, second| {
            last.send_at(second, Timestamp::from_nanos((NOON + second) * nanos_each));
        };
        scene.run(0..3, misread);
        assert_calm(&scene.job.snapshot());
        scene.run(3..10, misread);
        let finding = alarm(&scene.job.snapshot(), Cause::WrongUnit, CLICKS, Some("partition 3"));
        assert_says(&finding, &["1970-01-", "would be 2024-01-01T12:00:09Z", "from_secs"]);
        scene.job.drain().unwrap();
        assert_calm(&scene.job.snapshot());
        assert_eq!(causes(&scene.job.snapshot()), [Cause::WrongUnit]);
    }
}

#[test]
fn a_pause_for_alignment_leads_to_the_laggard_in_another_source() {
    for seed in seeds() {
        let (aligned, orders) = (in_order().with_alignment("replay", secs(5)), TestInput::new());
        let mut scene = Scene::with(seed, [aligned.clone(), in_order()], |pipeline| {
            pipeline.source(orders.source()).id("orders").watermarks(aligned).discard();
        });
        send(&orders, [0]);
        scene.run_well(0..30);
        let snapshot = scene.job.snapshot();
        let finding = alarm(&snapshot, Cause::Aligned, r#"source "orders""#, Some("partition 0"));
        assert_says(&finding, &[TOTALS, "paused partitions 0, 1, 2 and 1 more", "silent for 30 s"]);
        assert_eq!(ids_on_path(&snapshot, &finding), ["orders", "clicks", "relay", "totals"]);
        send(&orders, [30]);
        scene.run_well(30..31);
        assert_calm(&scene.job.snapshot());
    }
}

#[test]
fn a_laggard_that_also_holds_the_watermark_is_named_once_with_those_it_pauses() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order().with_alignment("replay", secs(5)));
        scene.run_well(0..1);
        scene.run(1..30, |_, _| {});
        let finding = alarm(&scene.job.snapshot(), Cause::Silent, CLICKS, Some("partition 3"));
        assert_says(&finding, &[TOTALS, "paused partitions 0, 1, 2"]);
    }
}

#[test]
fn a_source_without_partitions_and_then_an_outage_are_named() {
    for seed in seeds() {
        let (server, views, pipeline) = (Server::default(), TestInput::new(), Pipeline::new());
        let pipeline = pipeline.workers(2);
        let clicks = pipeline.source(server.clone()).id("clicks").watermarks(in_order());
        totals(clicks, pipeline.source(views.source()).watermarks(in_order())).discard();
        let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
        send(&views, [0]);
        job.advance_clock(secs(10)).unwrap();
        assert_says(&alarm(&job.snapshot(), Cause::NeverStarted, CLICKS, None), &["no partitions"]);

        server.is_down.store(true, Relaxed);
        server.is_listed.store(true, Relaxed);
        job.advance_clock(secs(10)).unwrap();
        let snapshot = job.snapshot();
        let clicks = snapshot.operators.iter().find(|it| it.name == CLICKS).unwrap();
        let finding = alarm(&snapshot, Cause::Outage, CLICKS, Some(&clicks.partitions[0].name));
        assert_says(&finding, &[TOTALS, "no answer"]);
    }
}

#[test]
fn a_worker_that_holds_reassigned_watermarks_is_blamed_rather_than_the_source() {
    let (input, pipeline) = (TestInput::new(), Pipeline::new().workers(1));
    let records = pipeline.source(input.source()).watermarks(WatermarkStrategy::none());
    count_per_10s(records.reassign_watermarks(in_order()).id("time"));
    let mut job = TestJob::new(pipeline).unwrap();
    send(&input, [1]);
    job.advance_clock(secs(10)).unwrap();
    alarm(&job.snapshot(), Cause::Silent, r#"reassign_watermarks "time""#, Some("worker 0"));
}

#[test]
fn a_sink_that_is_not_ready_is_blamed_and_the_partitions_it_blocks_are_not() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order());
        scene.out.stall();
        scene.clicks.iter().chain([&scene.views]).for_each(|it| send(it, (0..400).map(|n| n * 60)));
        scene.job.advance_clock(secs(3)).unwrap();
        let snapshot = scene.job.snapshot();
        let mut partitions = snapshot.operators.iter().flat_map(|it| &it.partitions);
        assert!(partitions.any(|it| it.state == PartitionState::Blocked));
        assert_calm(&snapshot);
        scene.job.advance_clock(secs(7)).unwrap();
        let finding = alarm(&scene.job.snapshot(), Cause::Slow, r#"sink "out""#, None);
        assert_says(&finding, &["not been ready for 10 s"]);
        scene.out.resume();
        scene.job.poll().unwrap();
        assert_calm(&scene.job.snapshot());
    }
}

#[test]
fn a_healthy_job_names_what_is_slowest_and_raises_no_alarm() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order());
        assert_eq!(scene.job.snapshot().explain().to_string(), "all is well: nothing is held back");
        let warnings = warnings_during(|| {
            for second in 0..130 {
                scene.run(second..second + 1, |last, second| send(last, [second - 2]));
                assert_calm(&scene.job.snapshot());
            }
        });
        assert_eq!(warnings, [""; 0]);
        let findings = scene.job.snapshot().explain().findings;
        assert_eq!((findings.len(), findings[0].cause), (1, Cause::Moving));
        assert_says(&findings[0], &[r#"source "clicks" partition 3"#]);
        scene.job.drain().unwrap();
        scene.job.advance_clock(secs(60)).unwrap();
        assert_eq!(causes(&scene.job.snapshot()), []);
    }
}

#[test]
fn an_idle_partition_and_spells_of_back_pressure_raise_no_alarm() {
    for seed in seeds() {
        let mut scene = Scene::new(seed, in_order().with_idleness(secs(3)));
        scene.run_well(0..1);
        for minute in 1..40 {
            if minute % 4 == 0 {
                scene.out.resume()
            } else {
                scene.out.stall()
            }
            for input in scene.clicks[..3].iter().chain([&scene.views]) {
                send(input, (0..60).map(|n| (minute * 60 + n) * 60));
            }
            scene.job.advance_clock(secs(1)).unwrap();
            assert_calm(&scene.job.snapshot());
        }
        let snapshot = scene.job.snapshot();
        let clicks = snapshot.operators.iter().find(|it| it.name == CLICKS).unwrap();
        assert_eq!(clicks.partitions[3].state, PartitionState::Idle);
        assert!(snapshot.operators.iter().any(|it| !it.blocked.is_zero()));
    }
}

#[test]
fn nothing_is_said_of_watermarks_when_time_follows_the_clock() {
    for time in [TimeCharacteristic::Ingestion, TimeCharacteristic::Processing] {
        let (clicks, views) = (TestInput::new(), TestInput::new());
        let pipeline = Pipeline::new().workers(2).time(time);
        totals(pipeline.source(clicks.source()), pipeline.source(views.source())).discard();
        let mut job = TestJob::new(pipeline).unwrap();
        clicks.send(1);
        job.advance_clock(secs(30)).unwrap();
        assert!(job.snapshot().operators.iter().any(|it| it.open_windows > 0));
        assert_eq!(causes(&job.snapshot()), []);
    }
}

#[test]
fn a_stalled_job_logs_at_a_limited_rate() {
    let mut scene = Scene::new(0, in_order());
    assert_eq!(warnings_during(|| scene.run(0..4, |_, _| {})), [""; 0]);
    assert_eq!(warnings_during(|| scene.run(4..10, |_, _| {})).len(), 1);
    let later = warnings_during(|| scene.run(10..610, |_, _| {}));
    assert!((1..=20).contains(&later.len()), "{later:#?}");
    assert!(later.iter().all(|line| line.contains(r#"source "clicks" partition 3"#)), "{later:#?}");
}

/// Starts a job on threads, whose "enrich" calls `work` for each of these clicks.
fn spawn_with(work: impl Fn(i64) + Send + Sync + 'static, clicks: &TestInput<i64>) -> Job {
    let pipeline = Pipeline::new().workers(2).batch_size(4).stall_after(Duration::from_millis(400));
    let views = TestInput::new();
    send(&views, [1_000_000]);
    let clicks = pipeline.source(clicks.source()).id("clicks").watermarks(in_order());
    let enriched = clicks.map(move |n| {
        work(n - NOON);
        n
    });
    let views = pipeline.source(views.source()).id("views").watermarks(in_order());
    totals(enriched.id("enrich"), views).discard();
    pipeline.spawn().unwrap()
}

fn first_snapshot_with(job: &Job, phrase: &str) -> Snapshot {
    let mut snapshot = Snapshot::default();
    wait_until(|| {
        snapshot = job.handle().snapshot();
        snapshot.explain().to_string().contains(phrase)
    });
    snapshot
}

#[test]
fn on_threads_a_snapshot_comes_back_and_names_the_code_that_a_worker_is_stuck_in() {
    with_deadline(|| {
        let (clicks, is_free) = (TestInput::new(), Arc::new(AtomicBool::new(false)));
        let gate = Arc::clone(&is_free);
        send(&clicks, 0..20);
        let job = spawn_with(move |n| wait_until(|| n < 19 || gate.load(Relaxed)), &clicks);
        let snapshot = first_snapshot_with(&job, "on one batch");
        is_free.store(true, Relaxed);
        alarm(&snapshot, Cause::Slow, r#"map "enrich""#, None);
        assert_eq!(job.drain().unwrap().read(), 21);
    });
}

#[test]
fn on_threads_an_operator_that_is_slow_for_every_record_is_named() {
    with_deadline(|| {
        let clicks = TestInput::new();
        send(&clicks, 0..100_000);
        let job = spawn_with(|_| std::thread::sleep(Duration::from_millis(3)), &clicks);
        let snapshot = first_snapshot_with(&job, r#"map "enrich" is slow"#);
        job.cancel().unwrap();
        alarm(&snapshot, Cause::Slow, r#"map "enrich""#, None);
    });
}
