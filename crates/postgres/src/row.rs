//! A record as the JSON from which the server makes a row.

use highwater_time::BoxError;
use serde::Serialize;
use serde_content::{Data, Number, Serializer, Value};
use serde_json::{Map, Value as Json};

/// The server cuts a longer one short in a statement, but not in the JSON.
const LONGEST_NAME: usize = 63;

/// The columns of `bytea`, and of arrays of it.
#[derive(Default)]
pub(crate) struct ByteColumns {
    pub single: Vec<String>,
    pub arrays: Vec<String>,
}

pub(crate) fn row_of(
    record: &impl Serialize,
    byte_columns: &ByteColumns,
) -> Result<Map<String, Json>, BoxError> {
    let mut value = Serializer::new().human_readable().serialize(record)?;
    spell_floats(&mut value);
    let Json::Object(mut row) = serde_json::to_value(value)? else {
        return Err("a record has no named fields; `map` the records to a struct".into());
    };
    for (name, cell) in &mut row {
        if name.len() > LONGEST_NAME {
            return Err(format!(
                "the field {name:?} has a name of over {LONGEST_NAME} bytes; rename it"
            )
            .into());
        } else if cell.as_str().is_some_and(|text| text.contains('\0')) {
            return Err(
                format!("the field {name:?} has a NUL, which text cannot hold; remove it").into()
            );
        } else if byte_columns.single.contains(name) {
            spell_bytes(cell)?;
        } else if byte_columns.arrays.contains(name) {
            cell.as_array_mut().into_iter().flatten().try_for_each(spell_bytes)?;
        }
    }
    Ok(row)
}

fn spell_bytes(cell: &mut Json) -> Result<(), BoxError> {
    if cell.is_array() {
        let bytes: Vec<u8> = serde_json::from_value(cell.take())?;
        let digits = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        *cell = format!("\\x{digits}").into();
    }
    Ok(())
}

/// JSON would make NULL of those that are not finite, and 0.10000000149 of the `f32` 0.1.
fn spell_floats(value: &mut Value) {
    let in_fields = |data: &mut Data| match data {
        Data::Unit => {}
        Data::NewType { value } => spell_floats(value),
        Data::Tuple { values } => values.iter_mut().for_each(spell_floats),
        Data::Struct { fields } => fields.iter_mut().for_each(|(_, value)| spell_floats(value)),
    };
    match value {
        Value::Number(Number::F32(it)) if !it.is_finite() => *value = it.to_string().into(),
        Value::Number(Number::F64(it)) if !it.is_finite() => *value = it.to_string().into(),
        Value::Number(Number::F32(it)) => {
            *value = Value::Number(Number::F64(it.to_string().parse().unwrap_or((*it).into())));
        }
        Value::Option(Some(inner)) => spell_floats(inner),
        Value::Seq(items) | Value::Tuple(items) => items.iter_mut().for_each(spell_floats),
        Value::Map(members) => members.iter_mut().for_each(|(_, value)| spell_floats(value)),
        Value::Struct(it) => in_fields(&mut it.data),
        Value::Enum(it) => in_fields(&mut it.data),
        _ => {}
    }
}
