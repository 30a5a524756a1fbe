//! The times that a sink writes into a row, and the one it gives to the message around it.

mod json;

use std::fmt;
use std::str::FromStr;

use highwater_time::{BoxError, Timestamp};
use serde::Serialize;

use crate::error::{DecodeError, excerpt};

/// Which time an outgoing row goes by, as in Wikimedia's `KafkaRecordTimestampStrategy`.
///
/// A row has an event time, `dt`, and an ingestion time, `meta.dt`. Every strategy overwrites the
/// ingestion time with the time of writing, and fails if the time it picks is before 1970.
///
/// ```
/// # use highwater_formats::OutputTimestamp;
/// # use highwater_time::Timestamp;
/// let strategy: OutputTimestamp = "ROW_EVENT_TIME".parse()?;
/// let row = std::collections::BTreeMap::from([("dt", "1970-01-01T00:00:01.0079Z")]);
/// let mut json = Vec::new();
/// let time = strategy.stamp_json(&row, None, Timestamp::from_secs(60)?, &mut json)?;
/// assert_eq!(time.as_millis(), 1007);
/// assert_eq!(json, br#"{"dt":"1970-01-01T00:00:01.0079Z","meta":{"dt":"1970-01-01T00:01:00Z"}}"#);
/// # Ok::<(), highwater_time::BoxError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OutputTimestamp {
    /// The stream record's timestamp, which overwrites `dt`. Fails if the stream has none.
    RecordEventTime,
    /// The row's own `dt`, which stays as it is. Fails if the row has none.
    RowEventTime,
    /// The time of writing. `dt` stays as it is, and may be absent.
    RowIngestionTime,
}

/// A typed row that holds the two times of an [`OutputTimestamp`], under any names.
pub trait EventRow {
    /// The row's own time: `dt`.
    fn event_time(&self) -> Option<Timestamp>;

    /// Overwrites `dt`.
    fn set_event_time(&mut self, time: Timestamp);

    /// Overwrites `meta.dt`.
    fn set_ingestion_time(&mut self, time: Timestamp);
}

impl OutputTimestamp {
    /// Every strategy, in the original's order.
    pub const ALL: &[Self] = &[Self::RecordEventTime, Self::RowEventTime, Self::RowIngestionTime];

    /// The original's name, which is also how a strategy prints and parses.
    pub const fn name(self) -> &'static str {
        match self {
            Self::RecordEventTime => "FLINK_RECORD_EVENT_TIME",
            Self::RowEventTime => "ROW_EVENT_TIME",
            Self::RowIngestionTime => "ROW_INGESTION_TIME",
        }
    }

    /// Sets the times of a typed row, and returns the one it goes by: a Kafka timestamp is its
    /// [`as_millis`](Timestamp::as_millis). A sink takes `record_time` and `now` from its context.
    /// After an error the row is as it was.
    pub fn stamp(
        self,
        row: &mut impl EventRow,
        record_time: Option<Timestamp>,
        now: Timestamp,
    ) -> Result<Timestamp, BoxError> {
        let time = self.pick(record_time, || Ok(row.event_time()), now)?;
        if self.overwrites_event_time() {
            row.set_event_time(time);
        }
        row.set_ingestion_time(now);
        Ok(time)
    }

    /// As [`stamp`](Self::stamp), for any row that serialises as a JSON object, which is appended
    /// to `out`. After an error `out` is as it was.
    ///
    /// `dt` and `meta.dt` are RFC 3339. They are added at the end if they are missing, as is `meta`;
    /// a `meta` that is neither null nor an object is an error. All other members keep their order
    /// and their text.
    pub fn stamp_json(
        self,
        row: &impl Serialize,
        record_time: Option<Timestamp>,
        now: Timestamp,
        out: &mut Vec<u8>,
    ) -> Result<Timestamp, BoxError> {
        let text = serde_json::value::to_raw_value(row)
            .map_err(|error| format!("cannot write a record as JSON: {error}"))?;
        let mut row = json::Row::parse(&text)?;
        let time = self.pick(record_time, || row.event_time(), now)?;
        if self.overwrites_event_time() {
            row.set_event_time(time)?;
        }
        row.set_ingestion_time(now)?;
        serde_json::to_writer(out, &row)?;
        Ok(time)
    }

    fn overwrites_event_time(self) -> bool {
        self == Self::RecordEventTime
    }

    fn pick(
        self,
        record_time: Option<Timestamp>,
        row_time: impl FnOnce() -> Result<Option<Timestamp>, BoxError>,
        now: Timestamp,
    ) -> Result<Timestamp, BoxError> {
        let lacks = |what: &str| format!("{self} needs {what}, or choose another strategy");
        let time = match self {
            Self::RecordEventTime => record_time.ok_or_else(|| {
                lacks("the record's timestamp, and the stream has none; call `timestamps`")
            })?,
            Self::RowEventTime => row_time()?
                .ok_or_else(|| lacks("the row's `dt`, which is null or missing; fill it in"))?,
            Self::RowIngestionTime => now,
        };
        if time < Timestamp::EPOCH {
            return Err(lacks(&format!("a time from 1970 on, and found {time}; correct it")).into());
        }
        Ok(time)
    }
}

impl fmt::Display for OutputTimestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for OutputTimestamp {
    type Err = DecodeError;

    /// Takes a [name](Self::name), in upper case.
    fn from_str(text: &str) -> Result<Self, DecodeError> {
        Self::ALL.iter().copied().find(|strategy| strategy.name() == text).ok_or_else(|| {
            let names: Vec<_> = Self::ALL.iter().map(|strategy| strategy.name()).collect();
            let (found, names) = (excerpt(text.as_bytes()), names.join(", "));
            DecodeError::new(format!("{found} is no output timestamp; use one of {names}"))
        })
    }
}

#[cfg(test)]
mod tests;
