//! The engine against sorting and grouping, on random input, settings and schedules.

use std::collections::BTreeMap;

use fastrand::Rng;
use highwater::testing::{TestJob, TestOutput};
use highwater::{Pipeline, Session, Stream, Tumbling, WatermarkStrategy, WindowResult, sources};

use crate::support::*;

/// Key, time and value.
type Record = (u8, i64, i64);
/// End, key, start, count and sum.
type Row = (i64, u8, i64, u64, i64);

#[derive(Clone, Debug)]
struct Case {
    partitions: Vec<Vec<Record>>,
    lag: u64,
    length: i64,
    is_diamond: bool,
    workers: usize,
    batch_size: usize,
}

impl Case {
    fn random(random: &mut Rng, records: usize) -> Self {
        let (keys, jitter) = (random.u8(1..12), random.i64(1..20));
        let partitions = (0..random.usize(1..6)).map(|_| {
            let mut time = random.i64(-60..20);
            let records = (0..random.usize(..records)).map(|_| {
                time += random.i64(0..3);
                (random.u8(..keys), time + random.i64(0..jitter), random.i64(-9..10))
            });
            records.collect()
        });
        Self {
            partitions: partitions.collect(),
            lag: random.u64(..15),
            length: random.i64(1..12),
            is_diamond: random.bool(),
            workers: random.usize(1..6),
            batch_size: [1, 2, 3, 7, 1024][random.usize(..5)],
        }
    }

    fn source(&self) -> (Pipeline, Stream<Record>) {
        let pipeline = Pipeline::new().workers(self.workers).batch_size(self.batch_size);
        let records = pipeline
            .source(sources::partitions(self.partitions.clone()))
            .timestamps(|r| at(r.1))
            .watermarks(WatermarkStrategy::bounded_out_of_orderness(secs(self.lag)));
        (pipeline, records)
    }

    fn tumbling(&self, records: &[Record]) -> Vec<Row> {
        let mut windows = BTreeMap::<_, (u64, i64)>::new();
        for &(key, time, value) in records {
            let start = time.div_euclid(self.length) * self.length;
            let (count, sum) = windows.entry((start, key)).or_default();
            (*count, *sum) = (*count + 1, *sum + value);
        }
        let row = |((start, key), (count, sum))| (start + self.length, key, start, count, sum);
        windows.into_iter().map(row).collect()
    }

    fn sessions(&self, records: &[Record]) -> Vec<Row> {
        let mut rows: Vec<Row> = Vec::new();
        for (key, time, value) in sorted(records.to_vec()) {
            match rows.last_mut() {
                Some(last) if last.1 == key && time <= last.0 => {
                    *last = (time + self.length, key, last.2, last.3 + 1, last.4 + value);
                }
                _ => rows.push((time + self.length, key, time, 1, value)),
            }
        }
        sorted(rows)
    }

    fn check(&self, run: impl FnOnce(Pipeline) -> highwater::Report) {
        let (pipeline, records) = self.source();
        let (mut records, late) = records.split_late();
        let late = output(late);
        if self.is_diamond {
            let doubled = records.clone().flat_map(|r| [r, r]).sort_by_time(|r| r.0);
            records = records.filter(|r| r.2 > 0).union(doubled);
        }
        let (keyed, length) = (records.key_by(|r| r.0), secs(self.length as u64));
        let tumbling = keyed.clone().window(Tumbling::of(length));
        let tumbling = ordered(tumbling.aggregate(|a| (a.count(), a.sum(|r| r.2))));
        let sessions = keyed.window(Session::with_gap(length));
        let sessions = ordered(sessions.aggregate(|a| (a.count(), a.sum(|r| r.2))));
        let report = run(pipeline);

        let (mut kept, mut behind) = (Vec::new(), Vec::new());
        for partition in &self.partitions {
            let mut watermark = i64::MIN;
            for &record in partition {
                let copies = if self.is_diamond { 2 + usize::from(record.2 > 0) } else { 1 };
                if record.1 < watermark {
                    behind.push(record)
                } else {
                    kept.extend(vec![record; copies])
                }
                watermark = watermark.max(record.1 - self.lag as i64);
            }
        }
        assert_eq!(report.late(), behind.len() as u64, "{self:?}");
        assert_eq!(report.read(), self.partitions.concat().len() as u64, "{self:?}");
        assert_eq!(sorted(late.take()), sorted(behind), "{self:?}");
        assert_eq!(tumbling.take(), self.tumbling(&kept), "{self:?}");
        assert_eq!(sessions.take(), self.sessions(&kept), "{self:?}");
    }
}

fn ordered(results: Stream<WindowResult<u8, (u64, i64)>>) -> TestOutput<Row> {
    let results = results.sort_by_time(|r| r.key);
    output(results.map(|r| (r.end.as_secs(), r.key, r.start.as_secs(), r.value.0, r.value.1)))
}

fn simulate(pipeline: Pipeline, seed: u64) -> highwater::Report {
    let mut job = TestJob::builder().seed(seed).start(pipeline).unwrap();
    job.poll().unwrap();
    assert!(job.is_finished(), "seed {seed} deadlocks");
    job.report()
}

#[test]
fn simulated_workers_agree_with_sorting_and_grouping() {
    for seed in 0..300 {
        Case::random(&mut Rng::with_seed(seed), 60).check(|pipeline| simulate(pipeline, seed));
    }
}

#[test]
fn real_threads_agree_with_sorting_and_grouping() {
    with_deadline(|| {
        for seed in 0..30 {
            Case::random(&mut Rng::with_seed(seed), 1500).check(|pipeline| pipeline.run().unwrap());
        }
    });
}

#[test]
fn what_is_late_at_a_window_does_not_depend_on_the_batch_size() {
    for seed in 0..200 {
        let mut case = Case::random(&mut Rng::with_seed(seed), 120);
        case.partitions.truncate(1);
        let (pipeline, records) = case.source();
        let windows = records.key_by(|r| r.0).window(Tumbling::of(secs(case.length as u64)));
        let (windows, late) = windows.split_late();
        let (rows, late) =
            (ordered(windows.aggregate(|a| (a.count(), a.sum(|r| r.2)))), output(late));
        let report = simulate(pipeline, seed);

        let mut watermark = i64::MIN;
        let (behind, kept): (Vec<Record>, Vec<Record>) = case.partitions[0].iter().partition(|r| {
            let has_fired = (r.1.div_euclid(case.length) + 1) * case.length <= watermark;
            watermark = watermark.max(r.1 - case.lag as i64);
            has_fired
        });
        assert_eq!(report.late(), behind.len() as u64, "{case:?}");
        assert_eq!(sorted(late.take()), sorted(behind), "{case:?}");
        assert_eq!(rows.take(), case.tumbling(&kept), "{case:?}");
    }
}
