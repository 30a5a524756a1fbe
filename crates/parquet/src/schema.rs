//! The columns that a serde type is written as.

use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Fields};
use highwater_time::BoxError;
use serde::de::DeserializeOwned;

use crate::probe::{Kind, kind_at};

/// A type that holds itself has no end.
const DEEPEST: usize = 24;

pub(crate) fn columns_of<T: DeserializeOwned>() -> Result<Vec<FieldRef>, BoxError> {
    let probe: fn(&[usize]) -> Kind = kind_at::<T>;
    let Kind::Struct(names) = probe(&[]) else {
        return Err("a Parquet row must be a struct with named fields and no `flatten`; `map` the records to one".into());
    };
    members(probe, &[], names, "")
}

fn members(
    probe: fn(&[usize]) -> Kind,
    path: &[usize],
    names: &[&str],
    prefix: &str,
) -> Result<Vec<FieldRef>, BoxError> {
    let member = |(index, name): (usize, &&str)| {
        field(probe, &[path, &[index]].concat(), name, &format!("{prefix}{name}")).map(Arc::new)
    };
    names.iter().enumerate().map(member).collect()
}

fn field(
    probe: fn(&[usize]) -> Kind,
    path: &[usize],
    name: &str,
    shown: &str,
) -> Result<Field, BoxError> {
    let inner = |name| field(probe, &[path, &[0]].concat(), name, shown);
    let kind = if path.len() > DEEPEST {
        Kind::Unknown("it is nested without end".into())
    } else {
        probe(path)
    };
    let data_type = match kind {
        Kind::Plain(data_type) => data_type,
        Kind::Enum => DataType::Utf8,
        Kind::Optional => return Ok(inner(name)?.with_nullable(true)),
        Kind::List => DataType::List(inner("element")?.into()),
        Kind::Map => {
            let entry =
                Fields::from(vec![Field::new("key", DataType::Utf8, false), inner("value")?]);
            DataType::Map(Field::new_struct("key_value", entry, false).into(), false)
        }
        Kind::Struct(names) => {
            DataType::Struct(members(probe, path, names, &format!("{shown}."))?.into())
        }
        Kind::Unknown(why) => {
            return Err(format!(
                "the field `{shown}` cannot be a Parquet column: {why}; `map` the records to a struct of \
                 numbers, text, times, options, lists, maps with text keys and other structs"
            ).into());
        }
    };
    Ok(Field::new(name, data_type, false))
}
