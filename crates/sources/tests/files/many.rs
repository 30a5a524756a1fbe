//! Far more files than may be open at once.

use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use highwater::sources::Files;
use highwater::testing::TestJob;
use highwater::{Pipeline, Timestamp, WatermarkStrategy};

use crate::support::{SECOND, gzip, numbered};

/// Reads every file, checks the sum of their numbers, and returns the most memory in use.
fn replay(folder: &Path, is_aligned: bool, expected: i64) -> u64 {
    let (pipeline, sum) = (Pipeline::new().workers(2), Arc::new(AtomicI64::new(0)));
    let mut strategy = WatermarkStrategy::monotonous();
    if is_aligned {
        strategy = strategy.with_alignment("days", 60 * SECOND);
    }
    let added = sum.clone();
    pipeline
        .source(Files::new(folder).json_lines::<i64>())
        .try_timestamps(|&n| Ok(Timestamp::from_secs(n)?))
        .watermarks(strategy)
        .map(move |n| added.fetch_add(n, Relaxed))
        .discard();
    let measured = allocation_counter::measure(|| {
        let mut job = TestJob::new(pipeline).unwrap();
        for step in 0.. {
            #[cfg(target_os = "linux")]
            assert!(step % 50 > 0 || crate::support::open_in(folder) <= 32);
            if !job.step().unwrap() {
                break;
            }
        }
        assert!(job.is_finished());
    });
    assert_eq!(sum.load(Relaxed), expected);
    measured.bytes_max
}

fn write(folder: &Path, count: i64, is_gzipped: bool, numbers: impl Fn(i64) -> Vec<i64>) -> i64 {
    let write = |file| {
        let text = numbered(numbers(file));
        let contents = if is_gzipped { gzip(text) } else { text.into() };
        fs::write(folder.join(format!("{file:04}")), contents).unwrap();
        numbers(file).iter().sum::<i64>()
    };
    (0..count).map(write).sum()
}

#[test]
fn two_thousand_daily_files_take_at_most_4_kb_each() {
    for is_gzipped in [false, true] {
        let [few, many] = [100, 2_000].map(|count| {
            let folder = tempfile::tempdir().unwrap();
            let day = |day| (0..4).map(|n| day * 86_400 + n * 1_000).collect();
            let sum = write(folder.path(), count, is_gzipped, day);
            replay(folder.path(), true, sum)
        });
        assert!(many - few <= 1_900 * 4_096, "{} bytes each", (many - few) / 1_900);
    }
}

#[test]
fn files_that_overlap_are_read_whole_with_few_open_aligned_or_not() {
    for is_gzipped in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let numbers = |_| (0..7_000).map(|n| 1_700_000_000 + n / 10).collect();
        let sum = write(folder.path(), 45, is_gzipped, numbers);
        replay(folder.path(), true, sum);
        replay(folder.path(), false, sum);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn gzip_that_is_paused_again_and_again_is_not_read_again_each_time() {
    let bytes_read = || {
        let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
        counts.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap()
    };
    let folder = tempfile::tempdir().unwrap();
    let sum = write(folder.path(), 2, true, |_| (0..100_000).map(|n| 1_700_000_000 + n).collect());
    let size = 2 * fs::metadata(folder.path().join("0000")).unwrap().len();
    let before = bytes_read();
    replay(folder.path(), true, sum);
    let read = bytes_read() - before;
    assert!((size..6 * size).contains(&read), "{read} for {size}");
}

#[test]
fn a_backlog_of_followed_files_is_read_without_waiting_for_any_to_go_idle() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), 300, false, |day| (0..4).map(|n| day * 86_400 + n * 1_000).collect());
    let aligned = || WatermarkStrategy::monotonous().with_alignment("days", 60 * SECOND);
    for strategy in [aligned(), aligned().with_idleness(10 * SECOND)] {
        let pipeline = Pipeline::new().workers(2);
        pipeline
            .source(Files::new(folder.path()).follow().json_lines::<i64>())
            .try_timestamps(|&n| Ok(Timestamp::from_secs(n)?))
            .watermarks(strategy)
            .discard();
        let mut job = TestJob::new(pipeline).unwrap();
        job.poll().unwrap();
        assert_eq!(job.report().read(), 1_200);
    }
}

#[test]
fn followed_files_that_are_gone_take_bounded_memory_and_room_in_checkpoints() {
    let [logs, state] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let pipeline = Pipeline::new().checkpoints(highwater::Checkpoints::new(state.path()));
    pipeline.source(Files::new(logs.path()).follow().lines()).id("in").discard();
    let (mut job, mut next) = (TestJob::new(pipeline).unwrap(), 0..);
    let mut come_and_go = |rounds| {
        for _ in 0..rounds {
            let numbers = next.by_ref().take(250);
            let files: Vec<_> = numbers.map(|n| (logs.path().join(format!("f{n}")), n)).collect();
            files.iter().for_each(|(path, n)| fs::write(path, numbered([*n])).unwrap());
            job.advance_clock(SECOND / 2).unwrap();
            files.iter().for_each(|(path, _)| fs::remove_file(path).unwrap());
            job.advance_clock(7 * SECOND).unwrap();
        }
        // It lets go of the statuses beyond those that it lists.
        job.snapshot();
    };
    come_and_go(6);
    let kept = allocation_counter::measure(|| come_and_go(4)).bytes_current;
    assert!(kept < 1_000 * 100, "{kept} bytes for 1,000 files");
    job.stop().unwrap();
    assert_eq!((job.report().read(), job.report().gaps()), (2_500, 0));
    let files = fs::read_dir(state.path()).unwrap().map(|it| it.unwrap().path());
    let latest = files.filter(|it| it.extension().is_some_and(|end| end == "hw")).max().unwrap();
    // The last 100 are kept, in case they come back.
    let size = fs::metadata(latest).unwrap().len();
    assert!(size < 100 * 1_000, "{size} bytes");
}
