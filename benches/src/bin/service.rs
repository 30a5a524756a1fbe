//! Measures what a service asks of a job: async calls beside `futures`' `buffered`, and queries of state.

#![expect(clippy::print_stdout, reason = "a command-line tool")]

use std::future::ready;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use futures_util::{FutureExt, StreamExt, stream};
use highwater::sources::{self, Source};
use highwater::{BoxError, Job, Pipeline};

const CALLS: u64 = 10_000_000;
const KEYS: u64 = 100_000;
const BATCH: u64 = 1024;

fn seconds(run: impl FnOnce() -> Result<(), BoxError>) -> Result<f64, BoxError> {
    let started = Instant::now();
    run().map(|()| started.elapsed().as_secs_f64())
}

fn calls() -> Result<(), BoxError> {
    let mut ratios = Vec::new();
    for _ in 0..5 {
        let theirs = seconds(|| {
            let results = stream::iter(0..CALLS).map(|n| async move { black_box(n) }).buffered(50);
            let mut all = results.fold(0, |count, _| ready(count + 1));
            // It yields now and then, to be fair to other tasks.
            let count = std::iter::repeat_with(|| (&mut all).now_or_never()).flatten().next();
            (count == Some(CALLS)).then_some(()).ok_or("a result is missing".into())
        })?;
        let ours = seconds(|| {
            let pipeline = Pipeline::new().workers(1);
            let calls = pipeline
                .source(sources::iter(0..CALLS))
                .map_async(|n| async move { Ok(black_box(n)) });
            calls.concurrency(50).results().discard();
            (pipeline.run()?.read() == CALLS).then_some(()).ok_or("a record is missing".into())
        })?;
        ratios.push(theirs / ours);
    }
    ratios.sort_by(f64::total_cmp);
    println!("map_async reaches {:.2} of the rate of buffered", ratios[2]);
    Ok(())
}

fn count(source: impl Source<Item = u64>) -> Result<Job, BoxError> {
    let pipeline = Pipeline::new().workers(2);
    let keyed = pipeline.source(source).key_by(|n| n % KEYS).queryable();
    keyed.running().aggregate(|a| a.count()).id("counts").discard();
    Ok(pipeline.spawn()?)
}

fn queries() -> Result<(), BoxError> {
    let (input, source) = sources::push(8 * BATCH as usize);
    let job = count(source)?;
    let send = |batch: u64| input.send_all(batch * BATCH..(batch + 1) * BATCH).map(drop);
    let full = seconds(|| Ok((0..20_000).try_for_each(send)?))? / 20_000.0;
    let (counts, is_done) = (job.handle().state::<u64, u64>("counts")?, AtomicBool::new(false));
    let mut waits = thread::scope(|scope| {
        scope.spawn(|| {
            let started = Instant::now();
            for batch in (0..).take_while(|_| !is_done.load(Relaxed)) {
                let due = Duration::from_secs_f64(2.0 * full * batch as f64);
                thread::sleep(due.saturating_sub(started.elapsed()));
                _ = send(batch);
            }
        });
        let waits: Result<Vec<_>, _> = (0..10_000)
            .map(|key| {
                thread::sleep(Duration::from_micros(300));
                seconds(|| counts.get(key)?.map(drop).ok_or("a key has no count".into()))
            })
            .collect();
        is_done.store(true, Relaxed);
        waits
    })?;
    waits.sort_by(f64::total_cmp);
    let [median, p99] = [5_000, 9_900].map(|rank| waits[rank] * 1e3);
    let rate = BATCH as f64 / full / 2e6;
    println!(
        "at half load, {rate:.1} million records a second, a query takes {median:.3} ms, and {p99:.3} ms at p99"
    );
    Ok(())
}

fn main() -> Result<(), BoxError> {
    calls().and_then(|()| queries())
}
