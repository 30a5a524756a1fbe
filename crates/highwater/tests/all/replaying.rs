//! History before a live source, pushes with positions, and partitioned files, all through crashes.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use fastrand::Rng;
use highwater::sinks::Partitioned;
use highwater::testing::{TestJob, TestStorage};
use highwater::{Checkpoints, Error, Pipeline, WatermarkStrategy, sources};

use crate::support::{at, count_per_10s, output, run_to_end, secs, sorted};

/// The lines of the visible files, by their folder.
fn read_all(root: &Path, folder: &Path, into: &mut BTreeMap<String, Vec<String>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_file() {
            let name = folder.strip_prefix(root).unwrap().to_str().unwrap().into();
            let text = fs::read_to_string(path).unwrap();
            assert!(text.ends_with('\n'));
            into.entry(name).or_default().extend(text.lines().map(String::from));
        } else if !path.ends_with(".pending") {
            read_all(root, &path, into);
        }
    }
}

fn visible(root: &Path) -> BTreeMap<String, Vec<String>> {
    let mut all = BTreeMap::new();
    read_all(root, root, &mut all);
    all
}

#[test]
fn the_end_of_the_history_fires_no_window() {
    let (pipeline, (input, live)) = (Pipeline::new().workers(3), sources::push(8));
    let both = sources::chain(sources::partitions([vec![1, 12], vec![2, 13]]), live);
    let timed = pipeline.source(both).timestamps(|time| at(*time));
    let counts = count_per_10s(timed.watermarks(WatermarkStrategy::monotonous()));
    input.send(14).unwrap();
    let mut job = TestJob::new(pipeline).unwrap();
    job.advance_clock(secs(5)).unwrap();
    assert_eq!(counts.take(), [(0, 10, 2)]);
    input.send_all([15, 21]).unwrap();
    job.advance_clock(secs(5)).unwrap();
    assert_eq!((counts.take(), job.report().late()), (vec![(10, 20, 4)], 0));
}

#[test]
fn each_record_of_history_and_queue_is_in_the_files_once_after_crashes() {
    for seed in 0..40 {
        let (storage, folder, mut random) =
            (TestStorage::new(), tempfile::tempdir().unwrap(), Rng::with_seed(seed));
        for crashes_left in (0..=8).rev() {
            let pipeline = Pipeline::new().workers(random.usize(1..4)).batch_size(3);
            let (pipeline, (input, live)) =
                (pipeline.checkpoints(storage.checkpoints()), sources::push(200));
            let history = sources::partitions([Vec::from_iter(0..30), Vec::from_iter(30..50)]);
            let files =
                Partitioned::json_lines(folder.path()).by("rest", |n: &u64| n % 3).roll_at(40);
            pipeline
                .source(sources::chain(history, live))
                .id("in")
                .sink_exactly_once(files)
                .id("out");
            let mut job = TestJob::builder().seed(random.u64(..)).start(pipeline).unwrap();
            // The queue is sent from its start each time.
            (50..120).for_each(|n| _ = input.send_from(n, n).unwrap());
            if crashes_left == 0 {
                input.end();
                job.poll().unwrap();
                assert!(job.is_finished());
            }
            for _ in 0..3 {
                (0..random.usize(..15)).for_each(|_| _ = job.step().unwrap());
                job.request_checkpoint();
            }
        }
        let all = visible(folder.path());
        for rest in 0..3 {
            let numbers = all[&format!("rest={rest}")].iter().map(|line| line.parse().unwrap());
            assert_eq!(
                sorted(numbers.collect::<Vec<u64>>()),
                Vec::from_iter((rest..120).step_by(3)),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn a_restart_hands_back_the_position_and_positions_must_rise() {
    let storage = TestStorage::new();
    for (restored, next) in [(None, 70), (Some(70), 90)] {
        let (pipeline, (input, source)) =
            (Pipeline::new().checkpoints(storage.checkpoints()), sources::push(8));
        pipeline.source(source).id("in").discard();
        let mut job = TestJob::new(pipeline).unwrap();
        job.poll().unwrap();
        assert_eq!(input.restored_position().unwrap(), restored);
        input.send_from(next, 'a').unwrap();
        assert!(input.send_from(next, 'b').is_err());
        job.checkpoint().unwrap();
        assert_eq!(input.checkpointed_position(), Some(next));
    }
}

#[test]
fn a_file_appears_once_it_is_old_enough_and_covered() {
    let (storage, folder, (input, source)) =
        (TestStorage::new(), tempfile::tempdir().unwrap(), sources::push(8));
    let pipeline = Pipeline::new().checkpoints(storage.checkpoints().every(None));
    let files = Partitioned::csv(folder.path()).by_time("day", "%F").roll_after(secs(60));
    pipeline
        .source(source)
        .id("in")
        .timestamps(|time| at(*time))
        .sink_exactly_once(files)
        .id("out");
    let mut job = TestJob::new(pipeline).unwrap();
    input.send(86_400).unwrap();
    job.checkpoint().unwrap();
    job.advance_clock(secs(61)).unwrap();
    assert_eq!(visible(folder.path()), [].into());
    let other = Pipeline::new();
    other.source(sources::iter([1])).sink_exactly_once(Partitioned::csv(folder.path()));
    assert!(TestJob::new(other).unwrap().poll().unwrap_err().to_string().contains("already holds"));
    job.checkpoint().unwrap();
    let expected = ("day=1970-01-02".into(), vec!["value".into(), "86400".into()]);
    assert_eq!(visible(folder.path()), [expected].into());
}

#[test]
fn no_text_leads_out_of_the_directory_and_folders_take_no_descriptors() {
    let (pipeline, folder) = (Pipeline::new(), tempfile::tempdir().unwrap());
    let texts = ["../../x", "/", "", "a\0\n"]
        .map(String::from)
        .into_iter()
        .chain((0..1_100).map(|n| n.to_string()));
    let files = Partitioned::json_lines(folder.path().join("out")).by("user", String::clone);
    pipeline.source(sources::iter(Vec::from_iter(texts))).sink_exactly_once(files);
    run_to_end(pipeline);
    let all = visible(folder.path());
    assert_eq!(all.len(), 1_104);
    assert!(
        all.keys().all(|name| name.strip_prefix("out/user=").is_some_and(|it| !it.contains('/')))
    );
}

#[test]
fn no_live_record_overtakes_the_history() {
    for seed in 0..20 {
        let (pipeline, (input, live)) = (Pipeline::new().workers(3), sources::push(8));
        input.send(1_000).unwrap();
        input.end();
        let pipeline = pipeline.batch_size(2);
        let both = pipeline.source(sources::chain(sources::iter(0..40), live));
        let all = output(both.key_by(|_| ()).process(|_: &mut Option<()>, n: u32, cx| {
            cx.emit(n);
            Ok(())
        }));
        TestJob::builder().seed(seed).start(pipeline).unwrap().poll().unwrap();
        assert_eq!(all.take(), Vec::from_iter((0..40).chain([1_000])), "seed {seed}");
    }
}

#[test]
fn a_stop_during_the_history_loses_no_pushed_record_and_keeps_the_order() {
    for (steps, has_position) in (0..12).flat_map(|steps| [(steps, false), (steps, true)]) {
        let (storage, mut all) = (TestStorage::new(), Vec::new());
        for is_first in [true, false] {
            let pipeline = Pipeline::new().workers(2).batch_size(2);
            let (pipeline, (input, live)) =
                (pipeline.checkpoints(storage.checkpoints()), sources::push(8));
            let read =
                output(pipeline.source(sources::chain(sources::iter(0..900), live)).id("in"));
            let mut job = TestJob::new(pipeline).unwrap();
            if has_position {
                input.send_from(0, 900).unwrap();
            } else if is_first {
                input.send(900).unwrap();
            }
            (0..steps).for_each(|_| _ = job.step().unwrap());
            if !is_first {
                job.poll().unwrap();
            }
            job.stop().unwrap();
            all.extend(read.take());
            assert_eq!(all.len() < 900, is_first && has_position, "after {steps} steps");
        }
        assert_eq!(all, Vec::from_iter(0..=900), "after {steps} steps");
    }
}

/// Sends one record to the sinks, and stops.
fn write_one(
    record: u64,
    checkpoints: Checkpoints,
    sinks: Vec<Partitioned<u64>>,
) -> Result<(), Error> {
    let (pipeline, (input, source)) = (Pipeline::new().checkpoints(checkpoints), sources::push(8));
    let records = pipeline.source(source).id("in");
    for (index, sink) in sinks.into_iter().enumerate() {
        records.clone().sink_exactly_once(sink).id(format!("out {index}"));
    }
    records.discard();
    input.send(record).unwrap();
    TestJob::new(pipeline)?.stop()
}

#[test]
fn sinks_of_two_formats_share_a_directory_that_hides_their_pending_rows() {
    let (storage, folder) = (TestStorage::new(), tempfile::tempdir().unwrap());
    for (record, age) in [(1, secs(60)), (2, secs(0))] {
        let sinks = [Partitioned::json_lines(folder.path()), Partitioned::csv(folder.path())];
        write_one(record, storage.checkpoints(), sinks.map(|it| it.roll_after(age)).into())
            .unwrap();
    }
    assert_eq!(sorted(visible(folder.path())[""].clone()), ["1", "1", "2", "2", "value"]);
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        assert_eq!(folder.path().join(".pending").metadata().unwrap().mode() & 0o777, 0o700);
    }
}

#[test]
fn a_fallback_carries_on_beside_the_files_of_the_damaged_checkpoint() {
    let (storage, folder) = (TestStorage::new(), tempfile::tempdir().unwrap());
    let sink =
        |age| vec![Partitioned::json_lines(folder.path()).by("n", |n| n % 2).roll_after(secs(age))];
    write_one(1, storage.checkpoints(), sink(60)).unwrap();
    write_one(3, storage.checkpoints(), sink(0)).unwrap();
    assert!(storage.damage_latest());
    write_one(5, storage.checkpoints().allow_fallback(), sink(0)).unwrap();
    assert_eq!(sorted(visible(folder.path())["n=1"].clone()), ["1", "3", "5"]);
}

#[test]
fn a_sink_that_is_added_at_a_restart_needs_an_empty_directory() {
    let (storage, folder) = (TestStorage::new(), tempfile::tempdir().unwrap());
    fs::write(folder.path().join("part-0.csv"), "old\n").unwrap();
    write_one(1, storage.checkpoints(), Vec::new()).unwrap();
    let error = write_one(2, storage.checkpoints(), vec![Partitioned::csv(folder.path())]);
    assert!(error.unwrap_err().to_string().contains("already holds"));
}

#[test]
fn a_stop_does_not_read_the_parts_of_the_history_that_it_has_not_begun() {
    let (storage, (_input, live)) = (TestStorage::new(), sources::push(8));
    let pipeline = Pipeline::new().workers(1).batch_size(2).checkpoints(storage.checkpoints());
    let history = sources::partitions((0..500).map(|_| 0..2));
    pipeline.source(sources::chain(history, live)).id("in").discard();
    let mut job = TestJob::new(pipeline).unwrap();
    job.stop().unwrap();
    assert!(job.report().read() < 500, "{}", job.report().read());
}
