//! Records that wait in a channel at a checkpoint, a crash or the end of a job.

use std::iter::from_fn;
use std::ops::Range;
use std::sync::mpsc;
use std::time::Duration;

use highwater::sinks::{self, JsonLines, Receiver, SinkContext, TwoPhaseSink};
use highwater::sources::{self, PushHandle};
use highwater::testing::{TestJob, TestStorage};
use highwater::{BoxError, Checkpoints, Error, Pipeline, Stream};

/// It is no serde type.
struct Record(u32);

/// The numbers below `end` go to the channel, and to whatever `also` adds.
fn counting(
    checkpoints: Checkpoints,
    (end, capacity): (u32, usize),
    also: impl FnOnce(Stream<u32>),
) -> (Pipeline, Receiver<Record>) {
    let (sink, records) = sinks::channel(capacity);
    let pipeline = Pipeline::new().workers(1).batch_size(8).checkpoints(checkpoints);
    let numbers = pipeline.source(sources::iter(0..end)).id("in");
    numbers.clone().map(Record).sink(sink);
    also(numbers);
    (pipeline, records)
}

fn start(checkpoints: Checkpoints, end: u32, capacity: usize) -> (TestJob, Receiver<Record>) {
    let (pipeline, records) = counting(checkpoints, (end, capacity), Stream::discard);
    (TestJob::new(pipeline).unwrap(), records)
}

fn pushed(storage: &TestStorage) -> (TestJob, PushHandle<u32>, Receiver<Record>) {
    let ((input, source), (sink, records)) = (sources::push(100), sinks::channel(100));
    let pipeline = Pipeline::new().workers(1).checkpoints(storage.checkpoints().keep(1));
    pipeline.source(source).id("in").map(Record).sink(sink);
    (TestJob::new(pipeline).unwrap(), input, records)
}

fn waiting(records: &Receiver<Record>) -> Vec<u32> {
    from_fn(|| records.try_recv().ok()).map(|record| record.0).collect()
}

fn all(numbers: Range<u32>) -> Vec<u32> {
    numbers.collect()
}

#[test]
fn a_checkpoint_waits_for_its_records_and_the_stream_does_not() {
    let (mut job, input, records) = pushed(&TestStorage::new());
    assert!(input.send_all(0..2).is_ok());
    job.checkpoint().unwrap();
    input.send(2).unwrap();
    for expected in [None, None, Some(1)] {
        job.poll().unwrap();
        assert_eq!((job.report().last_checkpoint(), job.report().written()), (expected, 3));
        records.try_recv().unwrap();
    }
    assert_eq!(input.checkpointed(), 2);
}

#[test]
fn no_record_is_lost_whenever_the_job_crashes_or_stops_and_whatever_was_read() {
    const END: u32 = 600;
    for case in 0..400 {
        let (storage, capacity) = (TestStorage::with_seed(case), [1, 20, 1_000][case as usize % 3]);
        let (mut job, records) = start(storage.checkpoints().keep(1), END, capacity);
        let mut seen = Vec::new();
        for step in 0..case / 4 {
            job.request_checkpoint();
            job.step().unwrap();
            if step % 11 == 10 {
                seen.extend(waiting(&records));
            }
        }
        let (stops, reads_on) = (case % 2 == 0, case % 4 == 0);
        if stops {
            job.stop().unwrap();
            assert!(job.is_finished(), "{case}");
        }
        drop(job);
        if reads_on {
            seen.extend(waiting(&records));
        }
        storage.cut_power();

        let (mut job, records) = start(storage.checkpoints(), END, 1_000);
        job.poll().unwrap();
        let again = waiting(&records);
        let first = END - again.len() as u32;
        assert_eq!((&seen, again), (&all(0..seen.len() as u32), all(first..END)), "{case}");
        assert!(first as usize <= seen.len(), "{case}: some were lost");
        assert!(!reads_on || first as usize == seen.len(), "{case}: some came twice");
    }
}

#[test]
fn a_source_hears_of_the_last_checkpoint_only_once_its_records_are_received() {
    for is_read_in_time in [true, false] {
        let storage = TestStorage::new();
        let (mut job, input, records) = pushed(&storage);
        job.checkpoint().unwrap();
        assert!(input.send_all(0..3).is_ok());
        job.poll().unwrap();
        job.stop().unwrap();
        drop(job);
        assert_eq!(input.checkpointed(), 0);
        is_read_in_time.then(|| waiting(&records));
        let restored = pushed(&storage).0.report().restored_from();
        waiting(&records);
        let expected = if is_read_in_time { (Some(2), 3) } else { (Some(1), 0) };
        assert_eq!((restored, input.checkpointed()), expected);
    }
}

#[test]
fn a_receiver_that_is_dropped_with_records_fails_the_checkpoint() {
    for is_dropped_first in [true, false] {
        let (mut job, input, records) = pushed(&TestStorage::new());
        input.send(1).unwrap();
        if is_dropped_first { job.poll() } else { job.checkpoint() }.unwrap();
        drop(records);
        let error = job.checkpoint().unwrap_err().to_string();
        assert!(error.contains("dropped with records unread"), "{error}");
    }
}

#[test]
fn an_exactly_once_file_goes_back_with_an_unread_channel() {
    let (folder, storage) = (tempfile::tempdir().unwrap(), TestStorage::new());
    let path = folder.path().join("out");
    for expected in [None, Some(all(0..3)), Some(Vec::new())] {
        let (pipeline, records) = counting(storage.checkpoints(), (3, 10), |numbers| {
            numbers.sink_exactly_once(JsonLines::create(&path)).id("out");
        });
        TestJob::new(pipeline).unwrap().poll().unwrap();
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "0\n1\n2\n");
        expected.inspect(|expected| assert_eq!(&waiting(&records), expected));
    }
}

struct Irreversible;

impl TwoPhaseSink<u32> for Irreversible {
    type Transaction = ();

    fn open(&mut self, _: Option<()>, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn write(&mut self, _: u32, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn prepare(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    fn commit(&mut self, (): (), _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }
}

#[test]
fn output_that_cannot_be_taken_back_is_repeated_only_with_consent() {
    let storage = TestStorage::new();
    let run = |checkpoints| -> Result<_, Error> {
        let (pipeline, records) =
            counting(checkpoints, (3, 10), |it| drop(it.sink_exactly_once(Irreversible).id("out")));
        TestJob::new(pipeline)?.poll().map(|()| records)
    };
    run(storage.checkpoints()).unwrap();
    let error = run(storage.checkpoints()).unwrap_err().to_string();
    assert!(error.contains("never received") && error.contains("allow_fallback"), "{error}");
    assert_eq!(waiting(&run(storage.checkpoints().allow_fallback()).unwrap()), all(0..3));
}

#[test]
fn threads_stop_drain_and_end_while_nobody_reads() {
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let often = |index: usize| Checkpoints::new(folders[index].path()).every(Duration::ZERO);
        let mut next = 0;
        for (reads_on, drains) in [(false, false), (true, false), (true, true)] {
            let (pipeline, records) = counting(often(0), (u32::MAX, 2), Stream::discard);
            let job = pipeline.spawn().unwrap();
            while job.handle().report().written() < u64::from(next) + 2 {
                std::thread::yield_now();
            }
            let report = if drains { job.drain() } else { job.stop() }.unwrap();
            if reads_on {
                assert_eq!(waiting(&records), all(next..report.written() as u32));
                next = report.written() as u32;
            }
        }
        for expected in [None, Some(all(0..5_000)), Some(Vec::new())] {
            let (pipeline, records) = counting(often(1), (5_000, 5_000), Stream::discard);
            pipeline.run().unwrap();
            expected.inspect(|expected| assert_eq!(&waiting(&records), expected));
        }
        done.send(()).unwrap();
    });
    outcome.recv_timeout(Duration::from_secs(60)).expect("it hung or panicked");
}
