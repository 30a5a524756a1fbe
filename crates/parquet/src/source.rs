//! Shares the row groups of Parquet files out among partitions.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use highwater_core::plumbing::{FileKey, located};
use highwater_core::{Discovery, OpenContext, PathTest, Source};
use highwater_formats::Field;
use highwater_sources::Files;
use highwater_time::BoxError;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::reader::{GroupReader, MOST_OPEN, Position, open_file};
use crate::rows::{Named, Rows, Typed};

const MOST_FOR_A_FILE: usize = 16;

/// Reads Parquet files as records of a serde type.
///
/// A struct's fields are matched to columns by name, in any letter case, and other columns are not read.
/// A `Timestamp` field takes a column of times without a zone for UTC.
pub fn read<T: DeserializeOwned + 'static>(files: Files) -> ParquetSource<T> {
    ParquetSource::new(files, false, Arc::new(Typed::new()))
}

/// Reads records that `build` makes from the columns called `names`, as [`Files::fields`] does.
pub fn read_fields<T, const N: usize>(
    files: Files,
    names: [impl AsRef<str>; N],
    build: impl Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync + 'static,
) -> ParquetSource<T> {
    let (names, times) = (names.map(|name| name.as_ref().to_owned()), files.time_options());
    ParquetSource::new(files, true, Arc::new(Named { names, times, build }))
}

/// The source that [`read`] and [`read_fields`] return.
///
/// A file's row groups are dealt out to as many as 16 partitions, which are read on all workers. So
/// the rows of different groups come in no fixed order.
pub struct ParquetSource<T> {
    files: Files,
    problem: Option<String>,
    rows: Arc<dyn Rows<T>>,
    seats: Arc<()>,
}

/// The row groups of a file from `first` on, in steps. The names are stored.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Share {
    path: OsString,
    first: usize,
    step: usize,
}

impl<T> ParquetSource<T> {
    fn new(files: Files, takes_times: bool, rows: Arc<dyn Rows<T>>) -> Self {
        let (files, problem) = files.for_binary_format("Parquet", takes_times);
        Self { files, problem, rows, seats: Arc::default() }
    }

    /// Fails as the first read would, so that a missing column in the last file spoils no output.
    fn count_groups(&self, path: &Path) -> Result<usize, BoxError> {
        let (_, layout) = open_file(path)?;
        self.rows.columns(layout.schema())?;
        Ok(layout.metadata().num_row_groups())
    }
}

impl<T: Send + 'static> Source for ParquetSource<T> {
    type Item = T;
    type Partition = Share;
    type Reader = GroupReader<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, Share>) -> Result<(), BoxError> {
        let paths = self.files.whole_files()?;
        let most = (MOST_OPEN / paths.len().max(1)).clamp(1, MOST_FOR_A_FILE);
        if let Some(Share { path, .. }) = cx.saved().iter().find(|it| !Path::new(&it.path).exists())
        {
            let advice = "it could be read twice under another name; put it back, or start anew";
            return Err(format!(
                "the checkpoint has read from {path:?}, which is gone, and {advice}"
            )
            .into());
        }
        let mut known: HashSet<_> =
            cx.saved().iter().map(|it| FileKey::of(it.path.as_ref())).collect();
        for path in paths.into_iter().filter(|path| known.insert(FileKey::of(path))) {
            let step =
                self.count_groups(&path).map_err(|why| located(path.display(), why))?.min(most);
            (0..step).for_each(|first| cx.add(Share { path: path.clone().into(), first, step }));
        }
        Ok(())
    }

    fn open(
        &mut self,
        share: &Share,
        resume: Option<Position>,
        _: &OpenContext<'_>,
    ) -> Result<GroupReader<T>, BoxError> {
        let (starts, open, latest) = Default::default();
        Ok(GroupReader {
            path: share.path.clone().into(),
            share: (share.first, share.step),
            rows: Arc::clone(&self.rows),
            seats: Arc::downgrade(&self.seats),
            position: resume.map_or_else(|| Position::start_of(share.path.as_ref()), Ok)?,
            starts,
            open,
            latest,
        })
    }

    fn partition_name(&self, Share { path, first, step }: &Share) -> String {
        let share =
            if *step > 1 { format!(" (part {} of {step})", first + 1) } else { String::new() };
        format!("{}{share}", path.display())
    }

    fn input_files(&self) -> Option<PathTest> {
        Some(self.files.overlap_test())
    }

    fn problem(&self) -> Option<String> {
        self.problem.clone()
    }
}

impl<T> fmt::Debug for ParquetSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ParquetSource").field(&self.files).finish()
    }
}
