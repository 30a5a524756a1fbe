//! Watches one followed file: whether it has grown, and when it is finished with.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use highwater_time::Timestamp;

use super::identity::Identity;
use super::rotation::Wanted;
use super::stored::Stored;

/// How often quiet files and their directories are looked at.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// How long a rotated file must be quiet to be finished. Its writer goes on until told to reopen.
const GRACE: Duration = Duration::from_secs(5);

pub(super) struct Follower {
    identity: Identity,
    live_name: PathBuf,
    wanted: Wanted,
    /// The size at which the file ran dry, and since when it has been of no further interest.
    dry: Option<(u64, Timestamp)>,
}

impl Follower {
    pub fn new(identity: Identity, live_name: PathBuf, wanted: Wanted) -> Self {
        Self { identity, live_name, wanted, dry: None }
    }

    pub fn ran_dry(&mut self, stored: &Stored, now: Timestamp) {
        self.dry.get_or_insert((stored.offset, now));
    }

    /// Whether a read would find more bytes, or the end.
    pub fn has_news(&mut self, stored: &mut Stored, now: Timestamp) -> io::Result<bool> {
        let Some((size, since)) = &mut self.dry else { return Ok(true) };
        stored.verify()?;
        if !stored.was_truncated && !stored.is_gone && stored.size()?.min(stored.limit) == *size {
            let is_wanted = self.wanted.lock().contains(&self.identity);
            if !stored.is_compressed && (is_wanted || self.identity.is_at(&self.live_name)) {
                *since = now;
            }
            if now < since.saturating_add(GRACE) {
                return Ok(false);
            }
            stored.may_grow = false;
        }
        self.dry = None;
        Ok(true)
    }
}
