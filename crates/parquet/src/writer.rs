//! Writes records as Parquet: to one file, or to a file for each partition and checkpoint.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, mem};

use arrow_schema::{DataType, Schema};
use highwater_core::plumbing::real_path;
use highwater_core::{Sink, SinkContext};
use highwater_sinks::{PartEncoder, Partitioned};
use highwater_time::BoxError;
use parquet::arrow::ArrowWriter;
use parquet::basic::Compression;
use parquet::file::properties::WriterProperties;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::ArrayBuilder;
use serde_json::Value;
use tempfile::NamedTempFile;

use crate::schema::columns_of;

const PLAIN: &str =
    "`map` the records to a struct with no `alias` or `skip` attribute, and no enum with data";
const BATCH_ROWS: usize = 1024;
const GROUP_ROWS: usize = 128 * BATCH_ROWS;
const GROUP_BYTES: usize = 32 << 20;
/// Stands for the size of a row until it is encoded.
const ROW_BYTES: usize = 128;

struct Encoder {
    rows: ArrayBuilder,
    count: usize,
    /// The type of a row, until the first record has been compared with it.
    unchecked: Option<DataType>,
    writer: ArrowWriter<Vec<u8>>,
}

impl Encoder {
    fn of<T: Serialize + DeserializeOwned>() -> Result<Box<dyn PartEncoder<T>>, BoxError> {
        let columns = columns_of::<T>()?;
        let settings = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let writer = ArrowWriter::try_new(
            Vec::new(),
            Arc::new(Schema::new(columns.clone())),
            Some(settings),
        )?;
        Ok(Box::new(Self {
            rows: ArrayBuilder::from_arrow(&columns)?,
            count: 0,
            unchecked: Some(DataType::Struct(columns.into())),
            writer,
        }))
    }

    fn encode(&mut self) -> Result<(), BoxError> {
        if mem::take(&mut self.count) > 0 {
            self.writer.write(&self.rows.to_record_batch()?)?;
        }
        Ok(())
    }

    fn end_group(&mut self, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self.encode()?;
        self.writer.flush()?;
        // The writer counts its offsets itself, so its bytes may be taken away.
        out.append(&mut mem::take(self.writer.inner_mut()));
        Ok(())
    }
}

fn field_without_column<'a>(value: &'a Value, data_type: &DataType) -> Option<&'a str> {
    match (value, data_type) {
        (Value::Object(members), DataType::Struct(fields)) => {
            members.iter().find_map(|(name, value)| {
                fields
                    .find(name)
                    .map_or(Some(&**name), |(_, it)| field_without_column(value, it.data_type()))
            })
        }
        (Value::Array(items), DataType::List(field)) => {
            items.iter().find_map(|item| field_without_column(item, field.data_type()))
        }
        _ => None,
    }
}

impl<T: Serialize> PartEncoder<T> for Encoder {
    fn append(
        &mut self,
        record: &T,
        _: &SinkContext<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), BoxError> {
        if let Some(columns) = self.unchecked.take()
            && let Ok(row) = serde_json::to_value(record)
            && let Some(name) = field_without_column(&row, &columns)
        {
            return Err(format!(
                "the field `{name}` is written but never read, so it has no column; {PLAIN}"
            )
            .into());
        }
        self.rows
            .push(record)
            .map_err(|why| format!("a record does not fit its Parquet columns: {why}; {PLAIN}"))?;
        self.count += 1;
        if self.count == BATCH_ROWS {
            self.encode()?;
            if self.writer.in_progress_rows() >= GROUP_ROWS
                || self.writer.memory_size() >= GROUP_BYTES
            {
                self.end_group(out)?;
            }
        }
        Ok(())
    }

    fn held(&self) -> usize {
        self.count * ROW_BYTES + self.writer.in_progress_size()
    }

    fn flush(&mut self, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self.end_group(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), BoxError> {
        self.encode()?;
        self.writer.finish()?;
        out.append(self.writer.inner_mut());
        Ok(())
    }
}

/// Parquet files under this directory, exactly once. Nothing can be added to a Parquet file, so each
/// checkpoint closes them all. The columns are those of [`ParquetFile`].
pub fn partitioned<T: Serialize + DeserializeOwned + 'static>(
    directory: impl AsRef<Path>,
) -> Partitioned<T> {
    Partitioned::in_format(directory, "parquet", Box::new(Encoder::of))
}

/// A sink that writes one Parquet file, compressed with Snappy. The file appears, or is replaced, when
/// the input ends. A job with checkpoints needs [`partitioned`] instead.
///
/// The records must be structs. Their type gives the columns, so even an empty file has them: a
/// `Timestamp` is one in nanoseconds and UTC, an `Option` may be null, and an enum is its variant's name.
pub struct ParquetFile<T> {
    path: PathBuf,
    open: Option<(Box<dyn PartEncoder<T>>, NamedTempFile)>,
}

impl<T> ParquetFile<T> {
    /// Nothing is opened until the job starts.
    pub fn create(path: impl AsRef<Path>) -> Self {
        Self { path: path.as_ref().into(), open: None }
    }

    fn failed(&self, why: impl fmt::Display) -> BoxError {
        format!("cannot write {:?}: {why}", self.path).into()
    }

    fn refuse_checkpoints(&self, has_them: bool) -> Result<(), BoxError> {
        let why = "a restart could not add to a Parquet file; with checkpoints, use `parquet::partitioned`";
        if has_them { Err(self.failed(why)) } else { Ok(()) }
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Sink<T> for ParquetFile<T> {
    fn open(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.refuse_checkpoints(cx.is_restored())?;
        let (target, old) = (real_path(&self.path), fs::metadata(&self.path).ok());
        if old.as_ref().is_some_and(|it| !it.is_file()) {
            return Err(self.failed("it is no ordinary file; choose another path"));
        }
        let create = |path: &Path| {
            let file = fs::File::create_new(path)?;
            old.iter().try_for_each(|old| file.set_permissions(old.permissions())).map(|()| file)
        };
        let file = tempfile::Builder::new().make_in(target.parent().unwrap_or(&target), create);
        self.open = Some((Encoder::of()?, file.map_err(|why| self.failed(why))?));
        Ok(())
    }

    fn write(&mut self, record: T, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        let (Some((encoder, file)), mut bytes) = (&mut self.open, Vec::new()) else {
            return Ok(());
        };
        encoder.append(&record, cx, &mut bytes)?;
        file.write_all(&bytes).map_err(|why| self.failed(why))
    }

    fn flush(&mut self, cx: &SinkContext<'_>) -> Result<(), BoxError> {
        self.refuse_checkpoints(cx.is_checkpoint())
    }

    fn finish(&mut self, _: &SinkContext<'_>) -> Result<(), BoxError> {
        let (Some((mut encoder, mut file)), mut bytes) = (self.open.take(), Vec::new()) else {
            return Ok(());
        };
        encoder.finish(&mut bytes)?;
        file.write_all(&bytes)
            .and_then(|()| file.as_file().sync_all())
            .map_err(|why| self.failed(why))?;
        file.persist(real_path(&self.path)).map(drop).map_err(|why| self.failed(why.error))
    }

    fn exclusive_output(&self) -> Option<String> {
        Some(real_path(&self.path).display().to_string())
    }

    fn output_file(&self) -> Option<PathBuf> {
        Some(self.path.clone())
    }
}

impl<T> fmt::Debug for ParquetFile<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ParquetFile").field(&self.path).finish()
    }
}
