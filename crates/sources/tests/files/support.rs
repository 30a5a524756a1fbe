//! What the tests of files share.

use std::fs::OpenOptions;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use flate2::{Compression, write::GzEncoder};
use highwater::sources::{Files, Source};
use highwater::testing::{TestJob, TestOutput};
use highwater::{Error, Pipeline};

pub const SECOND: Duration = Duration::from_secs(1);

pub fn start<S: Source>(source: S) -> Result<(TestJob, TestOutput<S::Item>), Error> {
    let (pipeline, output) = (Pipeline::new().workers(1), TestOutput::new());
    pipeline.source(source).sink(output.clone());
    let mut job = TestJob::new(pipeline)?;
    job.poll()?;
    Ok((job, output))
}

pub fn lines(files: Files) -> Result<Vec<String>, String> {
    let (job, output) = start(files.lines()).map_err(|error| error.to_string())?;
    assert!(job.is_finished());
    Ok(output.take())
}

pub fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}

pub fn append(path: &Path, bytes: impl AsRef<[u8]>) {
    let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

pub fn gzip(text: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(text.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(to_bytes).collect()
}

pub fn numbered(numbers: impl IntoIterator<Item = i64>) -> String {
    numbers.into_iter().map(|number| format!("{number}\n")).collect()
}

/// How many files in `folder` this process has open.
#[cfg(target_os = "linux")]
pub fn open_in(folder: &Path) -> usize {
    let folder = folder.canonicalize().unwrap();
    let open = std::fs::read_dir("/proc/self/fd").unwrap();
    open.filter_map(|entry| entry.ok()?.path().read_link().ok())
        .filter(|path| path.starts_with(&folder))
        .count()
}
