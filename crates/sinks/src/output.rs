//! Takes encoded rows to a writer or a file.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use highwater_time::BoxError;

const BUFFER_BYTES: usize = 64 * 1024;

/// Hands on whole rows, many at a time. Dropping it writes nothing, so no error goes unseen.
pub(crate) struct Output {
    target: Target,
    rows: Vec<u8>,
}

enum Target {
    Writer(Box<dyn Write + Send>),
    File { path: PathBuf, file: Option<File> },
}

impl Output {
    pub fn writer(writer: impl Write + Send + 'static) -> Self {
        Self { target: Target::Writer(Box::new(writer)), rows: Vec::new() }
    }

    pub fn file(path: &Path) -> Self {
        Self { target: Target::File { path: path.to_owned(), file: None }, rows: Vec::new() }
    }

    pub fn open(&mut self) -> Result<(), BoxError> {
        Ok(self.target.with_writer(|_| Ok(()))?)
    }

    /// `encode` appends one row, or fails and appends nothing.
    pub fn add(
        &mut self,
        encode: impl FnOnce(&mut Vec<u8>) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let encoded = encode(&mut self.rows);
        // A bad row stops the job, and the good ones before it still belong in the output.
        if encoded.is_err() || self.rows.len() >= BUFFER_BYTES {
            self.flush()?;
        }
        encoded
    }

    pub fn flush(&mut self) -> Result<(), BoxError> {
        let written = self.target.with_writer(|writer| {
            writer.write_all(&self.rows)?;
            writer.flush()
        });
        self.rows.clear();
        Ok(written?)
    }

    pub fn finish(&mut self) -> Result<(), BoxError> {
        self.flush()?;
        if let Target::File { path, file: Some(file) } = &self.target {
            sync(file, path).map_err(|error| failed("sync", path, &error))?;
        }
        Ok(())
    }
}

impl Target {
    /// Creates the file on first use.
    fn with_writer(
        &mut self,
        act: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        match self {
            Self::Writer(writer) => act(writer),
            Self::File { path, file } => {
                let file = match file {
                    Some(file) => file,
                    None => {
                        file.insert(File::create(&path).map_err(|e| failed("create", path, &e))?)
                    }
                };
                act(file).map_err(|error| failed("write", path, &error))
            }
        }
    }
}

fn sync(file: &File, path: &Path) -> io::Result<()> {
    // Pipes and devices, such as /dev/stdout, cannot be synced.
    if !file.metadata()?.is_file() {
        return Ok(());
    }
    file.sync_all()?;
    // A new file's name is kept in its directory, which not every system lets us open or sync.
    let directory = path.canonicalize().and_then(|path| File::open(path.parent().unwrap_or(&path)));
    match directory.map(|directory| directory.sync_all()) {
        Ok(Err(error))
            if !matches!(
                error.kind(),
                io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported
            ) =>
        {
            Err(error)
        }
        _ => Ok(()),
    }
}

fn failed(action: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot {action} {path:?}: {error}"))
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
