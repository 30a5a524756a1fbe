//! The seeded simulation. `HIGHWATER_SEEDS=0..20000` runs those seeds, and `=17` runs that one.

use std::collections::BTreeMap;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use highwater::testing::{TestJob, TestStorage};
use highwater::{Error, Pipeline};

use crate::ledger::Ledger;
use crate::workload::{Row, Workload};

/// How often each thing happened, over all seeds.
type Seen = BTreeMap<String, usize>;

/// All that outlasts a crash.
struct World<'a> {
    rng: Rng,
    workload: Workload,
    storage: TestStorage,
    ledgers: [Ledger<Row>; 2],
    /// The latest checkpoint that any run has completed or restored.
    durable: Option<u64>,
    seen: &'a mut Seen,
}

impl World<'_> {
    fn note(&mut self, what: &str) {
        *self.seen.entry(what.to_owned()).or_default() += 1;
    }

    fn start(&mut self, sink_failure_rate: f64) -> Result<TestJob, Error> {
        let rng = &mut self.rng;
        let interval = rng.bool().then(|| Duration::from_millis(rng.u64(20..200)));
        let checkpoints = self.storage.checkpoints().every(interval).keep(rng.usize(1..=3));
        let pipeline = Pipeline::new().workers(rng.usize(1..=4)).batch_size(rng.usize(1..=8));
        // Everything goes to disk, or some does, or it goes there only for checkpoints, or not at all.
        let memory = [0, 0, rng.u64(..4_000), rng.u64(..40_000), u64::MAX][rng.usize(..5)];
        let pipeline = pipeline.memory(memory).checkpoints(checkpoints);
        let sinks = self.ledgers.each_ref().map(|it| it.sink(sink_failure_rate, rng.fork()));
        self.workload.build(&pipeline, sinks);
        let job = TestJob::builder().seed(rng.u64(..)).start(pipeline)?;
        let restored = job.report().restored_from();
        assert!(restored >= self.durable, "restored {restored:?} after {:?}", self.durable);
        self.durable = restored;
        self.note(if restored.is_some() { "restore" } else { "fresh start" });
        Ok(job)
    }

    fn run_until_a_crash(&mut self) -> Result<(), Error> {
        match self.rng.u8(..5) {
            0 => self.storage.fail_randomly(0.1),
            1 => self.storage.fail_after(self.rng.usize(..20)),
            2 => self.storage.fail_after(self.rng.usize(..1_000)),
            _ => {}
        }
        let sink_failure_rate = if self.rng.u8(..4) == 0 { 0.15 } else { 0.0 };
        let mut job = self.start(sink_failure_rate)?;
        let outcome = self.drive(&mut job);
        self.durable = self.durable.max(job.report().last_checkpoint());
        outcome
    }

    fn drive(&mut self, job: &mut TestJob) -> Result<(), Error> {
        // Short runs crash while they restore, and long ones take several checkpoints.
        let longest = if self.rng.u8(..3) == 0 { 30 } else { 300 };
        for _ in 0..self.rng.usize(..longest) {
            match self.rng.u16(..1000) {
                0..80 => self.workload.feed(&mut self.rng),
                80..115 => job.request_checkpoint(),
                115..120 => job.advance_clock(Duration::from_millis(self.rng.u64(..200)))?,
                120 => {
                    job.stop()?;
                    assert!(job.is_finished(), "the job does not stop");
                    self.note("stop");
                    return Ok(());
                }
                _ => _ = job.step()?,
            }
        }
        self.note("crash");
        Ok(())
    }

    fn finish(&mut self) {
        let mut job = self.start(0.0).unwrap();
        assert!((0..100_000).any(|_| !job.step().unwrap()), "the job never comes to rest");
        assert!(job.is_finished(), "the job hangs");

        let mut rows = self.ledgers.each_ref().map(Ledger::rows).concat();
        rows.sort();
        let expected = &self.workload.expected;
        let lost: Vec<_> = expected.iter().filter(|row| !rows.contains(row)).collect();
        assert!(lost.is_empty(), "lost {lost:?}");
        assert_eq!(&rows, expected);

        let count = |is: fn(&&Row) -> bool| rows.iter().filter(is).count() as u64;
        let late = count(|row| matches!(row, Row::Late(_)));
        let read = late + count(|row| matches!(row, Row::OnTime(_)));
        let report = job.report();
        assert_eq!(
            (report.read(), report.late(), report.written()),
            (read, late, rows.len() as u64)
        );
    }
}

fn simulate(seed: u64, seen: &mut Seen) {
    let mut rng = Rng::with_seed(seed);
    let (workload, storage) = (Workload::new(&mut rng), TestStorage::with_seed(rng.u64(..)));
    let ledgers = [Ledger::new(), Ledger::new()];
    let mut world = World { rng, workload, storage, ledgers, durable: None, seen };
    for _ in 0..world.rng.usize(1..=16) {
        if let Err(error) = world.run_until_a_crash() {
            let message = error.to_string();
            let Some((_, what)) = message.split_once("simulated failure to ") else {
                panic!("{message}");
            };
            world.note(what.split(';').next().unwrap());
        }
        world.storage.repair();
        if world.rng.bool() {
            world.storage.cut_power();
        }
    }
    world.workload.feed_the_rest();
    world.finish();
    // A run after the end changes nothing.
    world.storage.cut_power();
    world.finish();
}

fn chosen_seeds() -> Option<Range<u64>> {
    let text = std::env::var("HIGHWATER_SEEDS").ok()?;
    let number = |text: &str| text.parse().expect("HIGHWATER_SEEDS is a seed, or FIRST..END");
    Some(match text.split_once("..") {
        Some((first, end)) => number(first)..number(end),
        None => number(&text)..number(&text) + 1,
    })
}

#[test]
fn crashes_and_failures_lose_and_repeat_nothing() {
    let (seeds, mut seen) = (chosen_seeds().unwrap_or(0..300), Seen::new());
    // This one ends the input while a checkpoint is being written, and then restores that.
    let rare = chosen_seeds().is_none().then_some(6004);
    for seed in seeds.clone().chain(rare) {
        let outcome = catch_unwind(AssertUnwindSafe(|| simulate(seed, &mut seen)));
        assert!(outcome.is_ok(), "seed {seed} failed; HIGHWATER_SEEDS={seed} runs it alone");
    }
    if seeds.count() >= 300 {
        let disk = [
            "list",
            "read",
            "create a file",
            "write",
            "sync a file",
            "rename",
            "sync the directory",
        ];
        let others = ["recover", "prepare", "commit", "crash", "stop", "restore"];
        for what in disk.into_iter().chain(others) {
            assert!(seen.get(what) >= Some(&10), "too little of {what:?} in {seen:?}");
        }
    }
}
