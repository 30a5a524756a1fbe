//! Runs a job through crashes and changes of scale.

use std::collections::BTreeSet;

use fastrand::Rng;
use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{Data, Pipeline, Stream, WatermarkStrategy, sources};

use crate::support::{at, secs};

/// A key, a time in seconds and a value.
pub type Record = (u8, i64, u64);

pub const LAG: u64 = 20;

pub fn timed(pipeline: &Pipeline, id: &str, partitions: &[Vec<Record>]) -> Stream<Record> {
    pipeline
        .source(sources::partitions(partitions.to_vec()))
        .id(id)
        .timestamps(|record| at(record.1))
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(secs(LAG)))
}

/// The different results of a job that crashes up to six times. What comes again must be the same.
/// For every fourth seed its state is mostly on disk.
pub fn with_crashes<T: Data + Ord>(
    (workers, batch_size, seed): (usize, Option<usize>, u64),
    build: &dyn Fn(&Pipeline) -> Stream<T>,
) -> BTreeSet<T> {
    let (storage, results, mut random) =
        (TestStorage::new(), TestOutput::new(), Rng::with_seed(seed));
    for crashes_left in (0..=6).rev() {
        // A restart may change the number of workers.
        let workers = if crashes_left == 3 { random.usize(1..=8) } else { workers };
        let mut pipeline = Pipeline::new().workers(workers).checkpoints(storage.checkpoints());
        if let Some(size) = batch_size {
            pipeline = pipeline.batch_size(size);
        }
        if seed % 4 == 3 {
            pipeline = pipeline.memory(random.u64(..5_000));
        }
        build(&pipeline).id("function").sink(results.clone());
        let mut job = TestJob::builder().seed(random.u64(..)).start(pipeline).unwrap();
        if crashes_left == 0 {
            job.poll().unwrap();
            assert_eq!((job.is_finished(), job.report().late()), (true, 0));
        }
        let most = if batch_size.is_some() { 40 * workers } else { 3 * workers };
        for _ in 0..2 {
            (0..random.usize(..most)).for_each(|_| _ = job.step().unwrap());
            job.request_checkpoint();
        }
    }
    results.take().into_iter().collect()
}
