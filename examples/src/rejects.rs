//! What becomes of the records that are left out.

use std::sync::atomic::{AtomicUsize, Ordering};

use highwater::{Original, Stream, Unreadable};
use serde::Serialize;

use crate::terminal::{in_terms_of_flags, say};

/// Enough for a wrong field name to explain itself.
const SHOWN: usize = 3;

#[derive(Serialize)]
pub(crate) struct Reject {
    reason: &'static str,
    file: String,
    position: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<String>,
    record: Raw,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Raw {
    Text(String),
    Bytes(Vec<u8>),
}

impl Reject {
    fn new(file: String, position: String, raw: Vec<u8>, cause: Option<String>) -> Self {
        let record =
            String::from_utf8(raw).map_or_else(|bad| Raw::Bytes(bad.into_bytes()), Raw::Text);
        Self {
            reason: if cause.is_some() { "unreadable" } else { "late" },
            file,
            position,
            cause,
            record,
        }
    }
}

pub(crate) fn gather(
    unreadable: Stream<Unreadable>,
    late: Option<Stream<Original>>,
) -> Stream<Reject> {
    let seen = AtomicUsize::new(0);
    let unreadable = unreadable.map(move |record| {
        if seen.fetch_add(1, Ordering::Relaxed) < SHOWN {
            say(format_args!("unreadable: {}", in_terms_of_flags(&record)));
        }
        Reject::new(record.partition, record.position, record.raw, Some(record.cause))
    });
    let late = late
        .map(|late| late.map(|late| Reject::new(late.partition, late.position, late.raw, None)));
    late.into_iter().fold(unreadable, Stream::union)
}
