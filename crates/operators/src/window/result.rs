//! What a window emits.

use highwater_time::Timestamp;
use serde::{Deserialize, Serialize};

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
}
