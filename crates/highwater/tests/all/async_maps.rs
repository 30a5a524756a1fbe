//! Async calls: their limit, their order, their failures, and what a checkpoint holds of them.

use std::future::{Future, pending, poll_fn};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Poll, Waker};

use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{BoxError, Pipeline, Tumbling, sources};
use parking_lot::Mutex;

use crate::crashing::{Record, timed, with_crashes};
use crate::support::{at, mark, output, push, run_to_end, secs};

/// A server that answers a call only when the test says so.
#[derive(Clone, Default)]
struct Server(Arc<Mutex<Calls>>);

#[derive(Default)]
struct Calls {
    asked: Vec<i64>,
    answered: Vec<i64>,
    wakers: Vec<Waker>,
}

impl Server {
    fn call(&self, record: i64) -> impl Future<Output = Result<i64, BoxError>> + use<> {
        let calls = Arc::clone(&self.0);
        calls.lock().asked.push(record);
        poll_fn(move |cx| {
            let mut calls = calls.lock();
            calls.wakers.push(cx.waker().clone());
            if calls.answered.contains(&record) { Poll::Ready(Ok(record)) } else { Poll::Pending }
        })
    }

    fn answer(&self, records: &[i64]) {
        let mut calls = self.0.lock();
        calls.answered.extend(records);
        calls.wakers.drain(..).for_each(Waker::wake);
    }

    fn asked(&self) -> Vec<i64> {
        std::mem::take(&mut self.0.lock().asked)
    }
}

#[test]
fn calls_keep_to_their_limit_and_no_watermark_overtakes_one() {
    for (is_ordered, first, rest) in [(true, &[][..], &[1, 2, 3][..]), (false, &[2], &[1, 3])] {
        let (pipeline, input, server) =
            (Pipeline::new().workers(3), TestInput::new(), Server::default());
        let own = server.clone();
        let calls = pipeline.source(input.source()).map_async(move |n| own.call(n)).concurrency(2);
        let results = output(if is_ordered { calls } else { calls.unordered() }.results());
        let mut job = TestJob::new(pipeline).unwrap();
        push(&input, [1, 2, 3]);
        input.advance_watermark(at(9));
        job.poll().unwrap();
        assert_eq!(server.asked(), [1, 2]);

        server.answer(&[2]);
        job.poll().unwrap();
        assert_eq!((server.asked(), &results.take()[..]), (vec![3], first));
        assert!(results.watermark() <= mark(1));
        job.advance_clock(secs(20)).unwrap();
        let explanation = job.snapshot().explain().to_string();
        assert!(explanation.contains("map_async"), "{explanation}");

        server.answer(&[1]);
        job.poll().unwrap();
        server.answer(&[3]);
        job.poll().unwrap();
        assert_eq!((&results.take()[..], results.watermark()), (rest, mark(9)));
    }
}

#[test]
fn a_checkpoint_does_not_wait_for_a_call_and_a_restart_makes_it_again() {
    let (storage, server, results) = (TestStorage::new(), Server::default(), TestOutput::new());
    let start = |input: &TestInput<i64>| {
        let (pipeline, own) = (Pipeline::new().checkpoints(storage.checkpoints()), server.clone());
        let calls = pipeline.source(input.source()).id("in").map_async(move |n| own.call(n));
        calls.concurrency(2).results().id("calls").sink(results.clone());
        TestJob::new(pipeline).unwrap()
    };
    let input = TestInput::new();
    let mut job = start(&input);
    push(&input, [1, 2, 3, 4]);
    server.answer(&[1]);
    job.checkpoint().unwrap();
    assert_eq!((server.asked(), results.take()), (vec![1, 2, 3], vec![1]));
    drop(job);

    server.answer(&[2, 3, 4]);
    start(&input).poll().unwrap();
    assert_eq!((server.asked(), results.take()), (vec![2, 3, 4], vec![2, 3, 4]));
}

#[test]
fn a_call_is_tried_again_after_ever_longer_waits_and_then_fails() {
    for splits in [false, true] {
        let (pipeline, tries) = (Pipeline::new(), Arc::new(AtomicUsize::new(0)));
        let own = Arc::clone(&tries);
        let calls = pipeline.source(sources::iter([7])).map_async(move |_| {
            own.fetch_add(1, Relaxed);
            pending::<Result<(), BoxError>>()
        });
        let (calls, failures) = (calls.timeout(secs(1)).retries(2, secs(10)), TestOutput::new());
        if splits {
            let (results, failed) = calls.split_failures();
            results.discard();
            failed.map(|it| it.record).sink(failures.clone());
        } else {
            calls.results().discard();
        }
        let mut job = TestJob::new(pipeline).unwrap();
        for (wait, expected) in [(10, 1), (2, 2), (19, 2), (1, 3)] {
            job.advance_clock(secs(wait)).unwrap();
            assert_eq!(tries.load(Relaxed), expected);
        }
        let outcome = job.advance_clock(secs(5));
        assert_eq!((outcome.is_ok(), failures.take().len()), (splits, usize::from(splits)));
    }
}

#[test]
fn a_batch_must_give_one_result_for_each_record() {
    for is_short in [false, true] {
        let pipeline = Pipeline::new();
        let calls =
            pipeline.source(sources::iter(0..10)).map_async_batches(4, move |all| async move {
                Ok(vec![all.len(); all.len() - usize::from(is_short)])
            });
        let sizes = output(calls.retries(0, secs(1)).results());
        if is_short {
            assert!(TestJob::new(pipeline).unwrap().poll().is_err());
        } else {
            run_to_end(pipeline);
            assert_eq!(sizes.take(), [4, 4, 4, 4, 4, 4, 4, 4, 2, 2]);
        }
    }
}

/// It is ready after as many polls as its value says.
fn slowly(record: Record) -> impl Future<Output = Result<Record, BoxError>> {
    let mut polls = record.2 % 7;
    poll_fn(move |cx| {
        cx.waker().wake_by_ref();
        polls.checked_sub(1).map_or(Poll::Ready(Ok(record)), |left| {
            polls = left;
            Poll::Pending
        })
    })
}

#[test]
fn windows_after_calls_count_each_record_once_through_crashes() {
    for seed in 0..60 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut partition = || {
            Vec::from_iter(
                (0..80).map(|n| (random.u8(..3), n + random.i64(0..15), random.u64(..99))),
            )
        };
        let partitions = [partition(), partition()];
        let sums = |has_calls: bool| {
            with_crashes((3, Some(4), seed), &|pipeline| {
                let mut records = timed(pipeline, "in", &partitions);
                if has_calls {
                    let calls = records.map_async(slowly).concurrency(5);
                    records =
                        if seed % 2 == 0 { calls } else { calls.unordered() }.results().id("calls");
                }
                let windows = records.key_by(|it| it.0).window(Tumbling::of(secs(10)));
                windows
                    .aggregate(|a| a.sum(|it| it.2))
                    .id("sums")
                    .map(|it| (it.key, it.start, it.value))
            })
        };
        assert_eq!(sums(true), sums(false), "seed {seed}");
    }
}
