//! Early results, updates and capped sessions, against naive models.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use highwater::testing::{TestInput, TestJob, TestOutput};
use highwater::{Firing, KeySelector, Pipeline, Session, Sliding, WindowedStream, Windows};

use crate::support::*;

/// Key, time and value.
type Record = (u8, i64, i64);
/// Key, start, end, sum and firing.
type Row = (u8, i64, i64, i64, char);

#[derive(Clone, Copy, Debug)]
enum Step {
    Record(Record),
    Watermark(i64),
    /// The early interval passes.
    Wait,
}

fn random_steps(random: &mut Rng) -> Vec<Step> {
    let mut watermark = random.i64(-40..0);
    let mut steps = vec![Step::Watermark(watermark)];
    for _ in 0..80 {
        steps.push(match random.u8(..10) {
            0 => Step::Wait,
            1 | 2 => {
                watermark += random.i64(1..6);
                Step::Watermark(watermark)
            }
            _ => {
                Step::Record((random.u8(..2), watermark + random.i64(-9..14), random.i64(1..1000)))
            }
        });
    }
    steps.push(Step::Watermark(1000));
    steps
}

struct Rig {
    input: TestInput<Record>,
    rows: TestOutput<Row>,
    job: TestJob,
}

fn rows<S, W>(windows: WindowedStream<Record, S, W>) -> TestOutput<Row>
where
    S: KeySelector<Record, Key = u8>,
    W: Windows<Record>,
{
    output(windows.aggregate(|a| a.sum(|r| r.2)).map(|r| {
        let firing = match r.firing {
            Firing::Early => 'e',
            Firing::OnTime => 'o',
            _ => 'u',
        };
        (r.key, r.start.as_secs(), r.end.as_secs(), r.value, firing)
    }))
}

impl Rig {
    fn new(seed: u64, build: impl FnOnce(highwater::Stream<Record>) -> TestOutput<Row>) -> Self {
        let (input, pipeline) =
            (TestInput::new(), Pipeline::new().workers(1 + seed as usize % 3).batch_size(2));
        let rows = build(pipeline.source(input.source()));
        Self { input, rows, job: TestJob::builder().seed(seed).start(pipeline).unwrap() }
    }

    /// What the step brings out, and the count of late records so far.
    fn take(&mut self, step: Step) -> (Vec<Row>, u64) {
        match step {
            Step::Record(record) => self.input.send_at(record, at(record.1)),
            Step::Watermark(time) => self.input.advance_watermark(at(time)),
            Step::Wait => self.job.advance_clock(secs(1)).unwrap(),
        }
        self.job.poll().unwrap();
        (sorted(self.rows.take()), self.job.report().late())
    }
}

#[test]
fn sliding_windows_agree_with_one_total_for_each_window() {
    for seed in 0..300 {
        let mut random = Rng::with_seed(seed);
        let [size, slide, offset, every] = [1..25, 1..7, 0..9, 1..5].map(|range| random.i64(range));
        let (lateness, is_early) = (random.i64(-4..8).max(0), random.bool());
        let mut rig = Rig::new(seed, |records| {
            let kind =
                Sliding::of(secs(size as u64), secs(slide as u64)).with_offset(secs(offset as u64));
            let windows =
                records.key_by(|r| r.0).window(kind).allowed_lateness(secs(lateness as u64));
            rows(if is_early {
                windows.early_every_records(every as u32).early_every(secs(1))
            } else {
                windows
            })
        });
        let (mut windows, mut changed) = (BTreeMap::<_, (i64, i64)>::new(), BTreeSet::new());
        let (mut watermark, mut late) = (i64::MIN, 0);
        for step in random_steps(&mut random) {
            let mut fired = Vec::new();
            match step {
                Step::Record((key, time, value)) => {
                    let starts =
                        (time - size + 1..=time).filter(|start| (start - offset) % slide == 0);
                    let starts: Vec<_> =
                        starts.filter(|start| start + size + lateness > watermark).collect();
                    late += u64::from(starts.is_empty() && time + lateness < watermark);
                    for start in starts {
                        let (count, sum) = windows.entry((key, start)).or_default();
                        (*count, *sum) = (*count + 1, *sum + value);
                        changed.insert((key, start));
                        if start + size <= watermark {
                            fired.push(((key, start), 'u'));
                        } else if is_early && *count % every == 0 {
                            fired.push(((key, start), 'e'));
                        }
                    }
                }
                Step::Watermark(time) => {
                    let due = windows
                        .keys()
                        .filter(|(_, start)| (watermark + 1..=time).contains(&(start + size)));
                    fired.extend(due.map(|&window| (window, 'o')));
                    watermark = time;
                }
                Step::Wait => {
                    let open = std::mem::take(&mut changed).into_iter();
                    let open = open.filter(|(_, start)| is_early && start + size > watermark);
                    fired.extend(open.map(|window| (window, 'e')));
                }
            }
            let row = |((key, start), firing)| {
                (key, start, start + size, windows[&(key, start)].1, firing)
            };
            let expected = sorted(fired.into_iter().map(row).collect());
            assert_eq!(rig.take(step), (expected, late), "seed {seed}, {step:?}");
        }
    }
}

#[test]
fn early_sessions_agree_with_a_list_of_sessions() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (gap, every, is_strict) = (random.i64(1..4), random.u32(1..4), random.bool());
        let mut rig = Rig::new(seed, |records| {
            let windows = records.key_by(|r| r.0).window(Session::with_gap(secs(gap as u64)));
            let windows = windows.early_every_records(every).early_every(secs(1));
            rows(if is_strict { windows.strict() } else { windows })
        });
        // Each with its records since an early result by number, and whether it has changed.
        let mut open: Vec<(Row, u32, bool)> = Vec::new();
        let (mut watermark, mut late) = (i64::MIN, 0);
        for step in random_steps(&mut random) {
            let mut expected = Vec::new();
            match step {
                Step::Record((_, time, _)) if is_strict && time < watermark => late += 1,
                Step::Record((key, time, _))
                    if time < watermark
                        && !open
                            .iter()
                            .any(|(it, ..)| it.0 == key && (it.1..=it.2).contains(&time)) =>
                {
                    late += 1
                }
                Step::Record((key, time, value)) => {
                    let (mut new, mut records) = ((key, time, time + gap, value, 'e'), 1);
                    let touches = |(old, ..): &mut (Row, _, _)| {
                        old.0 == key && old.1 <= time + gap && time <= old.2
                    };
                    for (old, uncounted, _) in open.extract_if(.., touches) {
                        new = (key, new.1.min(old.1), new.2.max(old.2), new.3 + old.3, 'e');
                        records += uncounted;
                    }
                    expected.extend((records >= every).then_some(new));
                    open.push((new, if records >= every { 0 } else { records }, true));
                }
                Step::Watermark(time) => {
                    watermark = time;
                    let over = open.extract_if(.., |(row, ..)| row.2 < time);
                    expected.extend(over.map(|(row, ..)| (row.0, row.1, row.2, row.3, 'o')));
                }
                Step::Wait => expected.extend(
                    open.iter_mut().filter_map(|s| std::mem::take(&mut s.2).then_some(s.0)),
                ),
            }
            assert_eq!(rig.take(step), (sorted(expected), late), "seed {seed}, {step:?}");
        }
    }
}

#[test]
fn capped_sessions_are_cut_as_if_the_records_came_in_order() {
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let length = random.i64(1..12);
        let gap = |record: &Record| 1 + record.2 % 4;
        let mut rig = Rig::new(seed, |records| {
            let sessions = records.key_by(|r| r.0).dynamic_sessions(move |r| secs(gap(r) as u64));
            rows(sessions.max_length(secs(length as u64)))
        });
        let (mut on_time, mut watermark, mut seen) = (Vec::new(), i64::MIN, Vec::new());
        for step in random_steps(&mut random) {
            match step {
                Step::Record(record) if record.1 >= watermark => on_time.push(record),
                Step::Watermark(time) => watermark = time,
                _ => {}
            }
            seen.extend(rig.take(step).0);
            let mut sessions: Vec<Row> = Vec::new();
            for record @ (key, time, value) in sorted(on_time.clone()) {
                if !sessions
                    .last()
                    .is_some_and(|s| s.0 == key && time <= s.2 && time < s.1 + length)
                {
                    sessions.push((key, time, time, 0, 'o'));
                }
                let last = sessions.last_mut().unwrap();
                (last.2, last.3) =
                    (last.2.max(time + gap(&record)).min(last.1 + length), last.3 + value);
            }
            sessions.retain(|session| session.2 < watermark);
            assert_eq!(sorted(seen.clone()), sessions, "seed {seed}, {step:?}");
        }
        let report = rig.job.report();
        assert_eq!(report.late(), report.read() - on_time.len() as u64);
    }
}

#[test]
fn a_session_that_has_fired_comes_again_as_an_update() {
    let mut rig = Rig::new(0, |records| {
        rows(records.key_by(|r| r.0).window(Session::with_gap(secs(5))).allowed_lateness(secs(9)))
    });
    let script = [
        (Step::Record((0, 0, 1)), None),
        (Step::Watermark(7), Some((0, 0, 5, 1, 'o'))),
        (Step::Record((0, 1, 2)), Some((0, 0, 6, 3, 'u'))),
        (Step::Record((0, 6, 4)), None),
        (Step::Watermark(12), Some((0, 0, 11, 7, 'u'))),
    ];
    for (step, expected) in script {
        assert_eq!(rig.take(step), (Vec::from_iter(expected), 0));
    }
}
