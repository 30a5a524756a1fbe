//! What becomes of a job whose feeders go away.

use highwater::sources::{self, PushHandle, Source};
use highwater::testing::{TestJob, TestOutput, TestStorage};
use highwater::{Pipeline, WatermarkStrategy};

use crate::support::*;

type Counts = TestOutput<(i64, i64, u64)>;

fn start<S: Source<Item = i64>>(
    storage: Option<&TestStorage>,
    sources: Vec<S>,
) -> (TestJob, Counts) {
    let mut pipeline = Pipeline::new().workers(2).batch_size(2);
    if let Some(storage) = storage {
        pipeline = pipeline.checkpoints(storage.checkpoints());
    }
    let strategy = WatermarkStrategy::monotonous().with_alignment("all", secs(1));
    let streams = sources.into_iter().enumerate().map(|(number, source)| {
        let records = pipeline.source(source).id(format!("in {number}"));
        records.timestamps(|&time| at(time)).watermarks(strategy.clone())
    });
    let all = streams.reduce(|all, more| all.union(more)).unwrap();
    let counts = all.window(highwater::Tumbling::of(secs(10))).aggregate(|a| a.count());
    let out = output(counts.id("counts").map(row));
    (TestJob::new(pipeline).unwrap(), out)
}

fn pushed(storage: Option<&TestStorage>) -> (TestJob, Counts, Vec<PushHandle<i64>>) {
    let (inputs, sources) = (0..2).map(|_| sources::push(5_000)).unzip();
    let (job, out) = start(storage, sources);
    (job, out, inputs)
}

fn panic_with(handle: PushHandle<i64>) {
    let feeder = std::thread::spawn(move || {
        handle.send(1).unwrap();
        std::panic::resume_unwind(Box::new("the feeder dies"))
    });
    assert!(feeder.join().is_err());
}

#[test]
fn a_handle_dropped_in_a_panic_fails_the_job_and_ends_nothing() {
    for (has_checkpoints, is_last) in [(false, false), (false, true), (true, false), (true, true)] {
        let storage = has_checkpoints.then(TestStorage::new);
        let (mut job, out, mut inputs) = pushed(storage.as_ref());
        panic_with(if is_last { inputs.remove(0) } else { inputs[0].clone() });
        inputs.iter().for_each(PushHandle::end);
        let error = job.poll().unwrap_err().to_string();
        assert!(error.contains("\"in 0\"") && error.contains("panicked"), "{error}");
        assert_eq!(out.take(), []);
        drop(job);

        let (mut job, out, inputs) = pushed(storage.as_ref());
        inputs[0].send_all([1, 2]).unwrap();
        job.drain().unwrap();
        assert_eq!(out.take(), [(0, 10, 2)]);
    }
}

#[test]
fn dropping_a_handle_stops_a_job_with_checkpoints_once_it_has_all_that_was_accepted() {
    let storage = TestStorage::new();
    let (mut job, out, mut inputs) = pushed(Some(&storage));
    inputs[0].send(1).unwrap();
    inputs[1].send_all([8; 3_000]).unwrap();
    drop(inputs.remove(0));
    job.poll().unwrap();
    assert!(job.is_finished() && inputs[0].try_send(8).is_err());
    assert_eq!((out.take(), inputs[0].checkpointed()), (vec![], 3_000));
    drop(job);

    let (mut job, out, inputs) = pushed(Some(&storage));
    inputs[0].send(2).unwrap();
    inputs.iter().for_each(PushHandle::end);
    drop(inputs);
    job.poll().unwrap();
    assert_eq!(out.take(), [(0, 10, 3_002)]);
}

#[test]
fn dropping_the_handles_ends_a_job_without_checkpoints() {
    let (mut job, out, inputs) = pushed(None);
    inputs[0].send(1).unwrap();
    drop(inputs);
    job.poll().unwrap();
    assert_eq!(out.take(), [(0, 10, 1)]);
}

#[cfg(feature = "crossbeam")]
#[test]
fn channels_that_lose_their_senders_stop_a_job_with_checkpoints() {
    let storage = TestStorage::new();
    let run = |times: [&[i64]; 2]| {
        let channel = |times: &[i64]| {
            let (sender, receiver) = crossbeam_channel::unbounded();
            times.iter().for_each(|&time| sender.send(time).unwrap());
            sources::crossbeam(receiver)
        };
        start(Some(&storage), times.map(channel).into())
    };
    let (mut job, out) = run([&[1], &[8; 3_000]]);
    job.poll().unwrap();
    assert!(job.is_finished() && out.take().is_empty());
    drop(job);

    let (mut job, out) = run([&[2], &[]]);
    job.drain().unwrap();
    assert_eq!(out.take(), [(0, 10, 3_002)]);
}
