//! Files as a source, each one a partition.
//!
//! `source` finds the files, and `partition` opens and closes each. Bytes go from `stored` through
//! `compression`, `input` (the encoding) and `frames` (the buffer, offsets and line numbers) to
//! `reader`, which decodes them. It has a large file decoded in `blocks`, on all workers.
//!
//! A followed partition is a `log`, known by a `sample` of its contents. The `watcher` takes a `survey`
//! of the files, `placing` says which log each holds, and `follow` reads a log wherever it is.

mod binary;
mod block;
mod blocks;
mod bookmark;
mod compression;
mod encoding;
mod file_id;
mod finished;
mod follow;
mod followed;
mod frames;
mod identity;
mod input;
mod listing;
mod log;
mod missing;
mod names;
mod open_file;
mod options;
mod overlap;
mod partition;
mod pattern;
mod pipe;
mod placing;
mod probe;
mod progress;
mod reader;
mod sample;
mod seats;
mod signature;
mod source;
mod stored;
mod survey;
mod watcher;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use highwater_formats::codec::{self, Decoder, ReadOptions};
use highwater_formats::{Field, Format};
use highwater_time::BoxError;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

pub use progress::FileProgress;
pub use source::FileSource;

/// Files to read, each as a partition with a watermark of its own. Saying how to decode them gives
/// the source.
///
/// Compression is told from the contents. Text is UTF-8 unless a mark or [`encoding`](Self::encoding)
/// says otherwise. A record that cannot be
/// decoded stops the job with its file and line, unless the pipeline skips unreadable records or
/// splits them off. A file that is missing, or lacks a column, always stops it. A pipeline is refused
/// if an option is set that the decoding would ignore.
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
/// let edits = Files::all(["monday.jsonl.gz", "tuesday.jsonl"]).json_lines::<Edit>();
/// ```
#[derive(Clone, Debug)]
pub struct Files {
    paths: Vec<PathBuf>,
    /// Of the one file, if it is held in memory.
    contents: Option<Arc<[u8]>>,
    follows: bool,
    has_times: bool,
    encoding: Option<String>,
    progress: FileProgress,
    /// The job's own output files that lie in subdirectories.
    left_out: Arc<Mutex<Vec<PathBuf>>>,
    options: ReadOptions,
}

impl Files {
    /// The files at `path`: a file, a directory, a pattern such as `logs/**/*.gz`, a FIFO, or `-`
    /// for standard input. Nothing is opened until the job starts.
    ///
    /// A directory is read with its subdirectories, leaving out names that start with `.` or `_`.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self::all([path])
    }

    /// The files at one or more [paths](Self::new). A file that several lead to is read once.
    ///
    /// Collect an iterator of unknown length first. That keeps out a lone `&Path`, whose components
    /// would be taken for paths.
    pub fn all<I>(paths: I) -> Self
    where
        I: IntoIterator,
        I::Item: AsRef<Path>,
        I::IntoIter: ExactSizeIterator,
    {
        let paths = paths.into_iter().map(|path| path.as_ref().to_owned()).collect();
        let (progress, options) = Default::default();
        Self {
            paths,
            contents: None,
            follows: false,
            has_times: false,
            encoding: None,
            progress,
            left_out: Arc::default(),
            options,
        }
    }

    /// One file that is held in memory, for samples and tests. `name` stands for its path.
    pub fn in_memory(name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> Self {
        Self { contents: Some(contents.as_ref().into()), ..Self::new(name) }
    }

    /// Reads on as the files grow, and finds new ones, until the job is drained.
    ///
    /// A file is known by its contents, so each line is read once, although logs are renamed, copied,
    /// truncated, replaced or compressed. A half-written line is waited for.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let lines = Files::new("/var/log/shop/*.log").follow().lines();
    /// ```
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.follows = true;
        self
    }

    /// The encoding of files that have no byte-order mark, by its label on the web, such as
    /// `"windows-1252"` or `"shift_jis"`. An unknown label stops the job with an error.
    ///
    /// Without this, they are UTF-8. Bytes that do not fit make their record unreadable.
    #[must_use]
    pub fn encoding(mut self, label: impl Into<String>) -> Self {
        self.encoding = Some(label.into());
        self
    }

    /// A handle that tells how much has been read. Clones of these `Files` add to the same count.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let files = Files::new("access.log.gz");
    /// let progress = files.progress();
    /// let lines = files.lines();
    /// assert_eq!(progress.bytes_read(), 0);
    /// ```
    pub fn progress(&self) -> FileProgress {
        self.progress.clone()
    }

    /// Every line, blank ones too, without its line ending.
    pub fn lines(self) -> FileSource<String> {
        self.decoded_whole("lines", None, |_| codec::lines())
    }

    /// One JSON value on each line, or the elements of an array. Blank lines are passed over.
    pub fn json_lines<T: DeserializeOwned>(self) -> FileSource<T> {
        self.decoded_whole("json_lines", Some(Format::JsonLines), |_| codec::json_lines())
    }

    /// Rows under a header. A struct's fields are matched to columns by name, and a
    /// tuple's by place. An empty cell is `None` in an `Option`. A row is unreadable if it has fewer
    /// cells than the header, or further cells that are not empty.
    pub fn csv<T: DeserializeOwned>(self) -> FileSource<T> {
        self.decoded_whole("csv", Some(Format::Csv), |options| codec::csv(options))
            .checked_by_a_row()
    }

    /// Records that `build` makes from the fields called `names`, in the [`format`](Self::format)
    /// that is set, or that each file's name or first lines tell. An error from `build` makes the
    /// record unreadable. Any worker may call it, in any order and more than once for a record.
    ///
    /// This suits names that are known only at run time. It is also the fastest way to read: other
    /// fields are not decoded, and nothing is allocated for a record but what `build` allocates.
    ///
    /// ```
    /// # use highwater_sources::Files;
    /// let requests = Files::new("access.log").fields(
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
        let ignored = self.option_ignored_by_fields();
        let decoder_for = move |path: &Path, options: &ReadOptions| {
            codec::fields(path, options, names.clone(), build.clone())
        };
        FileSource::new(self, Arc::new(decoder_for), ignored)
    }

    fn decoded_whole<T>(
        self,
        method: &str,
        format: Option<Format>,
        decoder: impl Fn(&ReadOptions) -> Box<dyn Decoder<T>> + Send + Sync + 'static,
    ) -> FileSource<T> {
        let ignored = self.ignored_option(method, format);
        FileSource::new(self, Arc::new(move |_, options| Ok(decoder(options))), ignored)
    }
}
