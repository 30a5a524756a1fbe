//! Reads one followed log from whichever file holds it, and decides when it is idle or has ended.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::{ReadStatus, SourceOutput};
use highwater_time::{BoxError, Timestamp};
use parking_lot::Mutex;

use super::identity::Key;
use super::log::{Mailbox, Status};
use super::missing::GRACE;
use super::open_file::OpenFile;
use super::probe::View;
use super::stored::Medium;
use super::watcher::{POLL, Watcher};

/// How long the rest of a rotated log's last line is waited for.
const GRACE_FOR_LINE: Duration = Duration::from_secs(20);
/// How often a drain seeks a log whose file keeps changing.
const LOOKS_IN_DRAIN: u32 = 8;

pub(super) struct Follower {
    watcher: Arc<Mutex<Watcher>>,
    mailbox: Arc<Mutex<Mailbox>>,
    pub status: Arc<Status>,
    /// The file that is being read.
    holder: Option<(Key, View)>,
    /// How much of the log that file has.
    available: u64,
    /// How much of the log was there when it last ran dry.
    dry_at: u64,
    /// How much of the log has become records, or been reported as lost.
    pub done: u64,
    /// Whether the decoders have yet to be told that nothing follows.
    needs_end: bool,
    /// The doubt in its notes that has been reported, or found to be needless.
    settled_doubt: Option<String>,
    quiet_since: Option<Timestamp>,
    /// Whether it has stopped holding back the watermark.
    pub is_retired: bool,
    /// Once the job is being drained.
    looks_left: Option<u32>,
}

impl Follower {
    pub fn new(watcher: Arc<Mutex<Watcher>>, mailbox: Arc<Mutex<Mailbox>>, done: u64) -> Self {
        let status = mailbox.lock().status.clone();
        Self {
            watcher,
            mailbox,
            status,
            holder: None,
            available: 0,
            dry_at: done,
            done,
            needs_end: false,
            settled_doubt: None,
            quiet_since: None,
            is_retired: false,
            looks_left: None,
        }
    }

    pub fn drain(&mut self) {
        self.looks_left = Some(LOOKS_IN_DRAIN);
    }

    /// The latest status, which may know of copies that the last read did not.
    pub fn latest(&self) -> Arc<Status> {
        let mut status = self.mailbox.lock().status.clone();
        if self.settled_doubt.is_some() && self.settled_doubt == status.notes.doubt {
            Arc::make_mut(&mut status).notes.doubt = None;
        }
        status
    }

    fn settle_doubt<T>(&mut self, is_gap: bool, out: &mut SourceOutput<'_, T>) {
        if let Some(doubt) = &self.status.notes.doubt {
            self.settled_doubt = Some(doubt.clone());
            if is_gap {
                out.report_gap(doubt);
            }
        }
    }

    pub fn read<T: Send + 'static>(
        &mut self,
        file: &mut OpenFile<T>,
        out: &mut SourceOutput<'_, T>,
    ) -> Result<ReadStatus, BoxError> {
        let is_draining = self.looks_left.is_some();
        if is_draining {
            self.watcher.lock().look_for_drain()?;
        }
        self.status = self.latest();
        if self.status.notes.is_old {
            self.settle_doubt(true, out);
            out.mark_idle();
            let has_ended = is_draining || self.status.is_over;
            self.is_retired = true;
            return Ok(if has_ended { ReadStatus::End } else { ReadStatus::Pending });
        }
        self.find_file(file)?;
        if self.available > self.dry_at || !file.stored.lock().may_grow {
            let status = file.read(out)?;
            if status == ReadStatus::More || !file.stored.lock().is_gone {
                (self.quiet_since, self.is_retired) = (None, false);
            }
            if status == ReadStatus::More {
                return Ok(status);
            }
            self.note_stop(file, status == ReadStatus::End);
        }
        let is_missing = file.stored.lock().is_gone;
        if is_missing && self.status.holder.is_some() {
            match &mut self.looks_left {
                None => return Ok(ReadStatus::RetryIn(POLL)),
                Some(0) => {}
                Some(looks) => {
                    *looks -= 1;
                    self.watcher.lock().look()?;
                    return Ok(ReadStatus::More);
                }
            }
        }
        // Its descriptor may have reached its end, and lines that were seen get a gap of their own.
        let length = self.status.contents.length;
        let is_cut = is_missing || self.available < length;
        self.settle_doubt(is_cut && (self.done >= length || file.has_passed(length)), out);
        out.mark_caught_up();
        Ok(self.rest(file, is_missing, out))
    }

    /// Points the file's bytes at the log's holder.
    fn find_file<T: Send + 'static>(&mut self, file: &mut OpenFile<T>) -> Result<(), BoxError> {
        let Some(holder) = &self.status.holder else {
            // A deleted file can be read on through its descriptor.
            let grown = file.stored.lock().expect_all_of_open_file()?;
            if let (Some(length), Some((_, View::Stored))) = (grown, self.holder) {
                self.available = length;
            }
            return Ok(());
        };
        let now = (holder.stamp.key, holder.view);
        if self.holder.replace(now) != Some(now) {
            // Places are counted in unpacked bytes, so they hold in an archive too.
            file.close();
            self.dry_at = self.done;
        }
        let mut stored = file.stored.lock();
        if let Medium::Disk { path, .. } = &mut stored.medium {
            PathBuf::clone_from(path, &holder.path);
        }
        stored.expect(holder.stored);
        self.available = holder.length;
        Ok(())
    }

    fn note_stop<T: Send + 'static>(&mut self, file: &mut OpenFile<T>, has_ended: bool) {
        let is_whole = has_ended || !file.has_remainder();
        let mut stored = file.stored.lock();
        stored.may_grow |= has_ended || stored.is_gone;
        if !stored.is_gone {
            self.dry_at = self.dry_at.max(self.available);
            self.done = if is_whole { self.dry_at } else { self.done };
            self.needs_end = !has_ended && (!is_whole || stored.is_compressed);
        }
        file.is_spent |= has_ended;
    }

    /// What to do when all that is there has been read.
    fn rest<T: Send + 'static>(
        &mut self,
        file: &mut OpenFile<T>,
        is_missing: bool,
        out: &mut SourceOutput<'_, T>,
    ) -> ReadStatus {
        let (status, is_draining) = (self.status.clone(), self.looks_left.is_some());
        let (is_compressed, name) = (file.stored.lock().is_compressed, status.live_name.display());
        let is_written = status.is_live && !is_compressed;
        let length = status.contents.length;
        if is_written && self.available >= length && !is_draining {
            (self.quiet_since, self.is_retired) = (None, false);
            return ReadStatus::Pending;
        }
        let can_end = self.needs_end && !is_missing && self.available >= length;
        let may_go_on = can_end && status.holder.is_some() && !is_compressed;
        let since = *self.quiet_since.get_or_insert(out.now());
        let due = since.saturating_add(if may_go_on { GRACE_FOR_LINE } else { GRACE });
        let has_nothing_left =
            status.is_over && length == 0 || status.notes.is_dormant && is_missing;
        if out.now() < due && !is_draining && !has_nothing_left {
            return ReadStatus::RetryIn(POLL);
        }
        if is_draining && !is_missing && file.stop_waiting_for_start() {
            self.dry_at = 0;
            return ReadStatus::More;
        }
        if can_end && !(is_draining && status.is_live) {
            (file.stored.lock().may_grow, self.needs_end) = (false, false);
            return ReadStatus::More;
        }
        let place = file.place();
        if can_end {
            if self.done < length {
                let line = place.lines + 1;
                out.report_gap(format!(
                    "{name} has no line break after line {line}, so that is left unread"
                ));
            }
        } else if self.done < length && !file.has_passed(length) {
            let is_sought = !(status.is_over || status.notes.is_dormant || is_draining);
            if status.holder.is_none() && is_sought {
                return ReadStatus::RetryIn(POLL);
            }
            let line = place.lines + 1;
            out.report_gap(format!("{name} was truncated or removed before line {line} was read"));
            (self.done, self.dry_at) = (length, length);
        }
        if is_draining || status.is_over {
            return ReadStatus::End;
        }
        if !is_written && !std::mem::replace(&mut self.is_retired, true) {
            out.mark_idle();
        }
        ReadStatus::Pending
    }
}
