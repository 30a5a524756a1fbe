//! Turns the rows of a batch into records: with serde, or from named fields.

use std::marker::PhantomData;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Date32Type;
use arrow_array::{Array, RecordBatch, make_array};
use arrow_schema::{DataType, Schema};
use highwater_formats::codec::{Value, find_column};
use highwater_formats::{Field, TimeOptions};
use highwater_time::BoxError;
use serde::de::DeserializeOwned;

use crate::cells::cell;
use crate::probe::{Kind, kind_at, timestamp};

pub(crate) type Take<'a, T> = &'a mut dyn FnMut(Result<T, BoxError>);

pub(crate) trait Rows<T>: Send + Sync {
    /// The columns of a file that it needs.
    fn columns(&self, schema: &Schema) -> Result<Vec<usize>, BoxError>;

    /// Hands `take` what comes of each row. An error is one of the whole file.
    fn decode(&self, batch: &RecordBatch, take: Take<'_, T>) -> Result<(), BoxError>;
}

fn column(schema: &Schema, name: &str) -> Result<Option<usize>, BoxError> {
    find_column(&Vec::from_iter(schema.fields().iter().map(|it| it.name().clone())), name)
}

fn no_column(schema: &Schema, name: &str) -> BoxError {
    let names = Vec::from_iter(schema.fields().iter().take(100).map(|it| it.name()));
    format!("no column {name:?}: the file has {names:?}; use one of these names").into()
}

pub(crate) struct Typed<T> {
    /// A struct's fields, each with whether it is a `Timestamp`. Other types get every column.
    fields: Option<Vec<(&'static str, bool)>>,
    records: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Typed<T> {
    pub fn new() -> Self {
        let is_time =
            |path: &[usize]| matches!(kind_at::<T>(path), Kind::Plain(it) if it == timestamp());
        let fields = match kind_at::<T>(&[]) {
            Kind::Struct(names) => Some(
                names
                    .iter()
                    .enumerate()
                    .map(|(index, &name)| {
                        let is_optional = matches!(kind_at::<T>(&[index]), Kind::Optional);
                        (name, is_time(&[index, 0][..=usize::from(is_optional)]))
                    })
                    .collect(),
            ),
            _ => None,
        };
        Self { fields, records: PhantomData }
    }

    /// Gives the columns their fields' names, and takes times without a zone for UTC.
    fn adapt(&self, batch: &RecordBatch) -> Result<RecordBatch, BoxError> {
        let Some(fields) = &self.fields else { return Ok(batch.clone()) };
        let mut columns = Vec::new();
        for &(name, is_time) in fields {
            let Some(index) = column(batch.schema_ref(), name)? else { continue };
            let mut cells = Arc::clone(batch.column(index));
            if let (DataType::Timestamp(unit, None), true) = (cells.data_type(), is_time) {
                let in_utc = DataType::Timestamp(*unit, Some("UTC".into()));
                cells = make_array(cells.to_data().into_builder().data_type(in_utc).build()?);
            }
            columns.push((name, cells));
        }
        Ok(RecordBatch::try_from_iter(columns)?)
    }
}

impl<T: DeserializeOwned> Rows<T> for Typed<T> {
    fn columns(&self, schema: &Schema) -> Result<Vec<usize>, BoxError> {
        let Some(fields) = &self.fields else { return Ok((0..schema.fields().len()).collect()) };
        let found: Vec<_> = fields
            .iter()
            .filter_map(|(name, _)| column(schema, name).transpose())
            .collect::<Result<_, _>>()?;
        match fields.first() {
            Some((name, _)) if found.is_empty() => Err(no_column(schema, name)),
            _ => Ok(found),
        }
    }

    fn decode(&self, batch: &RecordBatch, take: Take<'_, T>) -> Result<(), BoxError> {
        let batch = self.adapt(batch)?;
        let rows = serde_arrow::Deserializer::from_record_batch(&batch).map_err(|why| {
            let columns = batch.schema_ref().fields().iter();
            let types = Vec::from_iter(columns.map(|it| format!("{}: {}", it.name(), it.data_type())));
            format!("a column's type cannot be read ({why}); leave its field out, or convert it. The types are {types:?}")
        })?;
        let dates = Vec::from_iter(batch.columns().iter().filter(|it| has_dates(it.data_type())));
        for (index, row) in rows.iter().enumerate() {
            if dates.iter().any(|column| has_wild_date(column, index)) {
                take(Err("a date is infinite, or beyond the calendar".into()));
                continue;
            }
            take(match T::deserialize(row) {
                Ok(record) => Ok(record),
                // Only serde knows which fields have a default.
                Err(why) => {
                    match why.message().split_once("missing field `") {
                        // Not where the message only quotes a cell.
                        Some((before, name)) if !before.contains(['`', '"']) => {
                            let name = name.trim_end_matches('`');
                            return Err(format!("no column {name:?}; check its spelling, or make the field an `Option`").into());
                        }
                        None if why.message().contains("does not implement") => {
                            return Err(format!("a column's type does not fit its field ({why}); change the field's type, and read a date or a decimal as a `String`").into());
                        }
                        _ => Err(why.to_string().into()),
                    }
                }
            });
        }
        Ok(())
    }
}

fn has_dates(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|it| has_dates(it.data_type())),
        DataType::List(field) | DataType::Map(field, _) => has_dates(field.data_type()),
        other => *other == DataType::Date32,
    }
}

/// serde_arrow panics on one.
fn has_wild_date(cells: &dyn Array, row: usize) -> bool {
    let has_any = |cells: &dyn Array| (0..cells.len()).any(|row| has_wild_date(cells, row));
    cells.is_valid(row)
        && match cells.data_type() {
            DataType::Date32 => {
                cells.as_primitive::<Date32Type>().value(row).unsigned_abs() > 90_000_000
            }
            DataType::Struct(_) => {
                cells.as_struct().columns().iter().any(|it| has_wild_date(it, row))
            }
            DataType::List(_) => has_any(&cells.as_list::<i32>().value(row)),
            DataType::Map(..) => has_any(&cells.as_map().value(row)),
            _ => false,
        }
}

pub(crate) struct Named<F, const N: usize> {
    pub names: [String; N],
    pub times: TimeOptions,
    pub build: F,
}

/// The column of a name such as `user.id`, and the members within it.
fn place(schema: &Schema, name: &str) -> Result<(usize, Vec<String>), BoxError> {
    if let Some(index) = column(schema, name)? {
        return Ok((index, Vec::new()));
    }
    let mut parts = name.split('.').map(String::from);
    let index = column(schema, &parts.next().unwrap_or_default())?;
    Ok((index.ok_or_else(|| no_column(schema, name))?, parts.collect()))
}

impl<T, F, const N: usize> Rows<T> for Named<F, N>
where
    F: Fn([Field<'_>; N]) -> Result<T, BoxError> + Send + Sync,
{
    fn columns(&self, schema: &Schema) -> Result<Vec<usize>, BoxError> {
        self.names.iter().map(|name| Ok(place(schema, name)?.0)).collect()
    }

    fn decode(&self, batch: &RecordBatch, take: Take<'_, T>) -> Result<(), BoxError> {
        let places: Vec<_> = self
            .names
            .iter()
            .map(|name| place(batch.schema_ref(), name))
            .collect::<Result<_, _>>()?;
        let mut texts: [String; N] = std::array::from_fn(|_| String::new());
        for row in 0..batch.num_rows() {
            let mut values = [Value::Missing; N];
            let mut cells = values.iter_mut().zip(&places).zip(&mut texts);
            let found = cells.try_for_each(|((value, (index, members)), text)| {
                cell(batch.column(*index), members, row, text).map(|found| *value = found)
            });
            let field = |index: usize| Field::new(&self.names[index], values[index], &self.times);
            take(found.and_then(|()| (self.build)(std::array::from_fn(field))));
        }
        Ok(())
    }
}
