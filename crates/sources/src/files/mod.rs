//! Files as a source, each one a partition.
//!
//! Bytes go from `input` (opening, gzip) through `frames` (the buffer, offsets and line numbers)
//! to `reader`, which decodes them.

mod frames;
mod input;
mod options;
mod reader;

use std::collections::HashMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use highwater_core::{Discovery, OpenContext, Source};
use highwater_formats::Field;
use highwater_formats::codec::{self, Decoder, ReadOptions};
use highwater_time::BoxError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use frames::FilePosition;
use input::Input;
use reader::FileReader;

/// Files to read, each as a partition with a watermark of its own. Saying how to decode them gives
/// the source.
///
/// Files are UTF-8, with lines that end in LF or CRLF, and may be gzipped. A record that cannot be
/// decoded stops the job with its file and line, unless the pipeline skips unreadable records or
/// splits them off. A file that is missing, or lacks a column, always stops it.
///
/// ```
/// # use highwater_sources::Files;
/// # use highwater_time::Timestamp;
/// #[derive(serde::Deserialize)]
/// struct Edit {
///     at: Timestamp,
///     user: String,
/// }
///
/// let edits = Files::new(["monday.jsonl.gz", "tuesday.jsonl"]).json_lines::<Edit>();
/// ```
#[derive(Clone, Debug)]
pub struct Files {
    paths: Vec<PathBuf>,
    input: Input,
    options: ReadOptions,
}

impl Files {
    /// The files at `paths`. Nothing is opened until the job starts. A path given twice is read
    /// twice.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        Self { paths, input: Input::Disk, options: ReadOptions::default() }
    }

    /// One file that is held in memory, for samples and tests. `name` stands for its path.
    pub fn in_memory(name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Self {
        let input = Input::Memory(contents.as_ref().into());
        Self { paths: vec![name.as_ref().to_owned()], input, options: ReadOptions::default() }
    }

    /// Every line, blank ones too, without its line ending.
    pub fn lines(self) -> FileSource<String> {
        self.decoded_by(|_, _| Ok(codec::lines()))
    }

    /// One JSON value on each line. Blank lines are passed over.
    pub fn json_lines<T: DeserializeOwned>(self) -> FileSource<T> {
        self.decoded_by(|_, _| Ok(codec::json_lines()))
    }

    /// Comma-separated rows under a header. A struct's fields are matched to columns by name, and a
    /// tuple's by place. An empty cell is `None` in an `Option`. A row is unreadable if it has fewer
    /// cells than the header, or further cells that are not empty.
    pub fn csv<T: DeserializeOwned>(self) -> FileSource<T> {
        self.decoded_by(|_, options| Ok(codec::csv(options)))
    }

    /// Records that `build` makes from the fields called `names`, in the format that
    /// [each file's name implies](highwater_formats::Format::from_path). An error from `build` makes the record
    /// unreadable.
    ///
    /// This suits names that are known only at run time. It is also the fastest way to read: other
    /// fields are not decoded, and nothing is allocated for a record but what `build` allocates.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let requests = Files::new(["access.log"]).fields(
    ///     ["time", "client", "bytes"],
    ///     |[time, client, bytes]| Ok((time.time()?, client.key()?.to_owned(), bytes.integer()?)),
    /// );
    /// ```
    pub fn fields<T, const N: usize>(
        self,
        names: [impl AsRef<str>; N],
        build: impl Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
    ) -> FileSource<T> {
        let names = Arc::new(names.map(|name| name.as_ref().to_owned()));
        let build = Arc::new(build);
        self.decoded_by(move |path, options| {
            codec::fields(path, options, names.clone(), build.clone())
        })
    }

    fn decoded_by<T>(
        self,
        decoder_for: impl Fn(&Path, &ReadOptions) -> Result<Box<dyn Decoder<T>>, BoxError>
        + Send
        + 'static,
    ) -> FileSource<T> {
        FileSource { files: self, decoder_for: Box::new(decoder_for) }
    }
}

type DecoderFor<T> = dyn Fn(&Path, &ReadOptions) -> Result<Box<dyn Decoder<T>>, BoxError> + Send;

/// [`Files`] and the way to decode them: a source of `T`.
pub struct FileSource<T> {
    files: Files,
    decoder_for: Box<DecoderFor<T>>,
}

impl<T> fmt::Debug for FileSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("paths", &self.files.paths).finish_non_exhaustive()
    }
}

/// Identifies a file from one run to the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId {
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    path: OsString,
    /// How often the same path was given before.
    repeat: u32,
}

impl<T: Send + 'static> Source for FileSource<T> {
    type Item = T;
    type Partition = FileId;
    type Reader = FileReader<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, FileId>) -> Result<(), BoxError> {
        let mut seen = HashMap::new();
        for path in &self.files.paths {
            // Now rather than when it is opened, so that a mistyped path fails before any output.
            self.files.input.check(path)?;
            let repeat = *seen.entry(path).and_modify(|count| *count += 1).or_insert(0);
            cx.add(FileId { path: path.into(), repeat });
        }
        Ok(())
    }

    fn open(
        &mut self,
        file: &FileId,
        resume: Option<FilePosition>,
        _: &OpenContext<'_>,
    ) -> Result<FileReader<T>, BoxError> {
        let path = Path::new(&file.path);
        let options = &self.files.options;
        let decoder = (self.decoder_for)(path, options)?;
        Ok(FileReader::new(self.files.input.open(path)?, decoder, options, resume))
    }

    fn partition_name(&self, file: &FileId) -> String {
        file.path.display().to_string()
    }
}
