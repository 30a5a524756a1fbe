//! The name of a record's folder, as Hive spells it.

use std::fmt::Write;

use highwater_formats::TimeOptions;
use highwater_time::{BoxError, Timestamp};

/// What most file systems allow.
const LONGEST_NAME: usize = 255;
/// What Hive, Spark and DuckDB read as no value.
const EMPTY: &str = "__HIVE_DEFAULT_PARTITION__";

pub(super) struct Level<T> {
    name: String,
    value: Value<T>,
}

type Text<T> = Box<dyn Fn(&T) -> String + Send>;

enum Value<T> {
    Own(Text<T>),
    /// With the last second that it was asked for, and its text.
    Time(String, Option<(i64, String)>),
}

fn escape(text: &str, into: &mut String) {
    for char in text.chars() {
        if char.is_alphanumeric() || "-_.".contains(char) {
            into.push(char);
        } else {
            char.encode_utf8(&mut [0; 4]).bytes().for_each(|byte| _ = write!(into, "%{byte:02X}"));
        }
    }
}

impl<T> Level<T> {
    pub fn by(name: &str, value: Text<T>) -> Self {
        Self { name: name.into(), value: Value::Own(value) }
    }

    pub fn by_time(name: &str, format: &str) -> Self {
        Self { name: name.into(), value: Value::Time(format.into(), None) }
    }

    /// Adds `name=value/` to a path.
    pub fn append(
        &mut self,
        record: &T,
        (ts, times): (Option<Timestamp>, &TimeOptions),
        path: &mut String,
    ) -> Result<(), BoxError> {
        let start = path.len();
        escape(&self.name, path);
        path.push('=');
        match &mut self.value {
            Value::Own(value) => {
                escape(Some(&*value(record)).filter(|it| !it.is_empty()).unwrap_or(EMPTY), path)
            }
            Value::Time(format, last) => {
                let ts = ts.ok_or("its folders go by time, but its records have no timestamps; call `timestamps` on their source")?;
                last.take_if(|(second, _)| *second != ts.as_secs());
                escape(
                    &last.get_or_insert_with(|| (ts.as_secs(), times.print(ts, format))).1,
                    path,
                );
            }
        }
        if path.len() - start > LONGEST_NAME {
            let shown: String = path[start..].chars().take(60).collect();
            return Err(format!(
                "the folder {shown}... would have a name of over {LONGEST_NAME} bytes; shorten the value"
            )
            .into());
        }
        path.push('/');
        Ok(())
    }
}
