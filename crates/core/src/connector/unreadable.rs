//! A record that could not be read, and where it came from.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// Where in its partition a record stands, and what it looked like there.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(crate) position: String,
    pub(crate) raw: Vec<u8>,
}

impl Origin {
    /// `position` is for people, as in `line 17` or `offset 512`. `raw` may be empty.
    pub fn new(position: impl Into<String>, raw: impl Into<Vec<u8>>) -> Self {
        Self { position: position.into(), raw: raw.into() }
    }
}

/// A record that could not be decoded, or had no readable time.
///
/// It displays as one line that says where and why, with control characters escaped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Unreadable {
    /// The partition's name: for a file, its path.
    pub partition: String,
    /// The place in the partition, as in `line 17`.
    pub position: String,
    /// The record as it was read, if the source can tell. It serialises as text if it is UTF-8.
    #[serde(serialize_with = "text_or_bytes", deserialize_with = "serde_bytes::deserialize")]
    pub raw: Vec<u8>,
    /// What is wrong with it.
    pub cause: String,
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { partition, position, cause, .. } = self;
        crate::error::write_printable(f, &format!("{partition} {position}: {cause}"))
    }
}

impl std::error::Error for Unreadable {}

/// A record as it stood in its source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RawRecord {
    /// The partition's name: for a file, its path.
    pub partition: String,
    /// The place in the partition, as in `line 17`.
    pub position: String,
    /// The record as it was read, if the source can tell. It serialises as text if it is UTF-8.
    #[serde(serialize_with = "text_or_bytes", deserialize_with = "serde_bytes::deserialize")]
    pub raw: Vec<u8>,
}

fn text_or_bytes<S: Serializer>(raw: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    match str::from_utf8(raw) {
        Ok(text) => serializer.serialize_str(text),
        Err(_) => serializer.serialize_bytes(raw),
    }
}

#[cfg(test)]
mod tests {
    use highwater_state::plumbing::{StateWriter, take};

    use super::RawRecord;

    #[test]
    fn raw_records_survive_a_checkpoint_as_text_or_as_bytes() {
        for raw in [b"".to_vec(), "é,1".into(), vec![0xe9, b',']] {
            let record = RawRecord { partition: "a".into(), position: "line 1".into(), raw };
            let mut state = StateWriter::default();
            state.put::<RawRecord>(&record).unwrap();
            assert_eq!(take::<RawRecord>(&mut &state.bytes[..], &[]).unwrap(), record);
        }
    }
}
