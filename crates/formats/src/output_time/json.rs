//! Reads and sets `dt` and `meta.dt` in a JSON object, leaving the other members' text alone.

use std::borrow::Cow;
use std::fmt;

use highwater_time::{BoxError, Timestamp};
use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};

use crate::error::excerpt;

/// An object's members, in order. `serde_json::Value` would sort them and round their numbers.
#[derive(Default)]
pub(super) struct Row<'a>(Vec<(String, Cow<'a, RawValue>)>);

impl<'a> Row<'a> {
    pub fn parse(text: &'a RawValue) -> Result<Self, BoxError> {
        Self::object(text, "a row")
    }

    pub fn event_time(&self) -> Result<Option<Timestamp>, BoxError> {
        let Some(value) = self.get("dt") else { return Ok(None) };
        let text: String = serde_json::from_str(value.get())
            .map_err(|_| format!("`dt` must be an RFC 3339 string, not {}", shown(value)))?;
        Ok(Some(text.parse().map_err(|error| format!("`dt`: {error}"))?))
    }

    pub fn set_event_time(&mut self, time: Timestamp) -> Result<(), BoxError> {
        self.set("dt", to_raw_value(&time)?);
        Ok(())
    }

    pub fn set_ingestion_time(&mut self, time: Timestamp) -> Result<(), BoxError> {
        let meta = self.get("meta").map(|meta| Row::object(meta, "`meta`"));
        let mut meta = meta.transpose()?.unwrap_or_default();
        meta.set("dt", to_raw_value(&time)?);
        self.set("meta", to_raw_value(&meta)?);
        Ok(())
    }

    fn object(text: &'a RawValue, what: &str) -> Result<Self, BoxError> {
        text.deserialize_map(Self::default()).map_err(|_| {
            format!("{what} must be a JSON object to take a timestamp, not {}", shown(text)).into()
        })
    }

    /// Null counts as missing. Of members with one name the last counts, as in most readers.
    fn get(&self, name: &str) -> Option<&RawValue> {
        let (_, value) = self.0.iter().rfind(|(key, _)| key == name)?;
        (value.get() != "null").then_some(value)
    }

    /// Leaves one member of that name, so that no reader finds an old value.
    fn set(&mut self, name: &str, value: Box<RawValue>) {
        let place = self.0.iter().position(|(key, _)| key == name).unwrap_or(self.0.len());
        self.0.retain(|(key, _)| key != name);
        self.0.insert(place, (name.to_owned(), Cow::Owned(value)));
    }
}

fn shown(value: &RawValue) -> String {
    excerpt(value.get().as_bytes())
}

impl<'a> Visitor<'a> for Row<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut members: A) -> Result<Self, A::Error> {
        while let Some((key, value)) = members.next_entry()? {
            self.0.push((key, Cow::Borrowed(value)));
        }
        Ok(self)
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
