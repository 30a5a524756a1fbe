//! What a window emits.

use highwater_core::plumbing::{Answer, Batch, Output};
use highwater_time::{BoxError, Timestamp};
use serde::{Deserialize, Serialize};

use super::bounds::Span;

/// The result for one key and window.
///
/// As a record it carries the window's last instant, `end` less a nanosecond, so that it falls in
/// the right window of a later operator. A session's result carries `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct WindowResult<K, V> {
    /// The key, or `()` for a window over the whole stream.
    pub key: K,
    /// The window's first instant.
    pub start: Timestamp,
    /// The first instant after the window. A session ends one gap after its last record.
    pub end: Timestamp,
    /// What the window computed.
    pub value: V,
    /// Why it came out. Each result covers all of its window so far, so a sink can upsert by key
    /// and `start`. Sessions are the exception: their bounds move as they grow and merge, and a
    /// result replaces those of its key that it contains.
    pub firing: Firing,
}

impl<K, V> WindowResult<K, V> {
    /// An [on-time](Firing::OnTime) result, for testing the code that takes them.
    pub fn new(key: K, start: Timestamp, end: Timestamp, value: V) -> Self {
        Self { key, start, end, value, firing: Firing::OnTime }
    }
}

/// Why a window emitted a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Firing {
    /// The window is still open, and an early result was due.
    Early,
    /// The watermark has passed the window.
    OnTime,
    /// A record came within the allowed lateness. It may be the key's first in that window.
    Update,
    /// The window's last result, if you have asked for
    /// [`mark_final`](crate::WindowedStream::mark_final). Without allowed lateness it takes the place
    /// of `OnTime`. With it, it follows when that is over.
    Final,
    /// Takes the place of any of the others but `Early`, in a window that may lack records: they
    /// were read before a restart at which the operator was added, or its state discarded. A
    /// window that takes such a window's results is partial too.
    Partial,
}

/// The result for one key and count window.
///
/// As a record it carries its key's latest timestamp since the key last held no state, or the
/// watermark if that is later, so it is never late at the next operator. A window cut short under
/// a [time to live](crate::CountWindowedStream::time_to_live) carries the time at which that ran
/// out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct CountResult<K, V> {
    /// The key, or `()` for a window over the whole stream.
    pub key: K,
    /// How many records the window holds. It is under the size for a window that was cut short,
    /// and for a key's first sliding windows.
    pub count: u64,
    /// What the window computed.
    pub value: V,
}

impl Span {
    #[inline]
    pub(super) fn emit<K, V, L>(
        self,
        key: K,
        value: V,
        firing: Firing,
        out: &mut Output<WindowResult<K, V>, L>,
    ) {
        out.push(
            self.last,
            WindowResult { key, start: self.start, end: self.end(), value, firing },
        );
    }
}

/// Answers a query with a key's open windows, each as its start, end and value.
pub(super) fn open_windows<K: Clone + Send + 'static, V: Send + 'static>(
    key: &K,
    all: impl Iterator<Item = (Timestamp, Timestamp, Result<V, BoxError>)>,
) -> Result<Answer, BoxError> {
    let result = |(start, end, value): (_, _, Result<V, _>)| {
        value.map(|value| WindowResult {
            key: key.clone(),
            start,
            end,
            value,
            firing: Firing::Early,
        })
    };
    let all = all.map(result).collect::<Result<Vec<_>, BoxError>>()?;
    Ok((!all.is_empty()).then(|| Box::new(all) as _))
}

/// Marks the results of the windows that may lack records, and returns their latest timestamp.
pub(super) fn mark_partial<K, V>(
    results: &mut Batch<WindowResult<K, V>>,
    may_lack_records: impl Fn(&WindowResult<K, V>) -> bool,
) -> Timestamp {
    let mut latest = Timestamp::MIN;
    for (ts, result) in results.iter_mut().filter(|(_, result)| may_lack_records(result)) {
        latest = latest.max(*ts);
        if result.firing != Firing::Early {
            result.firing = Firing::Partial;
        }
    }
    latest
}
