//! A disk in memory for checkpoints, which can fail and lose power.

use std::collections::BTreeMap;
use std::fmt;
use std::io::{self, Cursor, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use fastrand::Rng;
use highwater_core::Checkpoints;
use highwater_core::plumbing::{Directory, Disk, Files as SegmentFiles, ReadAt};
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
            power_cuts: 0,
            faults: Faults::None,
            rng: Rng::with_seed(seed),
        })))
    }

    /// Settings that keep checkpoints here, and take none on an interval.
    pub fn checkpoints(&self) -> Checkpoints {
        Checkpoints::new("test storage").every(None).on_disk(Arc::new(Mount(self.clone())))
    }

    pub(super) fn segment_files(&self) -> Arc<dyn SegmentFiles> {
        let machine = self.0.lock();
        Arc::new(Segments {
            storage: self.clone(),
            job: machine.locks_taken,
            power_cuts: machine.power_cuts,
        })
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
        machine.power_cuts += 1;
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
    power_cuts: u64,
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

    fn write(&mut self, name: &str, mut bytes: Vec<u8>) -> io::Result<()> {
        self.attempt("create a file")?;
        let outcome =
            (self.attempt("write")).inspect_err(|_| bytes.truncate(self.rng.usize(..=bytes.len())));
        self.change(None, Some((name, File { bytes: bytes.into(), is_synced: false })));
        outcome
    }

    fn sync_file(&mut self, name: &str) -> io::Result<()> {
        self.attempt("sync a file")?;
        let bytes = self.file(name)?.bytes;
        let added = self.unsynced.iter_mut().filter_map(|it| Some(&mut it.added.as_mut()?.1));
        let all = self.files.values_mut().chain(self.durable.values_mut()).chain(added);
        all.filter(|file| Arc::ptr_eq(&file.bytes, &bytes)).for_each(|file| file.is_synced = true);
        Ok(())
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.file(name)?;
        self.attempt_effect("remove", |machine| machine.change(Some(name), None))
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
        Ok(Box::new(Opened { storage: self.0.clone(), lock: machine.holder }))
    }

    fn share(&self, _: &Path) -> io::Result<Box<dyn Directory>> {
        Ok(Box::new(Opened { storage: self.0.clone(), lock: None }))
    }

    fn segments(&self, _: &Path) -> io::Result<Arc<dyn SegmentFiles>> {
        Ok(self.0.segment_files())
    }
}

/// The segments of the job that held the lock when this was made.
#[derive(Clone, Debug)]
struct Segments {
    storage: TestStorage,
    job: u64,
    power_cuts: u64,
}

impl Segments {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let is_alive = |it: &MutexGuard<'_, Machine>| {
            (it.locks_taken, it.power_cuts) == (self.job, self.power_cuts)
        };
        Some(self.storage.0.lock())
            .filter(is_alive)
            .ok_or_else(|| io::Error::other("simulated power cut"))
    }
}

impl SegmentFiles for Segments {
    fn create(&self, name: &str) -> io::Result<Box<dyn Write>> {
        Ok(Box::new(Segment { files: self.clone(), name: name.into(), bytes: Vec::new() }))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn ReadAt>> {
        self.machine()?.file(name)?;
        Ok(Box::new(Segment { files: self.clone(), name: name.into(), bytes: Vec::new() }))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.machine()?.remove(name)
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new("test storage").join(name)
    }
}

struct Segment {
    files: Segments,
    name: String,
    /// While it is written.
    bytes: Vec<u8>,
}

impl Write for Segment {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.files.machine()?.write(&self.name, std::mem::take(&mut self.bytes))
    }
}

impl ReadAt for Segment {
    fn sync(&self) -> io::Result<()> {
        self.files.machine()?.sync_file(&self.name)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let mut machine = self.files.machine()?;
        machine.attempt("read")?;
        machine
            .file(&self.name)?
            .bytes
            .get(offset as usize..)
            .unwrap_or_default()
            .read_exact(buffer)
    }
}

struct Opened {
    storage: TestStorage,
    lock: Option<u64>,
}

impl Opened {
    fn machine(&self) -> io::Result<MutexGuard<'_, Machine>> {
        let machine =
            Some(self.storage.0.lock()).filter(|it| self.lock.is_none() || it.holder == self.lock);
        machine.ok_or_else(|| io::Error::other("simulated power cut"))
    }
}

impl Directory for Opened {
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
        machine.write(name, pieces.concat()).and_then(|()| machine.sync_file(name))
    }

    fn rename(&mut self, from: &str, to: &str) -> io::Result<()> {
        let mut machine = self.machine()?;
        let file = machine.file(from)?;
        machine.attempt_effect("rename", |machine| machine.change(Some(from), Some((to, file))))
    }

    fn remove(&mut self, name: &str) -> io::Result<()> {
        self.machine()?.remove(name)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.machine()?.attempt_effect("sync the directory", Machine::sync)
    }
}

impl Drop for Opened {
    fn drop(&mut self) {
        if self.lock.is_some()
            && let Ok(mut machine) = self.machine()
        {
            machine.holder = None;
        }
    }
}
