//! A file that gets its rows only once a checkpoint covers them.
//!
//! A round's last rows travel in its transaction. Any before them wait in a hidden file beside the
//! output. Two such files take turns, since a round begins before the one before it is committed.

use std::ffi::OsString;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crc32fast::Hasher;
use highwater_core::plumbing::owner_only;
use serde::{Deserialize, Serialize};

use crate::disk::{create_or_keep, failed, sync};

/// How much of each end of the file is checked, so that the cost does not grow with the file.
const EDGE_BYTES: u64 = 4096;

/// The rows of one round, and what the file held before them.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileTransaction {
    /// Lets another process commit it. It is no `PathBuf`, which serde refuses unless it is UTF-8.
    path: OsString,
    before: Extent,
    /// Which of the two hidden files has the first `staged` bytes.
    turn: u8,
    staged: u64,
    #[serde(with = "serde_bytes")]
    rest: Vec<u8>,
    /// Of all the round's bytes.
    checksum: u32,
}

impl FileTransaction {
    /// Commits it to the file that it was made for, and leaves the empty round that follows.
    pub(crate) fn commit_in_place(&mut self) -> io::Result<()> {
        *self = StagedFile::open(self.path.as_ref(), Some(self.clone()))?.prepare(Vec::new())?;
        Ok(())
    }

    fn length(&self) -> u64 {
        self.staged + self.rest.len() as u64
    }

    fn end(&self) -> u64 {
        self.before.length + self.length()
    }

    fn is_in(&self, bytes: impl Read) -> io::Result<bool> {
        let mut summed = Summed::new(io::sink());
        io::copy(&mut bytes.take(self.length()), &mut summed)?;
        Ok((summed.length, summed.hasher.finalize()) == (self.length(), self.checksum))
    }
}

/// The first `length` bytes of a file, known by a checksum of their two ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
struct Extent {
    length: u64,
    edges: u32,
}

impl Extent {
    fn of(file: &File, length: u64) -> io::Result<Self> {
        let (mut summed, edge) = (Summed::new(io::sink()), length.min(EDGE_BYTES));
        for start in [0, length - edge] {
            io::copy(&mut at(file, start)?.take(edge), &mut summed)?;
        }
        Ok(Self { length, edges: summed.hasher.finalize() })
    }

    fn starts(self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.len() >= self.length && Self::of(file, self.length)? == self)
    }
}

pub(crate) struct StagedFile {
    path: PathBuf,
    committed: Extent,
    turn: u8,
    stage: Option<Summed<File>>,
}

impl StagedFile {
    /// Leaves the file as it is with `restored` committed. Without that it must be
    /// [emptied](Self::empty) before the first round ends.
    pub fn open(path: &Path, restored: Option<FileTransaction>) -> io::Result<Self> {
        let action = if restored.is_some() { "carry on with" } else { "create" };
        Self::try_open(path, restored).map_err(|error| failed(action, path, &error))
    }

    fn try_open(path: &Path, restored: Option<FileTransaction>) -> io::Result<Self> {
        if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
            let why = "exactly-once output needs a regular file; give the path of one";
            return Err(io::Error::new(ErrorKind::InvalidInput, why));
        }
        let path = std::path::absolute(path)?;
        let mut this = Self { path, committed: Extent::default(), turn: 0, stage: None };
        match restored {
            Some(round) => this.recover(&round)?,
            None => drop(create_or_keep(&this.path)?),
        }
        (0..2).try_for_each(|turn| this.remove_stage(turn))?;
        Ok(this)
    }

    pub fn empty(&self) -> io::Result<()> {
        let emptied = File::create(&self.path).and_then(|file| sync(&file, &self.path));
        emptied.map_err(|error| failed("create", &self.path, &error))
    }

    /// Adds rows to the round, out of sight.
    pub fn stage(&mut self, rows: &[u8]) -> io::Result<()> {
        let path = self.stage_path(self.turn);
        let mut write = || match &mut self.stage {
            Some(stage) => stage.write_all(rows),
            // A link that someone left under this name is not followed.
            none => {
                let file = owner_only().write(true).create_new(true).open(&path)?;
                none.insert(Summed::new(file)).write_all(rows)
            }
        };
        write().map_err(|error| failed("write", &path, &error))
    }

    /// Ends the round with the rows in `rest`.
    pub fn prepare(&mut self, rest: Vec<u8>) -> io::Result<FileTransaction> {
        let (turn, mut staged, mut hasher) = (self.turn, 0, Hasher::new());
        if let Some(stage) = self.stage.take() {
            let path = self.stage_path(turn);
            sync(&stage.inner, &path).map_err(|error| failed("sync", &path, &error))?;
            (staged, hasher) = (stage.length, stage.hasher);
        }
        hasher.update(&rest);
        self.turn ^= 1;
        let checksum = hasher.finalize();
        let path = self.path.clone().into();
        Ok(FileTransaction { path, before: self.committed, turn, staged, rest, checksum })
    }

    pub fn commit(&mut self, round: &FileTransaction) -> io::Result<()> {
        self.try_commit(round).map_err(|error| failed("write", &self.path, &error))
    }

    fn try_commit(&mut self, round: &FileTransaction) -> io::Result<()> {
        if round.length() == 0 {
            return Ok(());
        }
        let file = self.reopen(round)?;
        if file.metadata()?.len() != round.before.length {
            return Err(changed(&file, round.before.length));
        }
        self.append(&file, round)?;
        self.settle(&file, round)?;
        self.remove_stage(round.turn)
    }

    fn recover(&mut self, round: &FileTransaction) -> io::Result<()> {
        let (file, end) = (self.reopen(round)?, round.end());
        let length = file.metadata()?.len();
        if !round.is_in(at(&file, round.before.length)?)? {
            if length > end || !self.can_repair(&file, round)? {
                return Err(changed(&file, end));
            }
            self.append(&file, round)?;
            return self.settle(&file, round);
        }
        self.rewrite(&file, round)?;
        if length > end {
            // Any file starts with an empty one, and this may be that of another process.
            if end == 0 && round.path != self.path {
                return Err(changed(&file, end));
            }
            tracing::warn!(
                "{:?} has {} bytes more than the checkpoint covers; they are cut off, so that no \
                 row is there twice",
                self.path,
                length - end
            );
            file.set_len(end)?;
        }
        self.settle(&file, round)
    }

    /// Writes the round over itself. After a failed sync the system may serve rows from its cache
    /// that are not on the disk, and report the next sync as a success without writing them.
    fn rewrite(&self, file: &File, round: &FileTransaction) -> io::Result<()> {
        let is_at_hand = match self.rows(round) {
            // The hidden file is removed only after a sync that succeeded.
            Err(error) if error.kind() == ErrorKind::NotFound => false,
            rows => round.length() > 0 && round.is_in(rows?)?,
        };
        if is_at_hand {
            let modified = file.metadata()?.modified();
            self.append(file, round)?;
            // Its contents have not changed. Only its owner may say so.
            let _ = modified.and_then(|modified| file.set_modified(modified));
        }
        Ok(())
    }

    /// By path each time, so that rows never go to a file that has been deleted or replaced.
    fn reopen(&self, round: &FileTransaction) -> io::Result<File> {
        let file = OpenOptions::new().read(true).write(true).open(&self.path);
        let file = file.map_err(|error| match error.kind() {
            ErrorKind::NotFound => io::Error::new(error.kind(), format!("it is gone; {ADVICE}")),
            _ => error,
        })?;
        if round.before.starts(&file)? { Ok(file) } else { Err(changed(&file, round.end())) }
    }

    /// Whether the round's rows are at hand, and the file ends in a part of them.
    fn can_repair(&self, file: &File, round: &FileTransaction) -> io::Result<bool> {
        let rows = match self.rows(round) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(false),
            rows => rows?,
        };
        let found = BufReader::new(at(file, round.before.length)?);
        for (found, wanted) in found.bytes().zip(BufReader::new(rows).bytes()) {
            // After a power cut, blocks that never reached the disk read as zeros.
            if ![0, wanted?].contains(&found?) {
                return Ok(false);
            }
        }
        round.is_in(self.rows(round)?)
    }

    fn append(&self, file: &File, round: &FileTransaction) -> io::Result<()> {
        let copied = io::copy(&mut self.rows(round)?, &mut at(file, round.before.length)?)?;
        if copied < round.length() {
            let stage = self.stage_path(round.turn);
            return Err(io::Error::other(format!("{stage:?} was cut short; {ADVICE}")));
        }
        Ok(())
    }

    /// Syncs even what was found there: the run that wrote it may have died before it could.
    fn settle(&mut self, file: &File, round: &FileTransaction) -> io::Result<()> {
        file.sync_data()?;
        self.committed = Extent::of(file, round.end())?;
        Ok(())
    }

    fn rows<'a>(&self, round: &'a FileTransaction) -> io::Result<Box<dyn Read + 'a>> {
        if round.staged == 0 {
            return Ok(Box::new(&round.rest[..]));
        }
        let path = self.stage_path(round.turn);
        let stage = File::open(&path).map_err(|error| failed("read", &path, &error))?;
        let rows = stage.take(round.staged).chain(&round.rest[..]);
        Ok(Box::new(BufReader::with_capacity(256 * 1024, rows)))
    }

    fn remove_stage(&self, turn: u8) -> io::Result<()> {
        let path = self.stage_path(turn);
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(failed("remove", &path, &error))
            }
            _ => Ok(()),
        }
    }

    fn stage_path(&self, turn: u8) -> PathBuf {
        let mut name = OsString::from(".");
        name.extend(self.path.file_name());
        name.push(format!(".pending-{turn}"));
        self.path.with_file_name(name)
    }
}

const ADVICE: &str = "put it back, or start anew with an empty checkpoint directory";

fn changed(file: &File, expected: u64) -> io::Error {
    let found = file.metadata().map_or(0, |file| file.len());
    io::Error::other(if found < expected {
        format!(
            "it was replaced or cut short: it has {found} bytes, and the checkpoint covers {expected}; {ADVICE}"
        )
    } else {
        format!(
            "it was replaced or changed since the checkpoint, which covers {expected} bytes of it; {ADVICE}"
        )
    })
}

fn at(mut file: &File, offset: u64) -> io::Result<&File> {
    file.seek(SeekFrom::Start(offset)).map(|_| file)
}

/// Counts and sums what it writes.
struct Summed<W> {
    inner: W,
    length: u64,
    hasher: Hasher,
}

impl<W> Summed<W> {
    fn new(inner: W) -> Self {
        Self { inner, length: 0, hasher: Hasher::new() }
    }
}

impl<W: Write> Write for Summed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.length += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file with "one\n" committed, and the next round prepared with another begun behind it.
    fn prepared(path: &Path) -> (StagedFile, [FileTransaction; 2]) {
        let mut file = StagedFile::open(path, None).unwrap();
        file.empty().unwrap();
        let first = file.prepare(b"one\n".into()).unwrap();
        file.commit(&first).unwrap();
        file.stage(b"two\n").unwrap();
        let second = file.prepare(b"three\n".into()).unwrap();
        file.stage(b"never\n").unwrap();
        (file, [first, second])
    }

    const ALL: &str = "one\ntwo\nthree\n";

    #[test]
    fn a_commit_that_was_torn_at_any_byte_is_finished_once() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for (kept, zeros) in (4..=ALL.len()).flat_map(|n| [(n, 0), (n, ALL.len() - n)]) {
            let (_, [_, round]) = prepared(&path);
            assert_eq!(fs::read_to_string(&path).unwrap(), "one\n");
            fs::write(&path, ALL[..kept].to_owned() + &"\0".repeat(zeros)).unwrap();
            for _ in 0..2 {
                StagedFile::open(&path, Some(round.clone())).unwrap();
                assert_eq!(fs::read_to_string(&path).unwrap(), ALL);
                assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
            }
        }
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn a_round_that_may_not_have_been_synced_is_written_again() {
        let written = || {
            let counts = fs::read_to_string("/proc/thread-self/io").unwrap();
            let count = counts.lines().find_map(|line| line.strip_prefix("wchar: "));
            count.unwrap().parse::<u64>().unwrap()
        };
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        // One round has a hidden file, and the other is all in its transaction.
        for (index, text) in [(1, ALL), (0, "one\n")] {
            let round = prepared(&path).1[index].clone();
            fs::write(&path, text).unwrap();
            let (before, length) = (written(), round.length());
            StagedFile::open(&path, Some(round)).unwrap();
            assert_eq!(written() - before, length);
            assert_eq!(fs::read_to_string(&path).unwrap(), text);
        }
    }

    #[test]
    fn an_older_checkpoint_cuts_the_file_back() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let (mut file, [first, second]) = prepared(&path);
        file.commit(&second).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), ALL);
        StagedFile::open(&path, Some(first)).unwrap();
        assert_eq!(fs::read_to_string(&path).unwrap(), "one\n");
    }

    #[test]
    fn another_file_is_refused_and_left_alone_running_or_restarting() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        for other in ["", "one", "eno\n", "one\n2\n", "one\ntwo\nthree, and more\n"] {
            let (mut file, [_, round]) = prepared(&path);
            fs::write(&path, other).unwrap();
            let running = file.commit(&round).unwrap_err();
            for error in [running, StagedFile::open(&path, Some(round)).err().unwrap()] {
                assert!(error.to_string().contains("it was replaced or"), "{error}");
            }
            assert_eq!(fs::read_to_string(&path).unwrap(), other);
        }
    }

    #[test]
    fn an_empty_output_is_not_taken_for_the_start_of_another_file() {
        let folder = tempfile::tempdir().unwrap();
        let [own, other] = ["own", "other"].map(|name| folder.path().join(name));
        let round = StagedFile::open(&own, None).unwrap().prepare(Vec::new()).unwrap();
        fs::write(&other, ALL).unwrap();
        assert!(StagedFile::open(&other, Some(round)).is_err());
        assert_eq!(fs::read_to_string(&other).unwrap(), ALL);
    }

    #[test]
    fn damaged_staged_rows_never_reach_the_file() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out");
        let (file, [_, round]) = prepared(&path);
        fs::write(file.stage_path(round.turn), "owt\n").unwrap();
        assert!(StagedFile::open(&path, Some(round)).is_err());
        assert_eq!(fs::read_to_string(&path).unwrap(), "one\n");
    }
}
