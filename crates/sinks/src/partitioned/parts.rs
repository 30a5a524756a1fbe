//! The files of a partitioned sink on their way: open, closed and published.
//!
//! No descriptor is kept between two writes, so any number of folders can be in use.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::mem;
use std::path::{Path, PathBuf};

use highwater_core::SinkContext;
use highwater_core::plumbing::create_directory;
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};

use super::format::{MakeEncoder, PartEncoder};
use crate::disk::{failed, sync_directory};

const PENDING: &str = ".pending";
/// It tells pending rows that a checkpoint covers from those of a job that never reached one.
const COVERED: &str = ".pending/covered";
/// The bytes that one file, and all together, may have in memory.
const BUFFER: usize = 256 << 10;
const ALL_BUFFERS: usize = 64 << 20;
/// With more, a new one closes another.
const MOST_OPEN: usize = 10_000;

/// The names are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PartsTransaction {
    next_number: u64,
    open: Vec<Part>,
    closed: Vec<Part>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Part {
    /// Empty, or ends with a slash.
    folder: String,
    number: u64,
    length: u64,
    opened: Timestamp,
}

struct Open<T> {
    part: Part,
    encoder: Box<dyn PartEncoder<T>>,
    buffer: Vec<u8>,
    is_synced: bool,
}

impl<T> Open<T> {
    fn in_memory(&self) -> usize {
        self.buffer.len() + self.encoder.held()
    }

    fn write_out(&mut self, path: &Path, syncs: bool) -> io::Result<()> {
        self.is_synced &= self.buffer.is_empty();
        if self.buffer.is_empty() && (self.is_synced || !syncs) {
            return Ok(());
        }
        let mut write = || {
            let mut file =
                File::options().append(true).create_new(self.part.length == 0).open(path)?;
            file.write_all(&self.buffer)?;
            self.part.length += mem::take(&mut self.buffer).len() as u64;
            self.is_synced = syncs;
            if syncs { file.sync_data() } else { Ok(()) }
        };
        write().map_err(|error| failed("write", path, &error))
    }
}

pub(super) struct Parts<T> {
    pub directory: PathBuf,
    extension: &'static str,
    make: MakeEncoder<T>,
    process: usize,
    next_number: u64,
    open: HashMap<String, Open<T>>,
    closed: Vec<Part>,
    in_memory: usize,
}

impl<T> Parts<T> {
    pub fn new(directory: &Path, extension: &'static str, make: MakeEncoder<T>) -> Self {
        let (process, next_number, open, closed, in_memory) = Default::default();
        Self {
            directory: directory.into(),
            extension,
            make,
            process,
            next_number,
            open,
            closed,
            in_memory,
        }
    }

    pub fn first_file(&self) -> PathBuf {
        self.directory.join(format!("part-0.{}", self.extension))
    }

    fn pending(&self, process: usize, part: &Part) -> PathBuf {
        self.directory.join(PENDING).join(format!("{}{}", self.prefix(process), part.number))
    }

    /// Sinks of different formats may share a directory. The extension comes first, so that no
    /// reader's pattern takes a pending file for a whole one.
    fn prefix(&self, process: usize) -> String {
        format!("{}-{process}-", self.extension)
    }

    fn target(&self, process: usize, Part { folder, number, .. }: &Part) -> PathBuf {
        let process = if process == 0 { String::new() } else { format!("{process}-") };
        self.directory.join(format!("{folder}part-{process}{number}.{}", self.extension))
    }

    /// Files of another run would be taken for this one's, or be replaced.
    pub fn require_empty(&self) -> Result<(), BoxError> {
        let entries = match fs::read_dir(&self.directory) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries.map_err(|error| failed("read", &self.directory, &error))?,
        };
        let mut names = entries.flatten().map(|entry| entry.file_name());
        let covered = self.directory.join(COVERED).exists().then(|| PENDING.into());
        match names.find(|name| !name.as_encoded_bytes().starts_with(b".")).or(covered) {
            Some(name) => Err(format!(
                "{:?} already holds {name:?}, and the sink does not start from a checkpoint; empty \
                 that directory, or choose another",
                self.directory
            )
            .into()),
            None => Ok(()),
        }
    }

    /// Leaves the files as they are with this transaction committed.
    pub fn recover(&mut self, process: usize, mut round: PartsTransaction) -> Result<(), BoxError> {
        (self.process, self.next_number) = (process, round.next_number);
        let pending = self.directory.join(PENDING);
        if round.next_number > 0 && !pending.is_dir() {
            let advice = "put it back, or start anew with empty directories";
            return Err(format!(
                "{pending:?} is gone, with rows that the checkpoint covers; {advice}"
            )
            .into());
        }
        create_directory(&pending).map_err(|error| failed("create", &pending, &error))?;
        // Process 0 may have published them while this one was missing, or a later checkpoint that
        // is now damaged.
        let is_published = |part: &Part| {
            !self.pending(process, part).exists()
                && self.target(process, part).metadata().is_ok_and(|it| it.len() >= part.length)
        };
        round.open.retain(|part| !is_published(part));
        self.publish(process, &round.closed)?;
        let mut kept = BTreeSet::new();
        for part in round.open {
            let (path, mut encoder) = (self.pending(process, &part), (self.make)()?);
            encoder.resume(cut_back(&path, &part)?)?;
            kept.insert(path);
            self.open.insert(
                part.folder.clone(),
                Open { part, encoder, buffer: Vec::new(), is_synced: true },
            );
        }
        self.remove_pending(process, &kept)
    }

    /// Publishes all that a missing process had in its transaction.
    pub fn settle(&self, process: usize, round: &mut PartsTransaction) -> Result<(), BoxError> {
        for part in round.open.drain(..) {
            let path = self.pending(process, &part);
            path.exists().then(|| cut_back(&path, &part)).transpose()?;
            round.closed.push(part);
        }
        self.publish(process, &mem::take(&mut round.closed))?;
        self.remove_pending(process, &BTreeSet::new())
    }

    fn remove_pending(&self, process: usize, kept: &BTreeSet<PathBuf>) -> Result<(), BoxError> {
        let (pending, own) = (self.directory.join(PENDING), self.prefix(process));
        for entry in fs::read_dir(&pending).map_err(|error| failed("read", &pending, &error))? {
            let (path, name) = entry.map(|entry| (entry.path(), entry.file_name()))?;
            if name.as_encoded_bytes().starts_with(own.as_bytes()) && !kept.contains(&path) {
                fs::remove_file(&path).map_err(|error| failed("remove", &path, &error))?;
            }
        }
        Ok(())
    }

    pub fn write(
        &mut self,
        folder: &str,
        record: &T,
        roll_at: u64,
        cx: &SinkContext<'_>,
    ) -> Result<(), BoxError> {
        if !self.open.contains_key(folder) {
            if self.open.len() >= MOST_OPEN {
                let any = self.open.extract_if(|_, _| true).next();
                any.into_iter().try_for_each(|(_, open)| self.close(open))?;
            }
            let mut part = Part {
                folder: folder.into(),
                number: self.next_number,
                length: 0,
                opened: cx.now(),
            };
            // After a fallback to an older checkpoint, later files are there already.
            while self.target(self.process, &part).exists() {
                part.number += 1;
            }
            self.next_number = part.number + 1;
            let open = Open { part, encoder: (self.make)()?, buffer: Vec::new(), is_synced: true };
            self.open.insert(folder.into(), open);
        }
        let Some(open) = self.open.get_mut(folder) else { return Ok(()) };
        let before = open.in_memory();
        open.encoder.append(record, cx, &mut open.buffer)?;
        self.in_memory += open.in_memory().saturating_sub(before);
        let is_full = open.part.length + open.in_memory() as u64 >= roll_at;
        if (is_full || open.buffer.len() >= BUFFER)
            && let Some((folder, mut open)) = self.open.remove_entry(folder)
        {
            if is_full {
                return self.close(open);
            }
            self.in_memory = self.in_memory.saturating_sub(open.buffer.len());
            open.write_out(&self.pending(self.process, &open.part), false)?;
            self.open.insert(folder, open);
        }
        if self.in_memory > ALL_BUFFERS { self.write_all_out(false) } else { Ok(()) }
    }

    fn write_all_out(&mut self, syncs: bool) -> Result<(), BoxError> {
        let mut all = mem::take(&mut self.open);
        for open in all.values_mut() {
            open.encoder.flush(&mut open.buffer)?;
            open.write_out(&self.pending(self.process, &open.part), syncs)?;
        }
        (self.open, self.in_memory) = (all, 0);
        Ok(())
    }

    fn close(&mut self, mut open: Open<T>) -> Result<(), BoxError> {
        self.in_memory = self.in_memory.saturating_sub(open.in_memory());
        open.encoder.finish(&mut open.buffer)?;
        open.write_out(&self.pending(self.process, &open.part), true)?;
        self.closed.push(open.part);
        Ok(())
    }

    /// Ends a round. It closes the files that `is_old` picks by when they were opened.
    pub fn prepare(
        &mut self,
        is_old: impl Fn(Timestamp) -> bool,
    ) -> Result<PartsTransaction, BoxError> {
        let old = self.open.extract_if(|_, it| !it.encoder.can_resume() || is_old(it.part.opened));
        old.collect::<Vec<_>>().into_iter().try_for_each(|(_, open)| self.close(open))?;
        self.write_all_out(true)?;
        let pending = self.directory.join(PENDING);
        for folder in
            pending.ancestors().take(3).filter(|_| self.open.len() + self.closed.len() > 0)
        {
            sync_directory(folder).map_err(|error| failed("sync", folder, &error))?;
        }
        let open = self.open.values().map(|open| open.part.clone()).collect();
        Ok(PartsTransaction {
            next_number: self.next_number,
            open,
            closed: mem::take(&mut self.closed),
        })
    }

    pub fn commit(&self, round: &PartsTransaction) -> Result<(), BoxError> {
        let mark = self.directory.join(COVERED);
        if !round.open.is_empty() && !mark.exists() {
            File::create(&mark).map_err(|error| failed("create", &mark, &error))?;
        }
        self.publish(self.process, &round.closed)
    }

    /// Moves closed files into view. One that is no longer pending has been, and may since have been
    /// taken away by its reader.
    fn publish(&self, process: usize, parts: &[Part]) -> Result<(), BoxError> {
        let mut changed = BTreeSet::new();
        for part in parts {
            let (pending, target) = (self.pending(process, part), self.target(process, part));
            if pending.try_exists().map_err(|error| failed("read", &pending, &error))? {
                if target.exists() {
                    return Err(format!("{target:?} is there already; move it away").into());
                }
                let folder = self.directory.join(&part.folder);
                let moved =
                    fs::create_dir_all(&folder).and_then(|()| fs::rename(&pending, &target));
                moved.map_err(|error| failed("create", &target, &error))?;
            }
            changed.extend(Path::new(&part.folder).ancestors().map(|it| self.directory.join(it)));
        }
        changed
            .iter()
            .try_for_each(|it| Ok(sync_directory(it).map_err(|error| failed("sync", it, &error))?))
    }
}

/// Drops what was written after the checkpoint.
fn cut_back(path: &Path, part: &Part) -> Result<File, BoxError> {
    let cut = || {
        let file = File::options().read(true).write(true).open(path)?;
        if file.metadata()?.len() < part.length {
            let advice = "put it back, or start anew with empty directories";
            return Err(io::Error::other(format!(
                "it is shorter than at the checkpoint; {advice}"
            )));
        }
        file.set_len(part.length).and_then(|()| file.sync_data()).map(|()| file)
    };
    Ok(cut().map_err(|error| failed("carry on with", path, &error))?)
}
