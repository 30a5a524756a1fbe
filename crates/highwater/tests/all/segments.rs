//! The files of large state: what checkpoints write, when files go, and what faults do.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU8, Ordering};

use fastrand::Rng;
use highwater::testing::{TestInput, TestJob, TestOutput, TestStorage};
use highwater::{Checkpoints, Error, Key, ListState, Pipeline, sinks, sources};
use serde::{Deserialize, Serialize};

use crate::support::{output, peak_bytes, with_deadline};

/// Sets or removes a key's value, and gives the one that it had.
struct Table<K> {
    input: TestInput<(K, Option<String>)>,
    old: TestOutput<Option<String>>,
    job: TestJob,
}

impl<K: Key> Table<K> {
    fn start(checkpoints: Checkpoints, workers: usize, memory: u64) -> Result<Self, Error> {
        let pipeline = Pipeline::new().workers(workers).memory(memory).batch_size(64);
        let pipeline = pipeline.checkpoints(checkpoints.every(None).discard_state("input"));
        let input = TestInput::<(K, Option<String>)>::new();
        let keyed =
            pipeline.source(input.source().without_time()).id("input").key_by_ref(|it| &it.0);
        let old = keyed.process(|value: &mut Option<String>, (_, new), cx| {
            cx.emit(std::mem::replace(value, new));
            Ok(())
        });
        let old = output(old.id("table"));
        Ok(Self { input, old, job: TestJob::new(pipeline)? })
    }

    fn set_all(
        &mut self,
        entries: impl IntoIterator<Item = (K, Option<String>)>,
    ) -> Result<Vec<Option<String>>, Error> {
        entries.into_iter().for_each(|entry| self.input.send(entry));
        self.job.poll().map(|()| self.old.take())
    }
}

fn entries(
    keys: impl IntoIterator<Item = u32>,
    round: u32,
) -> impl Iterator<Item = (u32, Option<String>)> {
    keys.into_iter().map(move |key| (key, Some(format!("{key:050}{round:050}"))))
}

fn segments(folder: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension().is_some_and(|it| it == "hws")).collect()
}

/// Many have the same hash, and those that differ only in case are equal.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Odd(String);

impl PartialEq for Odd {
    fn eq(&self, other: &Self) -> bool {
        self.0.eq_ignore_ascii_case(&other.0)
    }
}

impl Eq for Odd {}

impl Hash for Odd {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0[1..self.0.len() - 1].hash(hasher);
    }
}

#[test]
fn the_store_is_a_map_through_eviction_checkpoints_crashes_and_rescaling() {
    for seed in 0..12 {
        let (mut random, storage) = (Rng::with_seed(seed), TestStorage::with_seed(seed));
        let mut durable = BTreeMap::new();
        for _ in 0..6 {
            let memory = [0, 5_000, 30_000, 200_000][random.usize(..4)];
            let mut table =
                Table::start(storage.checkpoints(), random.usize(1..5), memory).unwrap();
            let (mut model, mut pending) = (durable.clone(), None);
            for turn in 0..400 {
                let (key, value) =
                    (random.u16(..150), (random.u8(..4) > 0).then(|| turn.to_string()));
                let spelled = Odd(format!("{}{key}", if random.bool() { 'k' } else { 'K' }));
                table.input.send((spelled, value.clone()));
                let old = if let Some(value) = value {
                    model.insert(key, value)
                } else {
                    model.remove(&key)
                };
                let mut found = Vec::new();
                while found.is_empty() && table.job.step().unwrap() {
                    found = table.old.take();
                }
                assert_eq!(found, [old], "seed {seed}");
                // The next records change keys that this checkpoint has yet to write.
                if pending.is_none() && random.u8(..40) == 0 {
                    table.job.poll().unwrap();
                    table.job.request_checkpoint();
                    let before = table.job.report().last_checkpoint();
                    (0..8).for_each(|_| _ = table.job.step().unwrap());
                    pending = Some((before, model.clone()));
                }
                if turn % 7 == 0 || turn == 399 {
                    table.job.poll().unwrap();
                }
                let now = table.job.report().last_checkpoint();
                if let Some((_, saved)) = pending.take_if(|(before, _)| *before != now) {
                    durable = saved;
                }
            }
        }
    }
}

#[test]
fn a_checkpoint_writes_what_has_changed_and_files_go_when_none_needs_them() {
    let folder = tempfile::tempdir().unwrap();
    let mut table = Table::start(Checkpoints::new(folder.path()).keep(2), 2, 4 << 20).unwrap();
    table.set_all(entries(0..10_000, 0)).unwrap();
    table.job.checkpoint().unwrap();
    let whole = table.job.snapshot().last_checkpoint.unwrap().bytes;
    let mut written = Vec::new();
    for round in 1..=30 {
        let changed = if round <= 10 { 100 } else { 5_000 };
        table
            .set_all(entries((0..changed).map(|n| (n * 7 + round * 331) % 10_000), round))
            .unwrap();
        table.job.checkpoint().unwrap();
        written.push(table.job.snapshot().last_checkpoint.unwrap().written_bytes);
    }
    // One that follows a merge also has the merged file.
    let small = written[..10].iter().filter(|&&bytes| bytes < whole / 60).count();
    assert!(whole > 1_000_000 && small >= 8, "{whole}, then {written:?}");
    let on_disk: u64 = segments(folder.path()).iter().map(|it| it.metadata().unwrap().len()).sum();
    assert!(on_disk < 6 * whole, "{on_disk} bytes for {whole}");

    drop(table);
    let stray = folder.path().join("segment-00000000000000ff-1.hws");
    fs::write(&stray, "of a job that was killed").unwrap();
    let mut table = Table::<u32>::start(Checkpoints::new(folder.path()), 3, 4 << 20).unwrap();
    table.job.poll().unwrap();
    let operator = table.job.snapshot().operators.remove(2);
    assert!(operator.memory_bytes < 10_000 && operator.keys.abs_diff(10_000) < 10, "{operator:?}");
    assert!(!stray.exists());
    assert_eq!(table.set_all(entries(0..10_000, 0)).unwrap().iter().flatten().count(), 10_000);
    let operator = table.job.snapshot().operators.remove(2);
    assert_eq!((operator.lookups, operator.misses), (10_000, 10_000));
}

#[test]
fn a_key_type_whose_hash_has_changed_restores() {
    static VERSION: AtomicU8 = AtomicU8::new(0);

    #[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
    struct Id(u32);

    impl Hash for Id {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            (self.0, VERSION.load(Ordering::Relaxed)).hash(hasher);
        }
    }

    let storage = TestStorage::new();
    for round in 0..3 {
        VERSION.store(round as u8, Ordering::Relaxed);
        let mut table = Table::start(storage.checkpoints(), 2, 20_000).unwrap();
        let old =
            table.set_all(entries(0..500, round).map(|(key, value)| (Id(key), value))).unwrap();
        assert_eq!(old.iter().flatten().count(), if round == 0 { 0 } else { 500 });
        table.job.stop().unwrap();
    }
}

#[test]
fn a_damaged_segment_fails_the_job_and_names_the_checkpoints_that_share_it() {
    let folder = tempfile::tempdir().unwrap();
    let start = |checkpoints| Table::<u32>::start(checkpoints, 1, 1 << 20);
    let mut table = start(Checkpoints::new(folder.path())).unwrap();
    for keys in [0..1, 0..2_000, 0..1] {
        table.set_all(entries(keys, 0)).unwrap();
        table.job.checkpoint().unwrap();
    }
    drop(table);
    let largest =
        segments(folder.path()).into_iter().max_by_key(|it| it.metadata().unwrap().len()).unwrap();
    let (whole, name) =
        (fs::read(&largest).unwrap(), largest.file_name().unwrap().to_str().unwrap());

    fs::write(&largest, &whole[1..]).unwrap();
    let error = start(Checkpoints::new(folder.path())).err().unwrap().to_string();
    assert!(error.contains(&format!("{name}, which 2 checkpoints share")), "{error}");

    let mut damaged = whole.clone();
    damaged[whole.len() * 3 / 4] ^= 1;
    fs::write(&largest, damaged).unwrap();
    let mut table = start(Checkpoints::new(folder.path())).unwrap();
    let error = table.set_all(entries(0..2_000, 1)).unwrap_err().to_string();
    assert!(error.contains(name) && error.contains("checkpoints 2, 3 share it"), "{error}");
    assert!(table.old.take().iter().all(Option::is_some), "a key has passed for a new one");
    drop(table);

    let table = start(Checkpoints::new(folder.path()).allow_fallback()).unwrap();
    assert_eq!(table.job.report().restored_from(), Some(1));
}

#[test]
fn a_failing_disk_fails_the_job_and_leaves_the_last_checkpoint_whole() {
    for operations in (0..120).step_by(7) {
        let storage = TestStorage::new();
        let mut table = Table::start(storage.checkpoints().keep(1), 2, 30_000).unwrap();
        table.set_all(entries(0..300, 0)).unwrap();
        table.job.checkpoint().unwrap();
        storage.fail_after(operations);
        let error = table.set_all(entries(0..300, 1)).unwrap_err().to_string();
        assert!(error.contains("segment-") && error.contains("simulated failure"), "{error}");
        drop(table);
        storage.repair();
        let mut table = Table::start(storage.checkpoints(), 1, 30_000).unwrap();
        let old = table.set_all(entries(0..300, 2)).unwrap();
        assert!(old.into_iter().eq(entries(0..300, 0).map(|it| it.1)), "after {operations}");
    }
}

#[test]
fn memory_stays_near_the_budget_even_for_one_keys_list() {
    const TEXTS: ListState<String> = ListState::new("texts");
    for keys in [1, 40_000] {
        let folder = tempfile::tempdir().unwrap();
        let bytes = peak_bytes(|| {
            let pipeline = Pipeline::new().workers(1).memory(1 << 20).batch_size(128);
            let pipeline = pipeline.checkpoints(Checkpoints::new(folder.path()).every(None));
            let keyed =
                pipeline.source(sources::iter(0..40_000)).id("in").key_by(move |n| n % keys);
            let sums = keyed.process(|_: &mut Option<()>, number, cx| {
                let mut texts = cx.list(&TEXTS)?;
                texts.push(format!("{number:0250}"));
                let sum =
                    (number == 39_999).then(|| texts.iter().map(|it| it.len()).sum::<usize>());
                cx.extend(sum);
                Ok(())
            });
            let sums = output(sums.id("texts"));
            TestJob::new(pipeline).unwrap().poll().unwrap();
            assert_eq!(sums.take(), [250 * 40_000 / keys]);
        });
        assert!(bytes < 3 << 20, "{bytes} bytes for {keys} keys, with 10 MB of text");
    }
}

#[test]
fn on_threads_the_private_directory_goes_at_the_end_and_after_a_crash() {
    with_deadline(|| {
        let folder = tempfile::tempdir().unwrap();
        let names =
            || fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path()).collect::<Vec<_>>();
        let spawn = || {
            let pipeline =
                Pipeline::new().workers(2).memory(100_000).spill_directory(folder.path());
            let (sink, counts) = sinks::channel(1);
            let keyed = pipeline.source(sources::iter(0..40_000)).key_by(|n| n % 20_000);
            keyed.count_window(3).aggregate(|a| a.count()).map(|it| it.value).sink(sink);
            (pipeline.spawn().unwrap(), counts)
        };
        let dead = folder.path().join("highwater-state-00000000000000aa");
        fs::create_dir(&dead).unwrap();
        fs::write(dead.join("lock"), "").unwrap();

        let (first, counts) = spawn();
        assert_eq!(counts.recv(), Some(2));
        let [own] = &names()[..] else { panic!("{:?}", names()) };
        assert!(*own != dead && !segments(own).is_empty());
        #[cfg(unix)]
        assert_eq!(std::os::unix::fs::MetadataExt::mode(&own.metadata().unwrap()) & 0o077, 0);

        // Another job leaves it alone.
        let (second, others) = spawn();
        assert_eq!((others.sum::<u64>(), counts.sum::<u64>()), (40_000, 39_998));
        [first, second].into_iter().for_each(|job| _ = job.join().unwrap());
        assert_eq!(names(), [] as [PathBuf; 0]);
    });
}
