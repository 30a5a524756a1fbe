//! Partitions that appear or wake while the job runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use highwater::sources::{Discovery, OpenContext, Source};
use highwater::testing::{TestInput, TestJob, TestOutput, TestSource, TestStorage};
use highwater::{BoxError, Pipeline, Stream, Tumbling, WatermarkStrategy};

use crate::support::*;

const LOOK: Duration = Duration::from_millis(250);

/// A source that goes on looking for partitions.
#[derive(Clone, Default)]
struct Growing(Arc<Mutex<Vec<TestInput<i64>>>>);

impl Growing {
    fn add(&self, first: i64) -> TestInput<i64> {
        let input = TestInput::new();
        push(&input, [first]);
        self.0.lock().unwrap().push(input.clone());
        input
    }

    fn stream(&self, pipeline: &Pipeline) -> Stream<i64> {
        pipeline.source(self.clone()).watermarks(WatermarkStrategy::monotonous())
    }
}

impl Source for Growing {
    type Item = i64;
    type Partition = usize;
    type Reader = <TestSource<i64> as Source>::Reader;

    fn discover(&mut self, cx: &mut Discovery<'_, usize>) -> Result<(), BoxError> {
        (0..self.0.lock().unwrap().len()).for_each(|partition| cx.add(partition));
        cx.look_again_in(LOOK);
        Ok(())
    }

    fn open(
        &mut self,
        &partition: &usize,
        resume: Option<usize>,
        cx: &OpenContext<'_>,
    ) -> Result<Self::Reader, BoxError> {
        self.0.lock().unwrap()[partition].source().open(&0, resume, cx)
    }

    fn has_timestamps(&self) -> bool {
        true
    }
}

fn late_at_a_window(records: Stream<i64>) -> TestOutput<i64> {
    let windows = records.key_by(|time| time % 5).window(Tumbling::of(secs(1)));
    let (windows, late) = windows.split_late();
    windows.aggregate(|a| a.count()).id("counts").discard();
    output(late)
}

#[test]
fn a_new_partition_holds_the_job_back_on_any_worker() {
    for workers in 1..=8 {
        let (source, pipeline) = (Growing::default(), Pipeline::new().workers(workers));
        let late = late_at_a_window(source.stream(&pipeline));
        let mut job = TestJob::new(pipeline).unwrap();
        let (a, _b) = (source.add(0), source.add(86_400));
        job.advance_clock(LOOK).unwrap();
        let [c, d, e, f] = [(); 4].map(|()| source.add(3_600));
        job.advance_clock(LOOK).unwrap();
        [a, c, e].iter().for_each(|input| push(input, [86_400]));
        job.poll().unwrap();
        [d, f].iter().for_each(|input| push(input, [7_200]));
        job.drain().unwrap();
        assert_eq!(late.take(), [0; 0], "{workers} workers");
    }
}

#[test]
fn a_partition_that_wakes_ahead_of_another_source_holds_their_union_back() {
    for workers in 1..=3 {
        let [waking, ahead, slow] = [(); 3].map(|()| TestInput::new());
        let pipeline = Pipeline::new().workers(workers);
        let [one, other] = [TestSource::new([&waking, &ahead]), slow.source()]
            .map(|source| pipeline.source(source).watermarks(WatermarkStrategy::monotonous()));
        let late = late_at_a_window(one.union(other));
        let mut job = TestJob::new(pipeline).unwrap();
        waking.mark_idle();
        for (input, time) in [(&ahead, 100), (&slow, 1), (&waking, 10), (&slow, 100), (&waking, 20)]
        {
            push(input, [time]);
            job.poll().unwrap();
        }
        assert_eq!(late.take(), [0; 0], "{workers} workers");
    }
}

/// Partitions appear, send, fall idle and end at random, and the job is restarted now and then.
/// Returns the records that were late at the source, and at the window.
fn late_records(seed: u64, workers: usize, splits: bool, settles: bool) -> [Vec<i64>; 2] {
    let (source, storage, mut random) =
        (Growing::default(), TestStorage::new(), fastrand::Rng::with_seed(seed));
    let (at_source, mut at_window) = (TestOutput::new(), Vec::new());
    let mut start = || {
        let pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
        let mut records = source.stream(&pipeline).id("input");
        if splits {
            let late;
            (records, late) = records.split_late();
            late.sink(at_source.clone());
        }
        at_window.push(late_at_a_window(records));
        TestJob::builder().seed(seed).start(pipeline).unwrap()
    };
    let (mut job, mut open) = (start(), Vec::new());
    for now in 0..60 {
        let (time, chosen) = (10 * now + random.i64(-40..200), random.usize(..open.len().max(1)));
        match random.u8(..20) {
            _ if open.is_empty() => open.push(source.add(time)),
            0..3 => open.push(source.add(time)),
            3..8 => open[chosen].mark_idle(),
            8 => open.remove(chosen).end(),
            9 => {
                job.stop().unwrap();
                drop(job);
                job = start();
            }
            _ => push(&open[chosen], [time]),
        }
        if settles || now % 7 == 0 {
            job.advance_clock(LOOK).unwrap();
        } else {
            (0..random.u8(..12)).for_each(|_| _ = job.step().unwrap());
        }
    }
    job.drain().unwrap();
    [at_source.take(), at_window.iter().flat_map(TestOutput::take).collect()].map(sorted)
}

#[test]
fn the_late_records_are_the_same_on_any_number_of_workers() {
    let mut late = 0;
    for seed in 0..24 {
        let alone = late_records(seed, 1, seed % 2 == 0, true);
        late += alone.concat().len();
        for workers in 2..=8 {
            let found = late_records(seed, workers, seed % 2 == 0, true);
            assert_eq!(found, alone, "seed {seed}, {workers} workers");
        }
    }
    assert!(late > 50, "{late}");
}

#[test]
fn nothing_is_late_after_a_split_at_the_source_however_the_tasks_interleave() {
    for seed in 0..150 {
        let [_, at_window] = late_records(seed, 1 + seed as usize % 4, true, false);
        assert_eq!(at_window, [0; 0], "seed {seed}");
    }
}

#[test]
fn the_advised_lag_reaches_back_to_a_partition_that_starts_behind() {
    let (pipeline, source) = (Pipeline::new(), Growing::default());
    let (on_time, late) = source.stream(&pipeline).split_late();
    [on_time, late].into_iter().for_each(Stream::discard);
    let _first = source.add(100);
    let mut job = TestJob::new(pipeline).unwrap();
    job.advance_clock(4 * LOOK).unwrap();
    let _second = source.add(40);
    job.advance_clock(4 * LOOK).unwrap();
    job.drain().unwrap();
    let advice = job.report().lag_advice()[0].to_string();
    assert!(advice.contains("a lag of 60s would have kept all"), "{advice}");
}
