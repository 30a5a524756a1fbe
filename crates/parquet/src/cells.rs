//! Spells a cell of a column as the other formats would, so that `Field` reads all alike.

use std::fmt::Write;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::{
    ArrowTimestampType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type, Int16Type,
    Int32Type, Int64Type, Time32MillisecondType, Time64MicrosecondType, Time64NanosecondType,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, UInt8Type,
    UInt16Type, UInt32Type, UInt64Type,
};
use arrow_schema::{DataType, TimeUnit};
use highwater_formats::codec::Value;
use highwater_time::BoxError;

/// The cell at the end of `members`, which leads through structs.
pub(crate) fn cell<'a>(
    mut column: &'a dyn Array,
    members: &[String],
    row: usize,
    text: &'a mut String,
) -> Result<Value<'a>, BoxError> {
    for member in members {
        match column.as_struct_opt().and_then(|all| all.column_by_name(member)) {
            Some(_) if column.is_null(row) => return Ok(Value::Null),
            Some(inner) => column = inner,
            None => return Ok(Value::Missing),
        }
    }
    if column.is_null(row) {
        return Ok(Value::Null);
    }
    text.clear();
    macro_rules! number {
        ($type:ty) => {
            write!(text, "{}", column.as_primitive::<$type>().value(row))
        };
    }
    macro_rules! time {
        ($type:ty, $method:ident) => {{
            write!(text, "{}", column.as_primitive::<$type>().$method(row).ok_or(OUT_OF_RANGE)?)?;
            return Ok(Value::Text(text.as_bytes()));
        }};
    }
    match column.data_type() {
        DataType::Null => return Ok(Value::Null),
        DataType::Utf8 => return Ok(Value::Text(column.as_string::<i32>().value(row).as_bytes())),
        DataType::Binary => return Ok(Value::Text(column.as_binary::<i32>().value(row))),
        DataType::Timestamp(TimeUnit::Millisecond, zone) => {
            return instant::<TimestampMillisecondType>(column, row, zone.is_some(), text);
        }
        DataType::Timestamp(TimeUnit::Microsecond, zone) => {
            return instant::<TimestampMicrosecondType>(column, row, zone.is_some(), text);
        }
        DataType::Timestamp(TimeUnit::Nanosecond, zone) => {
            return instant::<TimestampNanosecondType>(column, row, zone.is_some(), text);
        }
        DataType::Date32 => time!(Date32Type, value_as_date),
        DataType::Time32(TimeUnit::Millisecond) => time!(Time32MillisecondType, value_as_time),
        DataType::Time64(TimeUnit::Microsecond) => time!(Time64MicrosecondType, value_as_time),
        DataType::Time64(TimeUnit::Nanosecond) => time!(Time64NanosecondType, value_as_time),
        // UUIDs are stored so.
        DataType::FixedSizeBinary(_) => {
            let bytes = column.as_fixed_size_binary().value(row);
            for (index, byte) in bytes.iter().enumerate() {
                let dash =
                    if bytes.len() == 16 && [4, 6, 8, 10].contains(&index) { "-" } else { "" };
                write!(text, "{dash}{byte:02x}")?;
            }
            return Ok(Value::Text(text.as_bytes()));
        }
        DataType::Boolean => write!(text, "{}", column.as_boolean().value(row)),
        DataType::Decimal128(..) => {
            text.write_str(&column.as_primitive::<Decimal128Type>().value_as_string(row))
        }
        DataType::Int8 => number!(Int8Type),
        DataType::Int16 => number!(Int16Type),
        DataType::Int32 => number!(Int32Type),
        DataType::Int64 => number!(Int64Type),
        DataType::UInt8 => number!(UInt8Type),
        DataType::UInt16 => number!(UInt16Type),
        DataType::UInt32 => number!(UInt32Type),
        DataType::UInt64 => number!(UInt64Type),
        DataType::Float32 => number!(Float32Type),
        DataType::Float64 => number!(Float64Type),
        DataType::List(_) => return Ok(Value::Nested(b"[]")),
        DataType::Struct(_) | DataType::Map(..) => return Ok(Value::Nested(b"{}")),
        other => {
            return Err(
                format!("a column has the type {other}; store it as text or a number").into()
            );
        }
    }?;
    Ok(Value::Literal(text.as_bytes()))
}

const OUT_OF_RANGE: &str = "a date or a time is out of range";

/// One without a zone gets none, so that the reader's options decide.
fn instant<'a, T: ArrowTimestampType>(
    column: &dyn Array,
    row: usize,
    is_utc: bool,
    text: &'a mut String,
) -> Result<Value<'a>, BoxError> {
    let time = column.as_primitive::<T>().value_as_datetime(row).ok_or(OUT_OF_RANGE)?;
    write!(text, "{time:?}{}", if is_utc { "Z" } else { "" })?;
    Ok(Value::Text(text.as_bytes()))
}
