//! What checkpoints write, how long they hold up a worker, and how soon a restore gives results.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use highwater::sources::PushHandle;
use highwater::{BoxError, Checkpoints, Job, Pipeline, sources};
use serde_json::json;

use crate::input::{self, Key, Value};
use crate::{Setup, WORKERS, from_proc, size_of_folder};

const ROUNDS: u64 = 60;
/// Keys from here on have no state. Their records only show when a worker gets to them.
const PROBES: u64 = u64::MAX - 63;

static HANDLED: AtomicU64 = AtomicU64::new(0);
/// In microseconds.
static LONGEST_WAIT: AtomicU64 = AtomicU64::new(0);

struct Running {
    job: Job,
    /// Each key with when it was sent, if it is a probe.
    input: PushHandle<(Key, Option<u64>)>,
    started: Instant,
}

fn start(setup: &Setup<'_>, workers: usize) -> Result<Running, BoxError> {
    let checkpoints = Checkpoints::new(setup.folder).every(None);
    let pipeline = Pipeline::new().workers(workers).memory(setup.memory).checkpoints(checkpoints);
    let ((input, source), started) = (sources::push(16_384), Instant::now());
    let keyed = pipeline.source(source).id("input").key_by_ref(|it: &(Key, Option<u64>)| &it.0);
    let results = keyed.process::<Value, ()>(move |value, (key, sent), _| {
        match sent {
            Some(sent) => {
                _ = LONGEST_WAIT.fetch_max(started.elapsed().as_micros() as u64 - sent, Relaxed)
            }
            None => _ = input::add(value.get_or_insert_with(|| input::new_value(&key)), 1),
        }
        HANDLED.fetch_add(u64::from(sent.is_none()), Relaxed);
        Ok(())
    });
    results.id("values").discard();
    Ok(Running { job: pipeline.spawn()?, input, started })
}

impl Running {
    fn update(&self, numbers: impl Iterator<Item = u64>) -> Result<(), BoxError> {
        let mut goal = HANDLED.load(Relaxed);
        let records = numbers.map(|number| (input::key(number), None)).inspect(|_| goal += 1);
        self.input.send_all(records).map_err(|_| "the job has stopped")?;
        while HANDLED.load(Relaxed) < goal {
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(())
    }

    /// Sends probes until it is complete. Returns its new bytes and the probes' longest wait.
    fn checkpoint(&self) -> Result<(u64, u64), BoxError> {
        let handle = self.job.handle();
        let before = handle.report().last_checkpoint();
        LONGEST_WAIT.store(0, Relaxed);
        handle.request_checkpoint();
        while handle.report().last_checkpoint() == before {
            let sent = Some(self.started.elapsed().as_micros() as u64);
            let probes = (PROBES..=u64::MAX).map(|number| (input::key(number), sent));
            self.input.send_all(probes).map_err(|_| "the job has stopped")?;
            std::thread::sleep(Duration::from_micros(500));
        }
        let written = handle.snapshot().last_checkpoint.map_or(0, |it| it.written_bytes);
        Ok((written, LONGEST_WAIT.load(Relaxed)))
    }
}

pub fn measure(setup: &Setup<'_>) -> Result<serde_json::Value, BoxError> {
    let (running, changed) = (start(setup, WORKERS)?, setup.keys / 100);
    running.update(0..setup.keys)?;
    let (mut rounds, mut peak_disk) = (vec![running.checkpoint()?], 0);
    let written_before = from_proc("io", "wchar:")?;
    for round in 0..ROUNDS {
        running.update((0..changed).map(|index| index * 100 + round))?;
        rounds.push(running.checkpoint()?);
        peak_disk = peak_disk.max(size_of_folder(setup.folder));
    }
    let all_written = from_proc("io", "wchar:")? - written_before;
    running.job.stop()?;

    let mut restores = Vec::new();
    for workers in [WORKERS, WORKERS + 1] {
        let running = start(setup, workers)?;
        running.update(0..64)?;
        restores.push(running.started.elapsed().as_secs_f64());
        running.job.cancel()?;
    }
    let (new_bytes, pauses): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
    Ok(json!({
        "changed_bytes": changed * (size_of::<Key>() + size_of::<Value>()) as u64,
        "new_bytes": new_bytes[1..], "all_written": all_written, "pause_micros": pauses,
        "restore_seconds": restores, "peak_disk": peak_disk,
    }))
}
