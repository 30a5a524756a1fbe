//! What a job's operators share for their state on disk, and one instance's part of it.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::{Duration, Instant};
use std::{error, fmt};

use foldhash::quality::FixedState;
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::Files;
use crate::budget::{Account, Budget};
use crate::hashing::{KeyHasher, KeyRange};

/// The segments that each kept checkpoint lists.
pub type Sharers = Arc<Mutex<BTreeMap<u64, BTreeSet<String>>>>;

/// State up to this size in memory goes into each checkpoint whole, which takes a few milliseconds.
const SMALL: usize = 8 << 20;

pub struct Spill {
    pub(super) files: Arc<dyn Files>,
    budget: Arc<Budget>,
    /// Tells this process's files from all others in the directory.
    run: u64,
    next: AtomicU64,
    pub(super) open_files: AtomicUsize,
    pub seed: u64,
    pub has_threads: bool,
    /// Present in a job with checkpoints.
    pub sharers: Option<Sharers>,
    pub discarded_fields: Vec<String>,
}

impl Spill {
    pub fn new(files: Arc<dyn Files>, memory: usize, run: u64) -> Self {
        Self {
            files,
            budget: Arc::new(Budget::new(memory)),
            run,
            next: 0.into(),
            open_files: 0.into(),
            seed: 0,
            has_threads: false,
            sharers: None,
            discarded_fields: Vec::new(),
        }
    }

    pub(super) fn new_name(&self) -> String {
        format!("segment-{:016x}-{}.hws", self.run, self.next.fetch_add(1, Relaxed))
    }

    pub(super) fn failure(&self, action: &str, name: &str, cause: io::Error) -> BoxError {
        let advice = match cause.kind() {
            ErrorKind::UnexpectedEof => return self.damage(name),
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => "free some space",
            _ => "check the path, its permissions and the disk",
        };
        let path = self.files.path(name);
        let message =
            format!("cannot {action} state in {path:?}: {cause}; {advice}, and start again");
        Box::new(DiskError { message, cause })
    }

    pub(super) fn damage(&self, name: &str) -> BoxError {
        let lists = self.sharers.iter().flat_map(|all| all.lock().clone());
        let numbers: Vec<_> =
            lists.filter(|(_, names)| names.contains(name)).map(|it| it.0.to_string()).collect();
        let cure =
            "put back a copy, or use `Checkpoints::allow_fallback` to start from one without it";
        let advice = match &numbers[..] {
            [] => "check the disk, and start again".into(),
            [only] => format!("checkpoint {only} needs it, so {cure}"),
            _ => format!("checkpoints {} share it, so {cure}", numbers.join(", ")),
        };
        format!("the state in {:?} is damaged; {advice}", self.files.path(name)).into()
    }
}

/// The run that wrote a file, if it is named as segments are.
pub fn run_of_segment(name: &str) -> Option<u64> {
    let (run, number) = name.strip_prefix("segment-")?.strip_suffix(".hws")?.split_once('-')?;
    let (run, number) = (u64::from_str_radix(run, 16).ok()?, number.parse::<u64>().ok()?);
    (name == format!("segment-{run:016x}-{number}.hws")).then_some(run)
}

#[derive(Debug)]
struct DiskError {
    message: String,
    cause: io::Error,
}

impl fmt::Display for DiskError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl error::Error for DiskError {
    fn source(&self) -> Option<&(dyn error::Error + 'static)> {
        Some(&self.cause)
    }
}

/// One instance of an operator's way to the disk and the budget.
#[derive(Clone)]
pub struct Storage {
    pub(super) spill: Arc<Spill>,
    pub(crate) range: KeyRange,
    /// In nanoseconds.
    waited: Arc<AtomicU64>,
}

impl Storage {
    pub fn new(spill: &Arc<Spill>, (instance, instances): (usize, usize)) -> Self {
        let range = KeyRange::of(instance, instances);
        Self { spill: Arc::clone(spill), range, waited: Arc::default() }
    }

    pub fn hasher(&self) -> KeyHasher {
        KeyHasher::new(self.spill.seed)
    }

    /// An order that belongs to this instance.
    pub fn first_order(&self) -> u64 {
        self.range.first()
    }

    pub fn has_order(&self, order: u64) -> bool {
        self.range.contains(order)
    }

    pub fn account(&self) -> Account {
        Account::new(&self.spill.budget)
    }

    pub(crate) fn discarded_fields(&self) -> &[String] {
        &self.spill.discarded_fields
    }

    pub(crate) fn has_checkpoints(&self) -> bool {
        self.spill.sharers.is_some()
    }

    /// Whether state of this size should reach checkpoints through segments.
    pub fn is_large(&self, bytes: usize) -> bool {
        self.has_checkpoints() && bytes > SMALL.min(self.spill.budget.limit / 8)
    }

    /// A number that no other call gives, in this run or another.
    pub(crate) fn new_id(&self) -> u64 {
        let first = FixedState::with_seed(0).hash_one(self.spill.run);
        first.wrapping_add(self.spill.next.fetch_add(1, Relaxed))
    }

    /// Runs what makes the worker wait for the disk.
    pub(super) fn timed<R>(&self, work: impl FnOnce() -> R) -> R {
        let (started, outcome) = (self.spill.has_threads.then(Instant::now), work());
        self.waited.fetch_add(started.map_or(0, |it| it.elapsed().as_nanos() as u64), Relaxed);
        outcome
    }

    pub fn waited(&self) -> Duration {
        Duration::from_nanos(self.waited.load(Relaxed))
    }
}
