//! Each operator in event time gives what a plain loop over the sorted records does, through crashes,
//! changes of scale and state on disk. Its state does not grow on an endless stream.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use fastrand::Rng;
use highwater::testing::TestJob;
use highwater::{
    Either, Pipeline, Sliding, Stream, Timestamp, Trigger, TriggerContext, Tumbling, WindowAssigner,
};

use crate::crashing::{LAG, Record, timed, with_crashes};
use crate::support::{at, secs};

/// A key, a time and whatever else a result has.
type Row = (u8, i64, Vec<i64>);

struct Case {
    name: &'static str,
    build: fn(Stream<Record>) -> Stream<Row>,
    /// It gets the records in order.
    model: fn(&[Record]) -> Vec<Row>,
}

fn value(record: &Record) -> i64 {
    record.2 as i64
}

fn is_left(record: &Record) -> bool {
    record.2.is_multiple_of(2)
}

fn sides(records: Stream<Record>) -> (Stream<Record>, Stream<Record>) {
    records.split(|it| if is_left(&it) { Either::Left(it) } else { Either::Right(it) })
}

/// The records of a key, in runs without a pause of more than `pause`.
fn runs(all: &[Record], pause: i64) -> Vec<Vec<Record>> {
    let mut all = all.to_vec();
    all.sort_by_key(|it| it.0);
    all.chunk_by(|a, b| a.0 == b.0 && b.1 - a.1 <= pause).map(<[_]>::to_vec).collect()
}

/// By key and the start of the window.
fn windows(all: &[Record], size: i64) -> BTreeMap<(u8, i64), Vec<Record>> {
    let mut windows = BTreeMap::<_, Vec<_>>::new();
    all.iter().for_each(|it| windows.entry((it.0, it.1 / size * size)).or_default().push(*it));
    windows
}

fn sum(records: &[Record]) -> i64 {
    records.iter().map(value).sum()
}

fn last_watermark(all: &[Record]) -> i64 {
    all[all.len() - 1].1 - LAG as i64
}

/// Sessions in which each record's value says how long to wait.
struct Visits;

impl WindowAssigner for Visits {
    type Record = Record;
    const MERGES: bool = true;

    fn assign(&self, it: &Record, ts: Timestamp) -> impl IntoIterator<Item = Range<Timestamp>> {
        Some(ts..at(it.1 + 1 + value(it) % 9))
    }
}

/// Fires five seconds after a window's first record, and purges at each large value.
struct Soon;

impl Trigger<Record> for Soon {
    type State = bool;

    fn on_record(&self, has_begun: &mut bool, record: &Record, cx: &mut TriggerContext) {
        if !std::mem::replace(has_begun, true) {
            cx.set_timer(at(record.1 + 5));
        }
        if record.2 > 90 {
            cx.fire_and_purge();
        }
    }
}

const CASES: &[Case] = &[
    Case {
        name: "running, for each record",
        build: |it| {
            let running = it.key_by(|it| it.0).running().time_to_live(secs(9));
            let sums = running.aggregate(|a| (a.sum(value), a.last(|it| it.1))).id("own");
            sums.map(|(key, (sum, time))| (key, time, vec![sum]))
        },
        model: |all| {
            let sums = |run: Vec<Record>| {
                (0..run.len()).map(move |n| (run[n].0, run[n].1, vec![sum(&run[..=n])]))
            };
            runs(all, 9).into_iter().flat_map(sums).collect()
        },
    },
    Case {
        name: "running, at an interval",
        build: |it| {
            let running = it.key_by(|it| it.0).running().every(secs(25)).time_to_live(secs(9));
            let sums = running.aggregate(|a| (a.sum(value), a.last(|it| it.1))).id("own");
            sums.map(|(key, (sum, time))| (key, time, vec![sum]))
        },
        model: |all| {
            let mut rows = Vec::new();
            for run in runs(all, 9) {
                let is_last =
                    |n: &usize| run.get(n + 1).is_none_or(|it| it.1 / 25 > run[*n].1 / 25);
                let lasts = (0..run.len()).filter(is_last);
                rows.extend(lasts.map(|n| (run[n].0, run[n].1, vec![sum(&run[..=n])])));
            }
            rows
        },
    },
    Case {
        name: "rolling range",
        build: |it| {
            let rolling = it.key_by(|it| it.0).rolling(secs(15)).aggregate(|a| {
                let left = a.filter(is_left, a.sum(value));
                (left, a.max(value), a.count_distinct(|it| it.2 % 5))
            });
            let row = |(it, (left, max, distinct)): (Record, (Option<i64>, _, u64))| {
                (it.0, it.1, vec![value(&it), left.unwrap_or(-1), max, distinct as i64])
            };
            rolling.id("own").map(row)
        },
        model: |all| {
            let row = |it: &Record| {
                let near = all.iter().filter(|near| near.0 == it.0);
                let near = near.filter(|near| (it.1 - 15..=it.1).contains(&near.1));
                let left = near.clone().filter(|it| is_left(it)).map(value).reduce(|a, b| a + b);
                let distinct = BTreeSet::from_iter(near.clone().map(|it| it.2 % 5)).len();
                let max = near.map(value).max().unwrap();
                (it.0, it.1, vec![value(it), left.unwrap_or(-1), max, distinct as i64])
            };
            all.iter().map(row).collect()
        },
    },
    Case {
        name: "rolling records",
        build: |it| {
            let rolling = it.key_by(|it| it.0).rolling_records(4).time_to_live(secs(12));
            rolling.aggregate(|a| a.sum(value)).id("own").map(|(it, sum)| (it.0, it.1, vec![sum]))
        },
        model: |all| {
            let sums = |run: Vec<Record>| {
                (0..run.len()).map(move |n| (run[n].0, run[n].1, vec![sum(&run[n.max(3) - 3..=n])]))
            };
            runs(all, 12).into_iter().flat_map(sums).collect()
        },
    },
    Case {
        name: "as-of join",
        build: |it| {
            let (records, table) = sides(it);
            let join = records.key_by(|it| it.0).as_of_join(table.key_by(|it| it.0));
            let rows = join.max_age(secs(11)).delete_if(|row| row.2 > 80).left_outer().id("own");
            rows.map(|(it, row)| (it.0, it.1, [it].iter().chain(&row).map(value).collect()))
        },
        model: |all| {
            let row = |it: &Record| {
                let row = all.iter().rfind(|row| !is_left(row) && row.0 == it.0 && row.1 <= it.1);
                let row = row.filter(|row| row.2 <= 80 && it.1 - row.1 <= 11);
                (it.0, it.1, [it].into_iter().chain(row).map(value).collect())
            };
            all.iter().filter(|it| is_left(it)).map(row).collect()
        },
    },
    Case {
        name: "join with a time to live",
        build: |it| {
            let (left, right) = sides(it);
            let join = left.key_by(|it| it.0).join(right.key_by(|it| it.0)).time_to_live(secs(6));
            join.inner().id("own").map(|(a, b)| (a.0, a.1, vec![value(&a), b.1, value(&b)]))
        },
        model: |all| {
            let pairs = all.iter().flat_map(|a| all.iter().map(move |b| (a, b)));
            let pairs = pairs.filter(|(a, b)| is_left(a) && !is_left(b) && a.0 == b.0);
            let pairs = pairs.filter(|(a, b)| (a.1 - b.1).abs() <= 6);
            pairs.map(|(a, b)| (a.0, a.1, vec![value(a), b.1, value(b)])).collect()
        },
    },
    Case {
        name: "join until a record's bound",
        build: |it| {
            let (left, right) = sides(it);
            let until = |it: &Record| at(it.1 + value(it) % 20 - 3);
            let join = left.key_by(|it| it.0).join_until(right.key_by(|it| it.0), until);
            let best = join.aggregate(|a| a.max_with_ties(|it| it.2 / 30, value)).id("own");
            best.map(|(it, best)| {
                (it.0, it.1, [vec![value(&it)], best.unwrap_or_default()].concat())
            })
        },
        model: |all| {
            let row = |it: &Record| {
                let times = it.1..=it.1 + value(it) % 20 - 3;
                let near =
                    all.iter().filter(|b| !is_left(b) && b.0 == it.0 && times.contains(&b.1));
                let best = near.clone().map(|it| it.2 / 30).max();
                let best = near.filter(|it| Some(it.2 / 30) == best);
                (it.0, it.1, [it].into_iter().chain(best).map(value).collect())
            };
            all.iter().filter(|it| is_left(it)).map(row).collect()
        },
    },
    Case {
        name: "broadcast",
        build: |it| {
            let (records, updates) = sides(it);
            let hash =
                updates.broadcast(0, |hash: &mut i64, it| *hash = (*hash * 7 + value(&it)) % 997);
            records.join_broadcast(hash, |it, hash| Some((it.0, it.1, vec![value(&it), *hash])))
        },
        model: |all| {
            let row = |it: &Record| {
                let updates = all.iter().filter(|update| !is_left(update) && update.1 <= it.1);
                (
                    it.0,
                    it.1,
                    vec![value(it), updates.fold(0, |hash, it| (hash * 7 + value(it)) % 997)],
                )
            };
            all.iter().filter(|it| is_left(it)).map(row).collect()
        },
    },
    Case {
        name: "pattern",
        build: |it| {
            let first = it.key_by(|it| it.0).pattern("first", is_left);
            let rise = first.followed_by("rise", |_| true);
            let rise =
                rise.and(|it, so_far| so_far.first("first").is_some_and(|first| it.2 > first.2));
            let found = rise.not_followed_by(|it| it.2 < 10).within(secs(14)).matches().id("own");
            found.map(|it| {
                let first = it.records[0].1;
                (first.0, first.1, it.records.iter().map(|(_, it)| value(it)).collect())
            })
        },
        model: |all| {
            let row = |(n, it): (usize, &Record)| {
                let mut later = all[n + 1..].iter().filter(|b| b.0 == it.0 && b.1 < it.1 + 14);
                let rise = later.find(|later| later.2 > it.2).filter(|_| is_left(it))?;
                later.all(|it| it.2 >= 10).then(|| (it.0, it.1, vec![value(it), value(rise)]))
            };
            all.iter().enumerate().filter_map(row).collect()
        },
    },
    Case {
        name: "windows that merge",
        build: |it| {
            let sums = it.key_by(|it| it.0).window(Visits).aggregate(|a| a.sum(value)).id("own");
            sums.map(|it| (it.key, it.start.as_secs(), vec![it.end.as_secs(), it.value]))
        },
        model: |all| {
            let mut rows = Vec::<Row>::new();
            for it in runs(all, i64::MAX).concat() {
                let end = it.1 + 1 + value(&it) % 9;
                match rows.last_mut().filter(|row| row.0 == it.0 && it.1 < row.2[0]) {
                    Some((.., row)) => *row = vec![row[0].max(end), row[1] + value(&it)],
                    None => rows.push((it.0, it.1, vec![end, value(&it)])),
                }
            }
            rows
        },
    },
    Case {
        name: "trigger",
        build: |it| {
            let windows = it.key_by(|it| it.0).window(Tumbling::of(secs(30))).trigger(Soon);
            let sums = windows.aggregate(|a| a.sum(value)).id("own");
            sums.map(|it| (it.key, it.start.as_secs(), vec![it.value]))
        },
        model: |all| {
            let mut rows = Vec::new();
            for ((key, start), records) in windows(all, 30) {
                let (timer, mut held) = (records[0].1 + 5, Vec::new());
                let has_timer = timer < (start + 30).min(last_watermark(all));
                for (n, it) in records.iter().enumerate() {
                    held.push(*it);
                    let next = records.get(n + 1).map(|next| next.1);
                    // A record after the timer brings it about, also at the end of the input.
                    let is_due = it.1 <= timer && next.map_or(has_timer, |next| next > timer);
                    if it.2 > 90 || is_due || next.is_none() {
                        rows.push((key, start, vec![sum(&held)]));
                    }
                    held.retain(|_| it.2 <= 90);
                }
            }
            rows
        },
    },
    Case {
        name: "time for each key",
        build: |it| {
            let windows = it.key_by(|it| it.0).window(Sliding::of(secs(20), secs(20)));
            let sums = windows.time_per_key(secs(3), secs(30)).aggregate(|a| a.sum(value));
            sums.id("own").map(|it| (it.key, it.start.as_secs(), vec![it.value]))
        },
        model: |all| {
            windows(all, 20).iter().map(|(it, all)| (it.0, it.1, vec![sum(all)])).collect()
        },
    },
    Case {
        name: "top keys",
        build: |it| {
            let counts =
                it.key_by(|it| it.0).window(Tumbling::of(secs(10))).aggregate(|a| a.count());
            let top = counts.id("counts").top_keys(2).id("own");
            top.map(|it| (0, it.start.as_secs(), it.value.iter().map(|it| it.0.into()).collect()))
        },
        model: |all| {
            let mut ranked = Vec::from_iter(windows(all, 10));
            ranked.sort_by_key(|((key, start), all)| (*start, -(all.len() as i64), *key));
            let top = |all: &[((u8, i64), _)]| all.iter().take(2).map(|it| it.0.0.into()).collect();
            ranked.chunk_by(|a, b| a.0.1 == b.0.1).map(|all| (0, all[0].0.1, top(all))).collect()
        },
    },
    Case {
        name: "filled gaps",
        build: |it| {
            let counts =
                it.key_by(|it| it.0).window(Tumbling::of(secs(10))).aggregate(|a| a.count());
            let filled = counts.id("counts").fill_gaps(secs(20), |before| before + 100).id("own");
            filled.map(|it| (it.key, it.start.as_secs(), vec![it.value as i64]))
        },
        model: |all| {
            let (windows, mut rows) = (windows(all, 10), Vec::new());
            for (&(key, start), records) in &windows {
                let is_own = |n: &i64| *n == 0 || !windows.contains_key(&(key, start + 10 * n));
                let has_later = |n| windows.contains_key(&(key, start + 10 * n));
                let has_begun = |n: &i64| {
                    *n == 0 || start + 10 * n <= last_watermark(all) || (*n..9).any(has_later)
                };
                let own = (0..3).take_while(is_own).take_while(has_begun);
                rows.extend(
                    own.map(|n| (key, start + 10 * n, vec![records.len() as i64 + 100 * n])),
                );
            }
            rows
        },
    },
    Case {
        name: "silences",
        build: |it| {
            let silences = it.key_by(|it| it.0).silences(secs(10)).id("own");
            silences.map(|(key, since)| (key, since.as_secs(), vec![]))
        },
        model: |all| {
            let lasts = runs(all, 10).into_iter().map(|run| run[run.len() - 1]);
            let resumes = |it: &Record| all.iter().any(|later| later.0 == it.0 && later.1 > it.1);
            let lasts = lasts.filter(|it| it.1 + 10 < last_watermark(all) || resumes(it));
            lasts.map(|it| (it.0, it.1, vec![])).collect()
        },
    },
];

#[test]
#[expect(clippy::print_stdout, reason = "it names the case that panics")]
fn every_operator_agrees_with_its_model() {
    for (case, seed) in CASES.iter().flat_map(|case| (0..8).map(move |seed| (case, seed))) {
        let mut random = Rng::with_seed(seed);
        // All records of one time are in one partition, whose order settles ties.
        let (count, keys) = (random.i64(1..4), random.u8(1..9));
        let mut partitions = vec![Vec::new(); count as usize];
        for n in 0..200 {
            let time = n + random.i64(0..=LAG as i64);
            partitions[(time % count) as usize].push((random.u8(..keys), time, random.u64(1..99)));
        }
        let mut sorted = partitions.concat();
        sorted.sort_by_key(|it| it.1);
        let setting = (random.usize(1..=5), [Some(1), Some(7), None][seed as usize % 3], seed);
        // The test runner shows it only if this fails.
        println!("{}, {setting:?}", case.name);
        let found = with_crashes(setting, &|it| (case.build)(timed(it, "in", &partitions)));
        let expected = BTreeSet::from_iter((case.model)(&sorted));
        let first_difference = found.symmetric_difference(&expected).next();
        let is_found = first_difference.map(|row| (row, found.contains(row)));
        assert_eq!(is_found, None);
    }
}

#[test]
fn no_state_grows_while_keys_come_and_go() {
    let records = [(0..2_500).map(|n| ((n / 10) as u8, n, n as u64 * 37 % 99)).collect()];
    for case in CASES {
        let pipeline = Pipeline::new().workers(1).batch_size(8);
        (case.build)(timed(&pipeline, "in", &records)).discard();
        let (mut job, mut most) = (TestJob::builder().seed(1).start(pipeline).unwrap(), 0);
        while (0..20).all(|_| job.step().unwrap()) {
            let operators = job.snapshot().operators;
            let held = operators.iter().map(|it| it.keys + it.waiting_records).sum();
            // What is combined before the exchange counts only as open windows.
            most = most.max(held).max(operators.iter().any(|it| it.open_windows > 0).into());
        }
        assert!((1..150).contains(&most), "{} held {most} keys and records", case.name);
    }
}
