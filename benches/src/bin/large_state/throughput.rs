//! The CPU time for each record, in jobs without checkpoints.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use cpu_time::ProcessTime;
use highwater::{
    Aggregate, BoxError, Pipeline, Session, Stream, Timestamp, Tumbling, WatermarkStrategy, sources,
};
use serde_json::json;

use crate::input::{self, Key, Pick, Value};
use crate::{Setup, WORKERS, size_of_folder};

fn pipeline(setup: &Setup<'_>) -> Pipeline {
    Pipeline::new().workers(WORKERS).memory(setup.memory).spill_directory(setup.folder)
}

/// Returns the sum of the results, and the most that was on disk.
fn run(
    pipeline: Pipeline,
    results: Stream<u64>,
    setup: &Setup<'_>,
) -> Result<(u64, u64), BoxError> {
    let (sum, mut on_disk) = (Arc::new(AtomicU64::new(0)), 0);
    let shared = Arc::clone(&sum);
    results.for_each(move |result| _ = shared.fetch_add(result, Relaxed));
    let job = pipeline.spawn()?;
    while !job.handle().snapshot().is_finished {
        on_disk = on_disk.max(size_of_folder(setup.folder));
        std::thread::sleep(Duration::from_millis(50));
    }
    job.join()?;
    Ok((sum.load(Relaxed), on_disk))
}

/// Writes each key once, and then times the updates.
pub fn updates(setup: &Setup<'_>, pick: Pick) -> Result<serde_json::Value, BoxError> {
    let (keys, records, pipeline) = (setup.keys, setup.records, pipeline(setup));
    let times = Arc::new([OnceLock::new(), OnceLock::new()]);
    let shared = Arc::clone(&times);
    let numbers = (0..keys).chain((0..records).map(move |index| {
        if index == 0 || index == records - 1 {
            shared[usize::from(index > 0)].get_or_init(ProcessTime::now);
        }
        pick(index, keys)
    }));
    let keyed = pipeline.source(sources::iter(numbers.map(input::key))).key_by_ref(|key| key);
    let results = keyed.process(|value: &mut Option<Value>, key, cx| {
        let count = input::add(value.get_or_insert_with(|| input::new_value(&key)), 1);
        cx.extend((key[0] == 0).then_some(count));
        Ok(())
    });
    let (checksum, peak_disk) = run(pipeline, results, setup)?;
    let [start, end] = times.each_ref().map(|time| time.get().copied());
    let cpu = end.zip(start).ok_or("it needs two records")?;
    let cpu_seconds = cpu.0.duration_since(cpu.1).as_secs_f64();
    Ok(
        json!({"records": records, "cpu_seconds": cpu_seconds, "checksum": checksum, "peak_disk": peak_disk}),
    )
}

struct Count;

impl Aggregate<(Key, i64)> for Count {
    type Acc = Value;
    type Out = u64;

    fn create(&self) -> Value {
        std::array::from_fn(|at| if at < 8 { 0 } else { at as u8 }).into()
    }

    fn add(&self, value: &mut Value, _: &(Key, i64), _: Timestamp) {
        input::add(value, 1);
    }

    fn merge(&self, value: &mut Value, other: &Value) {
        input::add(value, input::count(other));
    }

    fn finish(&self, value: &Value) -> Result<u64, BoxError> {
        Ok(input::count(value))
    }
}

/// Each key comes once in each stretch of `keys` milliseconds. A tumbling window or a session takes
/// two such records, so all keys are open nearly all the time. The whole job is timed.
pub fn windows(setup: &Setup<'_>, are_sessions: bool) -> Result<serde_json::Value, BoxError> {
    let (keys, records, pipeline) = (setup.keys, setup.records, pipeline(setup));
    // A session ends because its key is another one in the next two stretches.
    let number = move |index: u64| index % keys + index / (2 * keys) * keys;
    let all = (0..keys + records).map(move |index| (input::key(number(index)), index as i64));
    let keyed = pipeline
        .source(sources::iter(all))
        .try_timestamps(|record| Ok(Timestamp::from_millis(record.1)?))
        .watermarks(WatermarkStrategy::monotonous())
        .key_by_ref(|record| &record.0);
    let counts = match are_sessions {
        true => keyed.window(Session::with_gap(Duration::from_millis(keys))).aggregate(|_| Count),
        false => keyed.window(Tumbling::of(Duration::from_millis(2 * keys))).aggregate(|_| Count),
    };
    let results = counts.filter(|it| it.key[0] == 0).map(|it| it.value * it.value);
    let started = ProcessTime::now();
    let (checksum, peak_disk) = run(pipeline, results, setup)?;
    let cpu_seconds = started.elapsed().as_secs_f64();
    Ok(
        json!({"records": keys + records, "cpu_seconds": cpu_seconds, "checksum": checksum, "peak_disk": peak_disk}),
    )
}
