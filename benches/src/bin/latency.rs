//! Times window results against a fixed sending schedule, as WORKLOADS.md specifies.

#![expect(clippy::print_stdout, clippy::print_stderr, reason = "a command-line tool")]

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::{LazyLock, mpsc};
use std::time::{Duration, Instant};

use highwater::sinks::{Sink, SinkContext};
use highwater::sources::{Discovery, OpenContext, ReadStatus, Reader, Source, SourceOutput};
use highwater::{
    BoxError, Checkpoints, Pipeline, Timestamp, Tumbling, WatermarkStrategy, WindowResult,
};
use highwater_benches::{Event, Generator};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const USAGE: &str =
    "usage: latency --records N --workers W --warm-up RECORDS [--keys K] [--seed S]";
const KEYS: u64 = 128;
const RECORDS_PER_MILLI: u64 = 1_000;
/// As long as Jet sleeps when it has nothing to do.
const POLL_INTERVAL: Duration = Duration::from_micros(25);

/// The clock of the schedule, on which record `i` is due at `i`. The first read starts it.
fn micros() -> u64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_micros() as u64
}

/// Releases each record when it is due, and knows nothing of windows.
struct Schedule<I> {
    partitions: Vec<Option<I>>,
}

impl<I: Iterator<Item = Event> + Send + 'static> Source for Schedule<I> {
    type Item = Event;
    type Partition = usize;
    type Reader = DueEvents<I>;

    fn discover(&mut self, cx: &mut Discovery<'_, usize>) -> Result<(), BoxError> {
        (0..self.partitions.len()).for_each(|partition| cx.add(partition));
        Ok(())
    }

    fn open(
        &mut self,
        &partition: &usize,
        _: Option<u64>,
        _: &OpenContext<'_>,
    ) -> Result<DueEvents<I>, BoxError> {
        let events = self.partitions[partition].take().ok_or("it was opened twice")?;
        Ok(DueEvents { events, next: partition as u64, step: self.partitions.len() as u64 })
    }
}

struct DueEvents<I> {
    events: I,
    next: u64,
    step: u64,
}

impl<I: Iterator<Item = Event> + Send + 'static> Reader for DueEvents<I> {
    type Item = Event;
    type Position = u64;

    fn read(&mut self, out: &mut SourceOutput<'_, Event>) -> Result<ReadStatus, BoxError> {
        let now = micros();
        while self.next <= now {
            if out.room() == 0 {
                return Ok(ReadStatus::More);
            }
            let Some(event) = self.events.next() else { return Ok(ReadStatus::End) };
            out.emit(Event { time: (self.next / RECORDS_PER_MILLI) as i64, ..event });
            self.next += self.step;
        }
        Ok(ReadStatus::RetryIn(POLL_INTERVAL))
    }

    fn position(&self) -> u64 {
        self.next
    }
}

/// What arrived at a sink.
#[derive(Default)]
struct Arrivals {
    results: u64,
    counted: u64,
    sum: u64,
    /// The number of results for each delay in microseconds.
    delays: BTreeMap<u64, u64>,
}

struct Stopwatch {
    options: Options,
    arrivals: Arrivals,
    done: mpsc::Sender<Arrivals>,
}

impl Sink<WindowResult<u64, (u64, u64)>> for Stopwatch {
    fn write(
        &mut self,
        total: WindowResult<u64, (u64, u64)>,
        _: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        let Options { input, warm_up, .. } = self.options;
        // Every partition must pass the end, and the last does so with this record.
        let closer = total.end.as_millis() as u64 * RECORDS_PER_MILLI + input.partitions as u64 - 1;
        if (warm_up..input.records).contains(&closer) {
            let delay = micros().checked_sub(closer).ok_or("a window fired before it closed")?;
            *self.arrivals.delays.entry(delay).or_default() += 1;
        }
        self.arrivals.results += 1;
        self.arrivals.counted += total.value.0;
        self.arrivals.sum += total.value.1;
        Ok(())
    }

    fn finish(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        Ok(self.done.send(std::mem::take(&mut self.arrivals))?)
    }
}

#[derive(Clone, Copy)]
struct Options {
    input: Generator,
    warm_up: u64,
    /// With any, each has a total, and there is a checkpoint each second.
    keys: u64,
}

impl Options {
    fn parse(args: &[String]) -> Result<Self, String> {
        let (mut records, mut workers, mut warm_up, mut seed) = (None, None, None, 1);
        let mut keys = 0;
        for pair in args.chunks(2) {
            let (option, found) = (pair[0].as_str(), pair.get(1).map_or("", String::as_str));
            let number = found
                .parse::<u64>()
                .map_err(|_| format!("{option} takes a whole number, but got {found:?}"));
            match option {
                "--records" => records = Some(number?),
                "--workers" => workers = Some(number? as usize),
                "--warm-up" => warm_up = Some(number?),
                "--keys" => keys = number?,
                "--seed" => seed = number?,
                other => return Err(format!("there is no option {other:?}")),
            }
        }
        let records = records.ok_or("--records is missing")?;
        let partitions = workers.filter(|&count| count > 0).ok_or("--workers must be 1 or more")?;
        let warm_up = warm_up.ok_or("--warm-up is missing")?;
        Ok(Self { input: Generator { records, partitions, seed }, warm_up, keys })
    }
}

/// Runs the job, and returns the outcome as a line of JSON.
fn measure(options: Options) -> Result<String, BoxError> {
    let Generator { records, partitions: workers, .. } = options.input;
    let (done, parts) = mpsc::channel();
    let (mut pipeline, directory) = (Pipeline::new().workers(workers), tempfile::tempdir()?);
    if options.keys > 0 {
        pipeline =
            pipeline.checkpoints(Checkpoints::new(directory.path()).every(Duration::from_secs(1)));
    }
    let mut events = pipeline
        .source(Schedule {
            partitions: options.input.events(options.keys.max(KEYS)).map(Some).collect(),
        })
        .id("schedule")
        .try_timestamps(|event| Ok(Timestamp::from_millis(event.time)?))
        .watermarks(WatermarkStrategy::monotonous());
    if options.keys > 0 {
        let totals =
            events.key_by(|event| event.key).process(|total: &mut Option<u64>, event, cx| {
                *total.get_or_insert(0) += event.value;
                cx.emit(Event { key: event.key % KEYS, ..event });
                Ok(())
            });
        events = totals.id("totals");
    }
    events
        .key_by(|event| event.key)
        .window(Tumbling::of(Duration::from_millis(1)))
        .aggregate(|a| (a.count(), a.sum(|event| event.value)))
        .id("windows")
        .sink_per_worker(move |_| Stopwatch {
            options,
            arrivals: Arrivals::default(),
            done: done.clone(),
        });
    pipeline.run()?;

    let parts: Vec<Arrivals> = parts.try_iter().collect();
    let total = |field: fn(&Arrivals) -> u64| parts.iter().map(field).sum::<u64>();
    let (results, counted, sum) = (total(|p| p.results), total(|p| p.counted), total(|p| p.sum));
    let delays: Vec<_> = parts.iter().flat_map(|p| &p.delays).map(|(&d, &n)| [d, n]).collect();
    Ok(format!(
        r#"{{"engine":"highwater","workload":"latency","records":{records},"workers":{workers},"results":{results},"counted":{counted},"sum":{sum},"delays":{delays:?}}}"#
    ))
}

fn main() -> ExitCode {
    let args: Vec<String> =
        std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned()).collect();
    match Options::parse(&args).map(measure) {
        Ok(Ok(line)) => {
            println!("{line}");
            ExitCode::SUCCESS
        }
        Ok(Err(error)) => {
            eprintln!("latency: {error}");
            ExitCode::FAILURE
        }
        Err(problem) => {
            eprintln!("latency: {problem}\n{USAGE}");
            ExitCode::from(2)
        }
    }
}
