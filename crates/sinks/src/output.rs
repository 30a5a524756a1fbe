//! Takes encoded rows to a writer or a file.

use std::fs::File;
use std::io::{self, Write};
use std::mem::take;
use std::path::{Path, PathBuf};

use highwater_core::plumbing::{is_regular_or_missing, real_path};
use highwater_time::BoxError;

use crate::appending::{RowEnd, reopen};
use crate::disk::{create_or_keep, failed, sync};
use crate::staged::{FileTransaction, StagedFile};

const BUFFER_BYTES: usize = 64 * 1024;
const NOT_A_FILE: &str = "exactly-once output needs a file, since what a writer has taken cannot \
                          be taken back; make the sink with `create(path)`";

/// Hands on whole rows, many at a time. Dropping it writes nothing, so no error goes unseen.
pub(crate) struct Output {
    target: Target,
    rows: Vec<u8>,
    /// The file still holds what it did before the job. It is emptied only for the first rows, a
    /// checkpoint or the end, so that a run which is refused leaves it alone.
    is_to_replace: bool,
}

enum Target {
    Writer(Box<dyn Write + Send>),
    Unopened(PathBuf),
    File { path: PathBuf, file: File, is_synced: bool },
    Staged { path: PathBuf, file: StagedFile },
}

impl Output {
    pub fn writer(writer: impl Write + Send + 'static) -> Self {
        Self { target: Target::Writer(Box::new(writer)), rows: Vec::new(), is_to_replace: false }
    }

    pub fn file(path: &Path) -> Self {
        Self { target: Target::Unopened(path.to_owned()), rows: Vec::new(), is_to_replace: false }
    }

    /// Of a file that is yet to be opened.
    pub fn path(&self) -> Option<PathBuf> {
        let Target::Unopened(path) = &self.target else { return None };
        Some(path.clone())
    }

    /// Any number of processes can write to a device or a pipe, such as `/dev/null`.
    pub fn exclusive_name(&self) -> Option<String> {
        let path = self.path().filter(|path| is_regular_or_missing(path))?;
        Some(format!("the file {:?}", real_path(&path)))
    }

    pub fn open(&mut self, is_restored: bool, row_end: RowEnd) -> Result<(), BoxError> {
        if let Target::Unopened(path) = &self.target {
            let file = match is_restored {
                true => reopen(path, row_end).map_err(|error| failed("append to", path, &error)),
                false => create_or_keep(path).map_err(|error| failed("create", path, &error)),
            };
            self.is_to_replace = !is_restored && path.is_file();
            self.target = Target::File { path: path.clone(), file: file?, is_synced: false };
        }
        Ok(())
    }

    /// Opens it for rounds of [`prepare`](Self::prepare) and [`commit`](Self::commit).
    pub fn open_staged(
        &mut self,
        restored: Option<FileTransaction>,
        is_job_restored: bool,
    ) -> Result<(), BoxError> {
        let Target::Unopened(path) = &self.target else { return Err(NOT_A_FILE.into()) };
        // Replacing it would lose rows that the restored job will not produce again.
        if is_job_restored && restored.is_none() && path.metadata().is_ok_and(|file| file.len() > 0)
        {
            let advice = "move it away, or use a new checkpoint directory";
            return Err(format!(
                "{path:?} is not empty, and the checkpoint knows nothing of it; {advice}"
            )
            .into());
        }
        self.is_to_replace = restored.is_none();
        self.target =
            Target::Staged { path: path.clone(), file: StagedFile::open(path, restored)? };
        Ok(())
    }

    /// Shows `read` what earlier runs have left in the file, if anything.
    pub fn read_back(&self, read: impl FnOnce(File) -> io::Result<()>) -> Result<(), BoxError> {
        if let Target::File { path, .. } | Target::Staged { path, .. } = &self.target
            && !self.is_to_replace
            && path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)
        {
            File::open(path).and_then(read).map_err(|error| failed("read", path, &error))?;
        }
        Ok(())
    }

    /// `encode` appends one row, or fails and appends nothing.
    pub fn add(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let encoded = encode(&mut self.rows);
        // A bad row stops the job, and the good ones before it still belong in the output.
        if (encoded.is_err() && !self.rows.is_empty()) || self.rows.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        encoded
    }

    pub fn flush(&mut self) -> Result<(), BoxError> {
        let written = match &mut self.target {
            Target::Writer(writer) => writer.write_all(&self.rows).and_then(|()| writer.flush()),
            Target::Unopened(_) => Err(io::Error::other("the sink is used before its `open`")),
            Target::File { path, file, is_synced } => {
                *is_synced &= self.rows.is_empty();
                let emptied = if take(&mut self.is_to_replace) { file.set_len(0) } else { Ok(()) };
                let written = emptied.and_then(|()| file.write_all(&self.rows));
                written.map_err(|error| failed("write", path, &error))
            }
            Target::Staged { file, .. } => file.stage(&self.rows),
        };
        self.rows.clear();
        Ok(written?)
    }

    /// Flushes, and makes a file durable.
    pub fn sync(&mut self) -> Result<(), BoxError> {
        self.flush()?;
        if let Target::File { path, file, is_synced: is_synced @ false } = &mut self.target {
            sync(file, path).map_err(|error| failed("sync", path, &error))?;
            *is_synced = true;
        }
        Ok(())
    }

    pub fn prepare(&mut self) -> Result<FileTransaction, BoxError> {
        if take(&mut self.is_to_replace) {
            self.staged()?.empty()?;
        }
        let rest = take(&mut self.rows);
        Ok(self.staged()?.prepare(rest)?)
    }

    pub fn commit(&mut self, round: &FileTransaction) -> Result<(), BoxError> {
        Ok(self.staged()?.commit(round)?)
    }

    fn staged(&mut self) -> Result<&mut StagedFile, BoxError> {
        match &mut self.target {
            Target::Staged { file, .. } => Ok(file),
            _ => Err(NOT_A_FILE.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_writer_fails_with_its_io_error_before_the_buffer_grows() {
        let mut output = Output::writer(io::Cursor::new([0; 10]));
        let mut add = |_| output.add(|rows| Ok(rows.write_all(b"\n")?));
        let error = (0..BUFFER_BYTES).try_for_each(&mut add).unwrap_err();
        assert_eq!(error.downcast_ref::<io::Error>().unwrap().kind(), io::ErrorKind::WriteZero);
    }
}
