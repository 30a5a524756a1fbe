//! What becomes of the records that are left out.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use highwater::{RawRecord, Stream, Unreadable};
use serde::{Deserialize, Serialize};

use crate::guarded_output::Seen;
use crate::terminal::{in_terms_of_flags, say};

/// Enough for a wrong field name to explain itself.
const SHOWN: usize = 3;

/// A record on its way to process 0. Only an unreadable one has a cause.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Reject {
    partition: String,
    position: String,
    raw: Vec<u8>,
    cause: Option<String>,
}

/// The first unreadable record and the first late one of this run.
#[derive(Debug, Default)]
pub(crate) struct FirstRejects {
    pub unreadable: OnceLock<Reject>,
    pub late: OnceLock<Reject>,
}

impl FirstRejects {
    /// Takes them from `rejects`, in whichever process they were found.
    pub fn keep(self: Arc<Self>, rejects: Stream<Reject>) {
        let has_sent = [false; 2].map(AtomicBool::new);
        let is_first = move |reject: &Reject| {
            !has_sent[usize::from(reject.cause.is_some())].swap(true, Ordering::Relaxed)
        };
        let keep = move |reject: Reject| {
            let first = if reject.cause.is_some() { &self.unreadable } else { &self.late };
            first.get_or_init(|| reject);
        };
        rejects.filter(is_first).gather().map(keep).discard();
    }
}

impl fmt::Display for Reject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.partition, self.position)?;
        self.cause.iter().try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// A line of the --rejects file.
#[derive(Serialize)]
pub(crate) struct Row {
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

impl From<Reject> for Row {
    fn from(Reject { partition, position, raw, cause }: Reject) -> Self {
        let record =
            String::from_utf8(raw).map_or_else(|bad| Raw::Bytes(bad.into_bytes()), Raw::Text);
        let reason = if cause.is_some() { "unreadable" } else { "late" };
        let cause = cause.as_ref().map(in_terms_of_flags);
        Self { reason, file: partition, position, cause, record }
    }
}

pub(crate) fn unite(
    unreadable: Stream<Unreadable>,
    late: Option<Stream<RawRecord>>,
    seen: Arc<Seen>,
) -> Stream<Reject> {
    let count = AtomicUsize::new(0);
    let unreadable = unreadable.map(move |record| {
        seen.note(false);
        if count.fetch_add(1, Ordering::Relaxed) < SHOWN {
            say(format_args!("unreadable: {}", in_terms_of_flags(&record)));
        }
        let Unreadable { partition, position, raw, cause, .. } = record;
        Reject { partition, position, raw, cause: Some(cause) }
    });
    let late = late.map(|late| {
        late.map(|RawRecord { partition, position, raw, .. }| Reject {
            partition,
            position,
            raw,
            cause: None,
        })
    });
    late.into_iter().fold(unreadable, Stream::union)
}
