//! Reads one partition's share of a file's row groups.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use arrow_schema::{DataType, Schema, TimeUnit};
use highwater_core::{Origin, ReadStatus, Reader, SourceOutput};
use highwater_time::BoxError;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use serde::{Deserialize, Serialize};

use crate::rows::Rows;

/// How many readers of a source keep their file and pages between two reads.
pub(crate) const MOST_OPEN: usize = 64;
const BATCH_ROWS: usize = 1024;

/// The names are stored.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    /// The rows that this partition has read.
    rows: usize,
    file_bytes: u64,
}

pub(crate) fn open_file(path: &Path) -> Result<(File, ArrowReaderMetadata), BoxError> {
    let file = File::open(path)?;
    // Each writer's own Arrow types would be more spellings of the same columns.
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let layout = ArrowReaderMetadata::load(&file, options).map_err(|why| {
        format!("it is not a whole Parquet file ({why}); leave it out of the input")
    })?;
    // Spark's old timestamps would wrap round as nanoseconds, outside the years 1677 to 2262.
    let columns =
        layout.schema().fields().iter().zip(layout.parquet_schema().root_schema().get_fields());
    let columns = columns.map(|(column, stored)| {
        match stored.is_primitive() && stored.get_physical_type() == Type::INT96 {
            true => Arc::new(
                (**column).clone().with_data_type(DataType::Timestamp(TimeUnit::Microsecond, None)),
            ),
            false => Arc::clone(column),
        }
    });
    let schema = Arc::new(Schema::new(Vec::from_iter(columns)));
    if schema.fields() == layout.schema().fields() {
        return Ok((file, layout));
    }
    let options = ArrowReaderOptions::new().with_schema(schema);
    Ok((file, ArrowReaderMetadata::try_new(Arc::clone(layout.metadata()), options)?))
}

pub struct GroupReader<T> {
    pub(crate) path: PathBuf,
    /// It reads group `first`, and from there every `step`th.
    pub(crate) share: (usize, usize),
    pub(crate) rows: Arc<dyn Rows<T>>,
    /// Each open reader adds to its count.
    pub(crate) seats: Weak<()>,
    pub(crate) position: Position,
    /// Where each of its groups starts: among its own rows, and in the file.
    pub(crate) starts: Vec<(usize, usize)>,
    pub(crate) open: Option<(ParquetRecordBatchReader, Arc<()>)>,
    /// The first row of the latest read, and those of its rows that were unreadable.
    pub(crate) latest: (usize, Vec<usize>),
}

impl Position {
    pub(crate) fn start_of(path: &Path) -> Result<Self, BoxError> {
        Ok(Self { rows: 0, file_bytes: path.metadata()?.len() })
    }
}

impl<T> GroupReader<T> {
    fn open(&mut self, batch_rows: usize) -> Result<ParquetRecordBatchReader, BoxError> {
        let (file, layout) = open_file(&self.path)?;
        if file.metadata()?.len() != self.position.file_bytes {
            return Err("the file has changed since it was begun; restore it, or start anew".into());
        }
        let ((first, step), mut groups, mut skipped) = (self.share, Vec::new(), 0);
        let (mut own, mut all) = (0, 0);
        self.starts.clear();
        for (index, group) in layout.metadata().row_groups().iter().enumerate() {
            let count = usize::try_from(group.num_rows())?;
            if index % step == first {
                self.starts.push((own, all));
                own += count;
                if own > self.position.rows { groups.push(index) } else { skipped = own }
            }
            all += count;
        }
        let needed =
            ProjectionMask::roots(layout.parquet_schema(), self.rows.columns(layout.schema())?);
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, layout);
        let reader =
            reader.with_projection(needed).with_row_groups(groups).with_batch_size(batch_rows);
        Ok(reader.with_offset(self.position.rows - skipped).build()?)
    }
}

fn origin(starts: &[(usize, usize)], row: usize) -> Origin {
    let (own, all) = starts.iter().rfind(|(own, _)| *own <= row).unwrap_or(&(0, 0));
    Origin::new(format!("row {}", all + row - own + 1), [])
}

impl<T: 'static> Reader for GroupReader<T> {
    type Item = T;
    type Position = Position;

    fn read(&mut self, out: &mut SourceOutput<'_, T>) -> Result<ReadStatus, BoxError> {
        let has_seat = self.open.is_some() || self.seats.strong_count() <= MOST_OPEN;
        let (mut reader, seat) = match self.open.take() {
            Some(open) => open,
            // One that must start again for each read makes up for it with a larger batch.
            None => (
                self.open(if has_seat { BATCH_ROWS } else { 8 * BATCH_ROWS })?,
                self.seats.upgrade().unwrap_or_default(),
            ),
        };
        let Some(batch) = reader.next().transpose()? else { return Ok(ReadStatus::End) };
        let Self { rows, position, starts, latest: (first, unreadable), .. } = self;
        *first = position.rows;
        unreadable.clear();
        rows.decode(&batch, &mut |record| {
            match record {
                Ok(record) => out.emit(record),
                Err(cause) => {
                    unreadable.push(position.rows);
                    out.report_unreadable(origin(starts, position.rows), cause);
                }
            }
            position.rows += 1;
        })?;
        self.open = has_seat.then_some((reader, seat));
        Ok(ReadStatus::More)
    }

    fn position(&self) -> Position {
        self.position
    }

    fn origin(&self, index: usize) -> Option<Origin> {
        let (first, unreadable) = &self.latest;
        let row = unreadable.iter().fold(first + index, |row, &bad| row + usize::from(bad <= row));
        Some(origin(&self.starts, row))
    }
}
