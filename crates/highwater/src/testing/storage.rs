//! A disk in memory for checkpoints, which can fail and lose power.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use highwater_core::Checkpoints;
use highwater_core::plumbing::{Directory, Disk};
use parking_lot::{Mutex, MutexGuard};

/// A checkpoint directory in memory. Clones share it.
///
/// To crash a job, drop its [`TestJob`](super::TestJob) at any step. To restore it, build the
/// pipeline again and start it on the same storage.
#[derive(Clone)]
pub struct TestStorage(Arc<Mutex<Machine>>);

impl TestStorage {
    /// An empty directory on a disk that works.
    pub fn new() -> Self {
        Self::with_seed(0)
    }

    /// The same, with a seed that decides what random failures and power cuts do.
    pub fn with_seed(seed: u64) -> Self {
        Self(Arc::new(Mutex::new(Machine {
            files: Files::new(),
            durable: Files::new(),
            unsynced: Vec::new(),
            holder: None,
            locks_taken: 0,
            faults: Faults::None,
            rng: Rng::with_seed(seed),
        })))
    }

    /// Settings that keep checkpoints here, and take none on an interval.
    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints::new("test storage").every(None).on_disk(Arc::new(Mount(self.clone())))
    }

    /// Makes each read, write, sync, rename and removal fail with this probability, until
    /// [`repair`](Self::repair). One that fails may still have had some or all of its effect.
    pub fn fail_randomly(&self, probability: f64) {
        self.0.lock().faults = Faults::Random(probability);
    }

    /// Lets this many more operations succeed, and fails all after them until
    /// [`repair`](Self::repair). That leaves what a process killed at that point would.
    pub fn fail_after(&self, operations: usize) {
        self.0.lock().faults = Faults::After(operations);
    }

    /// Ends the failures.
    pub fn repair(&self) {
        self.0.lock().faults = Faults::None;
    }

    /// Crashes the machine: whatever was not synced is kept, lost or torn at random. A job that is
    /// still running loses its lock, and can no longer use the storage.
    pub fn cut_power(&self) {
        let machine = &mut *self.0.lock();
        for change in machine.unsynced.drain(..).filter(|_| machine.rng.bool()) {
            change.apply(&mut machine.durable);
        }
        for file in machine.durable.values_mut().filter(|file| !file.is_synced) {
            *file = File { bytes: torn(&file.bytes, &mut machine.rng), is_synced: true };
        }
        machine.files = machine.durable.clone();
        machine.holder = None;
    }

    /// Flips one bit of the latest checkpoint. Returns whether there was one.
    pub fn damage_latest(&self) -> bool {
        let machine = &mut *self.0.lock();
        machine.sync();
        let latest = machine.files.iter_mut().rfind(|(name, _)| name.ends_with(".hw"));
        let Some((_, file)) = latest.filter(|(_, file)| !file.bytes.is_empty()) else {
            return false;
        };
        let bytes = Arc::make_mut(&mut file.bytes);
        bytes[machine.rng.usize(..bytes.len())] ^= 1 << machine.rng.u8(..8);
        machine.sync();
        true
    }
}

impl Default for TestStorage {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for TestStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("TestStorage").field(&self.0.lock().files.keys()).finish()
    }
}

type Files = BTreeMap<String, File>;

#[derive(Clone)]
struct File {
    bytes: Arc<[u8]>,
    is_synced: bool,
}

/// A start of the bytes, perhaps with a hole in it.
fn torn(bytes: &[u8], rng: &mut Rng) -> Arc<[u8]> {
    let length = if rng.bool() { bytes.len() } else { rng.usize(..=bytes.len()) };
    let mut bytes = bytes[..length].to_vec();
    if rng.bool() {
        let start = rng.usize(..=length);
        bytes[start..rng.usize(start..=length)].fill(0);
    }
    bytes.into()
}

/// One atomic change to a directory's names. A rename has both halves.
struct Change {
    removed: Option<String>,
    added: Option<(String, File)>,
}

impl Change {
    fn apply(&self, files: &mut Files) {
        if let Some(name) = &self.removed {
            files.remove(name);
        }
        files.extend(self.added.clone());
    }
}

enum Faults {
    None,
    Random(f64),
    After(usize),
}

struct Machine {
    /// What a process sees.
    files: Files,
    /// The names that are sure to outlast a power cut, and the changes to them since.
    durable: Files,
    unsynced: Vec<Change>,
    holder: Option<u64>,
    locks_taken: u64,
    faults: Faults,
    rng: Rng,
}

impl Machine {
    fn attempt(&mut self, operation: &str) -> io::Result<()> {
        let fails = match &mut self.faults {
            Faults::None => false,
            Faults::Random(probability) => self.rng.f64() < *probability,
            Faults::After(left) => std::mem::replace(left, left.saturating_sub(1)) == 0,
        };
        if fails {
            Err(io::Error::other(format!("simulated failure to {operation}")))
        } else {
            Ok(())
        }
    }

    fn attempt_effect(
        &mut self,
        operation: &str,
        effect: impl FnOnce(&mut Self),
    ) -> io::Result<()> {
        let outcome = self.attempt(operation);
        if outcome.is_ok() || (matches!(self.faults, Faults::Random(_)) && self.rng.bool()) {
            effect(self);
        }
        outcome
    }

    fn file(&self, name: &str) -> io::Result<File> {
        self.files.get(name).cloned().ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn change(&mut self, removed: Option<&str>, added: Option<(&str, File)>) {
        let added = added.map(|(name, file)| (name.to_owned(), file));
        let change = Change { removed: removed.map(str::to_owned), added };
        change.apply(&mut self.files);
        self.unsynced.push(change);
    }

    fn sync(&mut self) {
        self.durable = self.files.clone();
        self.unsynced.clear();
    }
}

/// Keeps the plumbing's trait off the public type.
#[derive(Debug)]
struct Mount(TestStorage);

impl Disk for Mount {
    fn lock(&self, _: &Path) -> io::Result<Box<dyn Directory>> {
        let mut machine = self.0.0.lock();
        if machine.holder.is_some() {
            return Err(ErrorKind::WouldBlock.into());
        }
        machine.locks_taken += 1;
        machine.holder = Some(machine.locks_taken);
        Ok(Box::new(Locked { storage: self.0.clone(), lock: machine.locks_taken }))
    }
}

struct Locked {
    storage: TestStorage,
    lock: u64,
}

impl Locked {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine = Some(self.storage.0.lock()).filter(|it| it.holder == Some(self.lock));
        machine.ok_or_else(|| io::Error::other("simulated power cut"))
    }
}

impl Directory for Locked {
    fn list(&mut self) -> io::Result<Vec<String>> {
        let mut machine = self.machine()?;
        machine.attempt("list")?;
        Ok(machine.files.keys().cloned().collect())
    }

    fn read(&mut self, name: &str) -> io::Result<(Box<dyn Read>, u64)> {
        let mut machine = self.machine()?;
        machine.attempt("read")?;
        let bytes = machine.file(name)?.bytes;
        let length = bytes.len() as u64;
        Ok((Box::new(Cursor::new(bytes)), length))
    }

    fn write(&mut self, name: &str, pieces: &[&[u8]]) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.attempt("create a file")?;
        let mut bytes = pieces.concat();
        let outcome = (machine.attempt("write"))
            .inspect_err(|_| bytes.truncate(machine.rng.usize(..=bytes.len())))
            .and_then(|()| machine.attempt("sync a file"));
        machine
            .change(None, Some((name, File { bytes: bytes.into(), is_synced: outcome.is_ok() })));
        outcome
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.machine()?;
        let file = machine.file(from)?;
        machine.attempt_effect("rename", |machine| machine.change(Some(from), Some((to, file))))
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        let mut machine = self.machine()?;
        machine.file(name)?;
        machine.attempt_effect("remove", |machine| machine.change(Some(name), None))
    }

    fn sync(&mut self) -> io::Result<()> {
        self.machine()?.attempt_effect("sync the directory", Machine::sync)
    }
}

impl Drop for Locked {
    fn drop(&mut self) {
        if let Ok(mut machine) = self.machine() {
            machine.holder = None;
        }
    }
}
