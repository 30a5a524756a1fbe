//! A record as the JSON from which the server makes a row.

use highwater_time::BoxError;
use serde::Serialize;
use serde_content::{Data, Number, Serializer, Value};
use serde_json::{Map, Value as Json};

pub(crate) fn row_of(
    record: &impl Serialize,
    byte_columns: &[String],
) -> Result<Map<String, Json>, BoxError> {
    let mut value = Serializer::new().human_readable().serialize(record)?;
    spell_floats(&mut value);
    let Json::Object(mut row) = serde_json::to_value(value)? else {
        return Err("a record has no named fields; `map` the records to a struct".into());
    };
    for name in byte_columns {
        if let Some(cell) = row.get_mut(name).filter(|cell| cell.is_array()) {
            let bytes: Vec<u8> = serde_json::from_value(cell.take())?;
            *cell =
                format!("\\x{}", String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))))
                    .into();
        }
    }
    Ok(row)
}

/// JSON would make NULL of those that are not finite.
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
        Value::Option(Some(inner)) => spell_floats(inner),
        Value::Seq(items) | Value::Tuple(items) => items.iter_mut().for_each(spell_floats),
        Value::Map(members) => members.iter_mut().for_each(|(_, value)| spell_floats(value)),
        Value::Struct(it) => in_fields(&mut it.data),
        Value::Enum(it) => in_fields(&mut it.data),
        _ => {}
    }
}
