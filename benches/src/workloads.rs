//! The jobs, written as any user of highwater would write them.

use std::hint::black_box;
use std::sync::LazyLock;
use std::time::Duration;

use compact_str::CompactString;
use highwater::{
    BoxError, Error, Offset, Pipeline, Process, ProcessContext, Session, Sliding, Stream, Timer,
    Timestamp, Tumbling, WatermarkStrategy, Windows, sources,
};

use crate::records::VOCABULARY;
use crate::tally::{window_row, word_key};
use crate::{Audit, Event, Generator, Tally};

/// More than the generator's jitter, so that no record is late.
const LAG: Duration = Duration::from_millis(64);

/// The keys of `tumbling`.
pub const TUMBLING_KEYS: u64 = 1_024;
/// The size of its windows.
pub const TUMBLING_MILLIS: u64 = 1_000;
/// The keys of `session`.
pub const SESSION_KEYS: u64 = 100_000;
/// The gap that ends its sessions.
pub const SESSION_GAP_MILLIS: u64 = 2_302;

/// Every workload.
pub const WORKLOADS: &[Workload] = &[
    Workload::new("tumbling", |pipeline, input| {
        let events = input.events(black_box(TUMBLING_KEYS));
        Ok(tumbling(pipeline, events, millis(TUMBLING_MILLIS))?.tally)
    }),
    Workload::new("tumbling_wide", |pipeline, input| {
        Ok(tumbling(pipeline, input.events(black_box(1_000_000)), millis(20_000))?.tally)
    }),
    Workload::new("sliding", |pipeline, input| {
        sliding(pipeline, input, 1_024, millis(60_000), millis(1_000))
    }),
    Workload::new("session", |pipeline, input| {
        let events = input.events(black_box(SESSION_KEYS));
        Ok(session(pipeline, events, millis(SESSION_GAP_MILLIS))?.tally)
    }),
    Workload {
        prepare: || _ = LazyLock::force(&VOCABULARY),
        ..Workload::new("word_count", |pipeline, input| word_count(pipeline, input, millis(1_000)))
    },
    Workload::new("keyed_process", |pipeline, input| keyed_process(pipeline, input, 100_000)),
    Workload::new("timers", |pipeline, input| timers(pipeline, input, 100_000, millis(1_002))),
    Workload::new("interval_join", |pipeline, input| interval_join(pipeline, input, millis(1_000))),
    Workload::new("as_of_join", as_of_join),
    Workload::new("tumbling_many_keys", |pipeline, input| {
        let events = input.events(black_box(10 * TUMBLING_KEYS));
        Ok(tumbling(pipeline, events, millis(TUMBLING_MILLIS))?.tally)
    }),
    Workload::new("session_many_keys", |pipeline, input| {
        let events = input.events(black_box(10 * SESSION_KEYS));
        Ok(session(pipeline, events, millis(SESSION_GAP_MILLIS))?.tally)
    }),
];

/// A job with a name.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    /// Its name on the command line.
    pub name: &'static str,
    /// Does what is not to be timed.
    pub prepare: fn(),
    /// Adds it to an empty pipeline, and runs that to the end.
    pub run_in: fn(Pipeline, Generator) -> Result<Tally, Error>,
}

impl Workload {
    const fn new(name: &'static str, run: fn(Pipeline, Generator) -> Result<Tally, Error>) -> Self {
        Self { name, prepare: || {}, run_in: run }
    }

    /// Runs it with default settings, and a worker for each partition.
    pub fn run(self, input: Generator) -> Result<Tally, Error> {
        (self.run_in)(Pipeline::new().workers(input.partitions), input)
    }

    /// The workload with this name.
    pub fn named(name: &str) -> Option<Self> {
        WORKLOADS.iter().find(|workload| workload.name == name).copied()
    }
}

/// Runs the job of `tumbling` on any events.
pub fn tumbling(
    pipeline: Pipeline,
    partitions: impl Iterator<Item = impl Iterator<Item = Event> + Send + 'static>,
    size: Duration,
) -> Result<Audit, Error> {
    let events = source(&pipeline, partitions, |event| event.time)
        .map(|event| Event { value: event.value * 3 + 1, ..event })
        .filter(|event| !event.value.is_multiple_of(8));
    count_and_sum(pipeline, events, Tumbling::of(size))
}

fn sliding(
    pipeline: Pipeline,
    input: Generator,
    keys: u64,
    size: Duration,
    slide: Duration,
) -> Result<Tally, Error> {
    let totals = source(&pipeline, input.events(black_box(keys)), |event| event.time)
        .key_by(|event| event.key)
        .window(Sliding::of(size, slide))
        .aggregate(|a| (a.count(), a.sum(|event| event.value), a.max(|event| event.value)));
    Tally::of(pipeline, totals, |total| window_row(total.key, &total, total.value.into()))
}

/// Runs the job of `session` on any events.
pub fn session(
    pipeline: Pipeline,
    partitions: impl Iterator<Item = impl Iterator<Item = Event> + Send + 'static>,
    gap: Duration,
) -> Result<Audit, Error> {
    let events = source(&pipeline, partitions, |event| event.time);
    count_and_sum(pipeline, events, Session::with_gap(gap))
}

fn word_count(pipeline: Pipeline, input: Generator, size: Duration) -> Result<Tally, Error> {
    let counts = source(&pipeline, input.lines(), |line| line.time)
        .flat_map_with(|line, out| {
            out.extend(line.text.split_ascii_whitespace().map(CompactString::new));
        })
        .key_by_ref(|word| word)
        .window(Tumbling::of(size))
        .aggregate(|a| a.count());
    Tally::of(pipeline, counts, |count| {
        window_row(word_key(&count.key), &count, [count.value, 0, 0])
    })
}

fn keyed_process(pipeline: Pipeline, input: Generator, keys: u64) -> Result<Tally, Error> {
    const STEP: u64 = 50_000;
    let levels = pipeline
        .source(sources::partitions(input.events(black_box(keys))))
        .key_by(|event| event.key)
        .process(|total: &mut Option<u64>, event, cx| {
            let total = total.get_or_insert(0);
            let before = *total / STEP;
            *total += event.value;
            if *total / STEP > before {
                cx.emit((event.key, *total / STEP));
            }
            Ok(())
        });
    Tally::of(pipeline, levels, |(key, level)| [key, 0, 0, level, 0, 0])
}

/// Gives a key's total a while after each of its records.
struct TotalAfter(Duration);

impl Process<u64, Event> for TotalAfter {
    type State = u64;
    type Out = (u64, Timestamp, u64);

    fn on_record(
        &self,
        total: &mut Option<u64>,
        event: Event,
        cx: &mut ProcessContext<'_, u64, Self::Out>,
    ) -> Result<(), BoxError> {
        *total.get_or_insert(0) += event.value;
        cx.set_timer(Timer::EventTime(cx.timestamp()?.saturating_add(self.0)));
        Ok(())
    }

    fn on_timer(
        &self,
        total: &mut Option<u64>,
        timer: Timer,
        cx: &mut ProcessContext<'_, u64, Self::Out>,
    ) -> Result<(), BoxError> {
        cx.emit((*cx.key(), timer.time(), total.unwrap_or(0)));
        Ok(())
    }
}

fn timers(
    pipeline: Pipeline,
    input: Generator,
    keys: u64,
    delay: Duration,
) -> Result<Tally, Error> {
    let totals = source(&pipeline, input.events(black_box(keys)), |event| event.time)
        .key_by(|event| event.key)
        .process_with(TotalAfter(delay));
    Tally::of(pipeline, totals, |(key, time, total)| [key, time.as_millis() as u64, 0, total, 0, 0])
}

fn interval_join(pipeline: Pipeline, input: Generator, reach: Duration) -> Result<Tally, Error> {
    let events = source(&pipeline, input.events(black_box(100_000)), |event| event.time);
    let left = events.clone().filter(|event| event.value % 2 == 0).key_by(|event| event.key);
    let right = events.filter(|event| event.value % 2 == 1).key_by(|event| event.key);
    let pairs =
        left.interval_join(right, Offset::after(Duration::ZERO)..=Offset::after(reach)).inner();
    Tally::of(pipeline, pairs, |(l, r)| [l.key, l.time as u64, r.time as u64, l.value, r.value, 0])
}

fn as_of_join(pipeline: Pipeline, input: Generator) -> Result<Tally, Error> {
    let events = source(&pipeline, input.events(black_box(100_000)), |event| event.time);
    let table = events.clone().filter(|event| event.value % 8 == 0).key_by(|event| event.key);
    let records = events.filter(|event| event.value % 8 != 0).key_by(|event| event.key);
    let pairs = records.as_of_join(table).inner();
    Tally::of(pipeline, pairs, |(it, row)| {
        [it.key, row.time as u64, it.time as u64, it.value, 0, 0]
    })
}

fn count_and_sum(
    pipeline: Pipeline,
    events: Stream<Event>,
    windows: impl Windows<Event>,
) -> Result<Audit, Error> {
    let totals = events
        .key_by(|event| event.key)
        .window(windows)
        .aggregate(|a| (a.count(), a.sum(|event| event.value)))
        .id("totals");
    Audit::of(pipeline, totals, |total| {
        window_row(total.key, &total, [total.value.0, total.value.1, 0])
    })
}

/// Reads generated partitions, whose records give their `time` in milliseconds.
pub fn source<T: Send + 'static>(
    pipeline: &Pipeline,
    partitions: impl Iterator<Item = impl Iterator<Item = T> + Send + 'static>,
    time: impl Fn(&T) -> i64 + Send + Sync + 'static,
) -> Stream<T> {
    pipeline
        .source(sources::partitions(partitions))
        .id("input")
        .try_timestamps(move |record| Ok(Timestamp::from_millis(time(record))?))
        .watermarks(WatermarkStrategy::bounded_out_of_orderness(LAG))
        .drop_late()
}

/// Keeps the compiler from specialising a window on its size.
pub fn millis(count: u64) -> Duration {
    black_box(Duration::from_millis(count))
}
