//! Ties the logs that the watcher knows to the partitions that stand for them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use highwater_time::BoxError;
use parking_lot::Mutex;

use super::Files;
use super::bookmark::{Bookmark, has_grown};
use super::file_id::{FileId, Id};
use super::follow::Follower;
use super::log::{Holder, Log, Notes, Status};
use super::watcher::Watcher;

const NOT_SHARED: &str = "process 0 has found a file to follow that this process does not see; put \
                          followed files on one file system that all share, as copies do not count";

pub(super) struct Followed {
    watcher: Arc<Mutex<Watcher>>,
    /// The serial number of each partition's log.
    serials: HashMap<FileId, u64>,
    /// The partitions whose bookmarks have been taken in.
    resumed: usize,
}

impl Followed {
    pub fn new(files: Arc<Files>) -> Self {
        let watcher = Arc::new(Mutex::new(Watcher::new(files)));
        Self { watcher, serials: HashMap::new(), resumed: 0 }
    }

    /// Takes in the partitions of a checkpoint.
    pub fn restore(&mut self, saved: &[FileId]) {
        let mut watcher = self.watcher.lock();
        for id in saved {
            if let Id::Log(log) = &id.0 {
                watcher.next_serial = watcher.next_serial.max(log.serial);
            }
        }
        for (id, log) in saved.iter().filter_map(|id| Some((id, log_of(id)?))) {
            self.serials.insert(id.clone(), watcher.add(log));
        }
    }

    /// Takes in what a checkpoint knows of a partition's log.
    pub fn resume(&mut self, id: &FileId, bookmark: &Bookmark, has_ended: bool) {
        let mut watcher = self.watcher.lock();
        let Some(log) = self.serials.get(id).and_then(|it| watcher.logs.get_mut(it)) else {
            return;
        };
        log.status = bookmark.status();
        log.last_path = log.status.live_name.clone();
        log.was_live_at_checkpoint = log.status.notes.is_rotated == Some(false) && !log.is_empty();
        log.ended_at = has_ended.then_some(log.status.contents.length);
        if bookmark.lists_old_rotations() {
            log.lacks_old_rotations = None;
        }
        self.resumed += 1;
    }

    /// Looks at the files. Returns the new logs, with their files, and when to look again.
    pub fn look(
        &mut self,
        is_start: bool,
        is_draining: bool,
    ) -> Result<(Vec<(FileId, Status)>, Duration), BoxError> {
        let mut watcher = self.watcher.lock();
        watcher.is_start |= is_start;
        if is_draining { watcher.look_for_drain() } else { watcher.look() }?;
        let mut found = Vec::new();
        for log in std::mem::take(&mut watcher.found) {
            let status = watcher.logs.get(&log.serial).map(|it| it.status.clone());
            let (serial, id) = (log.serial, FileId(Id::Log(log.into())));
            self.serials.insert(id.clone(), serial);
            found.push((id, status.unwrap_or_default()));
        }
        if self.serials.len() > watcher.logs.len() {
            self.serials.retain(|_, serial| watcher.logs.contains_key(serial));
        }
        for log in watcher.logs.values_mut() {
            if log.ended_at.take().is_some_and(|end| log.status.contents.length > end)
                && !log.status.notes.is_old
            {
                return Err(has_grown(log.last_path.display()).into());
            }
        }
        Ok((found, watcher.wait()))
    }

    /// The file that holds a partition's log.
    pub fn path_of(&self, id: &FileId) -> Option<PathBuf> {
        let watcher = self.watcher.lock();
        let log = watcher.logs.get(self.serials.get(id)?)?;
        log.status.holder.as_ref().map(|Holder { path, .. }| path.clone())
    }

    pub fn open(
        &mut self,
        id: &FileId,
        resume: Option<&Bookmark>,
        is_shared: bool,
        waker: &Waker,
    ) -> Result<Follower, BoxError> {
        // A source that wraps this one may not have passed the bookmarks on.
        let is_untold = resume.is_some() && self.resumed == 0;
        let mut watcher = self.watcher.lock();
        let known = self.serials.get(id).copied().filter(|it| watcher.logs.contains_key(it));
        let serial = match known.or_else(|| found_elsewhere(&watcher, id)) {
            Some(serial) if !is_untold => serial,
            stale => {
                stale.and_then(|serial| watcher.logs.remove(&serial));
                let mut log = log_of(id).unwrap_or_default();
                log.status = resume.map_or(log.status, Bookmark::status);
                let serial = watcher.add(log);
                watcher.look()?;
                let is_seen = watcher.logs.get(&serial).is_some_and(|log| log.key().is_some());
                let has_lines = matches!(&id.0, Id::Log(id) if id.contents.length > 0);
                if is_shared && resume.is_none() && has_lines && !is_seen {
                    return Err(NOT_SHARED.into());
                }
                serial
            }
        };
        // The look may just have found that it is over.
        let mut over = log_of(id).unwrap_or_default();
        over.status.is_over = true;
        let log = watcher.logs.get_mut(&serial).unwrap_or(&mut over);
        log.is_claimed = true;
        if let Id::Log(id) = &id.0 {
            log.status.notes.is_old = id.is_old;
        }
        log.publish();
        log.mailbox.lock().waker = Some(waker.clone());
        let done = resume.map_or(0, Bookmark::done);
        Ok(Follower::new(self.watcher.clone(), log.mailbox.clone(), done))
    }
}

/// This process's record of a log that process 0 has found.
fn found_elsewhere(watcher: &Watcher, id: &FileId) -> Option<u64> {
    let Id::Log(id) = &id.0 else { return None };
    let is_it = |log: &Log| {
        let contents = &log.status.contents;
        let is_alike = contents.length < id.contents.length || id.contents.head.matches(&log.head);
        let inodes = [log.first_inode, Some(log.status.inode)];
        let is_free = !log.is_claimed && !log.status.notes.is_dormant;
        is_free && inodes.contains(&Some(id.inode)) && is_alike
    };
    watcher.logs.iter().find(|(_, log)| is_it(log)).map(|(&serial, _)| serial)
}

/// What a partition's name alone tells of its log.
fn log_of(id: &FileId) -> Option<Log> {
    let log = match &id.0 {
        Id::Log(id) => Log::new(Status {
            live_name: (&id.live_name).into(),
            inode: id.inode,
            contents: id.contents,
            notes: Notes { is_old: id.is_old, ..Notes::default() },
            ..Status::default()
        }),
        Id::Followed { directory, identity } => {
            let live_name = Path::new(directory).join("a rotated file");
            let status = Status { live_name, inode: identity.inode, ..Status::default() };
            Log { lacks_old_rotations: Some(identity.made()), ..Log::new(status) }
        }
        Id::Named { .. } | Id::Pipe { .. } => return None,
    };
    Some(Log { is_claimed: true, ..log })
}
