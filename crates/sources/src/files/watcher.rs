//! Keeps track of which file holds which log, as files are renamed, copied, truncated, replaced
//! and compressed.
//!
//! A reader reads only bytes that the watcher has seen, and checks after each read that its file
//! still has them. So whatever happens between two looks, the next look knows all that was read.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use super::Files;
use super::identity::{Key, Stamp, directory_of, naming};
use super::log::{Log, LogId, Status, has_records};
use super::missing::{GRACE, doubt_after_restart, give_up, seal};
use super::names::{has_archive_name, is_named_after, live_names};
use super::placing::{Moment, Verdict, place};
use super::probe::{Probe, View};
use super::signature::check_is_text;
use super::survey::{
    Kind, LiveNames, Seen, add_strays, matched, nearby, rotation_directories, see,
};

/// How often files and their directories are looked at, unless they are many.
pub(super) const POLL: Duration = Duration::from_millis(250);
/// Many files are looked at less often, so that watching takes a fixed share of a core.
const WAIT_PER_FILE: Duration = Duration::from_micros(500);
/// The clock that dates files is coarse, so a file this young may change and keep its stamp.
const CLOCK_GRAIN: Duration = Duration::from_millis(100);

pub(super) struct Watcher {
    files: Arc<Files>,
    /// By serial number.
    pub logs: BTreeMap<u64, Log>,
    pub next_serial: u64,
    /// The logs that have been found, and not yet made partitions.
    pub found: Vec<LogId>,
    /// Whether the next look is a new job's first.
    pub is_start: bool,
    /// The sum of the waits between looks.
    clock: Duration,
    /// The files that have been placed, as they were then.
    placed: HashMap<Key, Stamp>,
    /// The files that are [`Verdict::Unsettled`], and since when.
    unsettled: HashMap<Key, Duration>,
    /// The names whose logs have lately left them, and when.
    rotated: HashMap<PathBuf, Duration>,
    /// The files that have been warned of as copies.
    twins: HashSet<Key>,
    /// The directories that seem to be for rotations, although no log has been traced there.
    suspected: BTreeSet<PathBuf>,
    /// When the job first started, since the epoch.
    began: Option<Duration>,
    /// What the last look saw, if it left nothing to do.
    quiet: Option<(Vec<Seen>, LiveNames)>,
    is_draining: bool,
}

impl Watcher {
    pub fn new(files: Arc<Files>) -> Self {
        let (logs, found, placed, unsettled, rotated) = Default::default();
        Self {
            files,
            logs,
            next_serial: 0,
            found,
            is_start: false,
            clock: Duration::ZERO,
            placed,
            unsettled,
            rotated,
            twins: HashSet::new(),
            suspected: BTreeSet::new(),
            began: None,
            quiet: None,
            is_draining: false,
        }
    }

    /// Adds a log that an earlier run or another process found. The next look seeks its file.
    pub fn add(&mut self, log: Log) -> u64 {
        self.quiet = None;
        self.placed.clear();
        self.insert(log)
    }

    fn insert(&mut self, log: Log) -> u64 {
        self.next_serial += 1;
        self.logs.insert(self.next_serial, log);
        self.next_serial
    }

    /// How long to wait for the next look.
    pub fn wait(&mut self) -> Duration {
        let wait = POLL.max(WAIT_PER_FILE * self.logs.len() as u32);
        self.clock += wait;
        wait
    }

    /// The look that fixes what a drain reads. Only the first call does anything.
    pub fn look_for_drain(&mut self) -> io::Result<()> {
        if std::mem::replace(&mut self.is_draining, true) {
            return Ok(());
        }
        self.quiet = None;
        self.look()
    }

    pub fn look(&mut self) -> io::Result<()> {
        let (now, mut seen) = (SystemTime::now(), matched(&self.files)?);
        if let Some((before, names)) = &self.quiet {
            let count = seen.len();
            self.add_unmatched(&mut seen, names);
            if seen == *before {
                return Ok(());
            }
            seen.truncate(count);
        }
        self.began = self.began.or_else(|| self.when_job_began(now));
        if self.is_start {
            let live = seen.iter().map(|it| &it.path).chain(&self.files.paths).cloned();
            self.suspected.extend(rotation_directories(&live.filter(|it| !it.is_dir()).collect()));
        }
        let elsewhere = self.elsewhere();
        let live_names = self.logs.values().map(|log| log.status.live_name.as_path());
        let names = LiveNames::new(&self.files, live_names.chain(seen.iter().map(|it| &*it.path)));
        self.add_unmatched(&mut seen, &names);

        let mut keys = HashSet::new();
        let mut files: Vec<_> = seen.iter().filter(|it| keys.insert(it.stamp.key)).collect();
        let mut is_settled = self.check_holders(&files, now)?;
        let strays = self.where_truncated_logs_went(&keys);
        files.extend(&strays);
        is_settled &= self.place_others(&files, &names, now)?;
        self.placed.retain(|key, _| keys.contains(key));
        self.unsettled.retain(|key, _| keys.contains(key));
        self.twins.retain(|key| keys.contains(key));
        self.rotated.retain(|_, at| self.clock - *at <= GRACE);
        is_settled &= self.tell_readers(&files, &names);

        is_settled &= seen.iter().all(|file| !is_young(file, now))
            && self.logs.values().all(|log| log.key().is_some() || log.status.notes.is_dormant);
        self.quiet = is_settled.then_some((seen, names));
        // A directory that has just turned out to be for rotations may have more of them.
        if !std::mem::take(&mut self.is_start) && !self.elsewhere().is_subset(&elsewhere) {
            self.quiet = None;
            self.reconsider_copies();
            return self.look();
        }
        Ok(())
    }

    fn when_job_began(&self, now: SystemTime) -> Option<Duration> {
        let saved = self.logs.values().filter_map(|log| log.status.notes.job_began).min();
        let made = self.logs.values().filter_map(|log| log.lacks_old_rotations.flatten()).min();
        let began = if self.is_start { Some(now) } else { made };
        saved.or_else(|| began?.duration_since(UNIX_EPOCH + CLOCK_GRAIN).ok())
    }

    /// The directories that logs have gone to.
    fn elsewhere(&self) -> BTreeSet<PathBuf> {
        let has_moved = |log: &&Log| log.last_path.as_os_str() != log.status.live_name.as_os_str();
        let moved = self.logs.values().filter(has_moved).map(|log| directory_of(&log.last_path));
        let moved: BTreeSet<_> = moved.collect();
        moved.into_iter().map(PathBuf::from).chain(self.suspected.iter().cloned()).collect()
    }

    fn add_unmatched(&self, seen: &mut Vec<Seen>, names: &LiveNames) {
        names.add_rotations(seen, &self.elsewhere());
        add_strays(seen, self.logs.values());
    }

    /// The copy of a log whose file is still there may have any name that starts like it.
    fn where_truncated_logs_went(&self, listed: &HashSet<Key>) -> Vec<Seen> {
        let is_truncated = |log: &&Log| log.is_newly_missing();
        let names: Vec<_> =
            self.logs.values().filter(is_truncated).map(|log| &log.status.live_name).collect();
        let homes: BTreeSet<_> = names.iter().map(|name| directory_of(name)).collect();
        let files = homes.into_iter().flat_map(nearby).filter_map(|path| see(path, Kind::Other));
        let mut keys = listed.clone();
        files
            .filter(|file| keys.insert(file.stamp.key))
            .filter(|file| names.iter().any(|name| is_named_after(&file.path, name)))
            .collect()
    }

    /// Has each log follow its file, for as long as that holds it. False says to look again.
    fn check_holders(&mut self, files: &[&Seen], now: SystemTime) -> io::Result<bool> {
        let by_key: HashMap<_, _> = files.iter().map(|&it| (it.stamp.key, it)).collect();
        let by_inode: HashMap<_, _> = files.iter().map(|&it| (it.stamp.key.inode, it)).collect();
        let mut taken: HashSet<_> = self.logs.values().filter_map(Log::key).collect();
        let (mut is_settled, mut has_lost_one) = (true, false);
        let mut untraceable = HashSet::new();
        // Newest first: an inode is given out again once its file is deleted.
        for log in self.logs.values_mut().rev() {
            let (was_bare, was_live) = (log.is_bare(), !log.is_rotated());
            let holder = log.status.holder.take();
            let file = match &holder {
                Some(holder) => by_key.get(&holder.stamp.key),
                None => by_inode
                    .get(&log.status.inode)
                    .filter(|it| log.was_in(it.stamp.key) && !taken.contains(&it.stamp.key)),
            };
            let has_changed = holder.as_ref().map(|it| it.stamp) != file.map(|it| it.stamp);
            // Only its name shows that an empty log's inode has not gone to some other file.
            let may_be_it = |file: &Seen| {
                !log.is_empty()
                    || file.kind != Kind::Other
                    || is_named_after(&file.path, &log.status.live_name)
            };
            if let Some(&file) = file.filter(|file| may_be_it(file)) {
                let is_unchanged = self.placed.get(&file.stamp.key) == Some(&file.stamp);
                if let Some(holder) = holder.as_ref().filter(|_| is_unchanged) {
                    let holder = log.status.holder.insert(holder.clone());
                    holder.path.clone_from(&file.path);
                    log.last_path.clone_from(&file.path);
                } else if log.is_empty() {
                    log.reserve(&file.path, file.stamp);
                } else {
                    let checked = Probe::open(&file.path, &file.stamp).and_then(|mut probe| {
                        let Some(view) = log.whole_in(&probe)? else { return Ok(()) };
                        // A lone header fits any file that has been given its inode.
                        let length = log.status.contents.length;
                        let head = probe.head(view);
                        if file.path != log.status.live_name
                            && head.len() as u64 > length
                            && !has_records(head, length)
                        {
                            return Ok(());
                        }
                        log.move_to((&file.path, file.stamp), &mut probe, view)
                    });
                    if unless_raced(checked, file)?.is_none() {
                        (log.status.holder, is_settled) = (holder.clone(), false);
                    } else if log.key().is_some() && !is_young(file, now) {
                        self.placed.insert(file.stamp.key, file.stamp);
                    } else {
                        self.placed.remove(&file.stamp.key);
                    }
                }
                taken.extend(log.key());
            }
            has_lost_one |= holder.is_some() && log.key().is_none();
            if was_live && (was_bare && has_changed || log.is_newly_missing()) {
                untraceable.insert(log.status.live_name.clone());
            }
            let was_at_home = holder.is_none_or(|holder| holder.path == log.status.live_name)
                && !log.status.notes.is_dormant;
            if was_at_home && (log.key().is_none() || log.last_path != log.status.live_name) {
                self.rotated.insert(log.status.live_name.clone(), self.clock);
            }
        }
        self.suspected.extend(rotation_directories(&untraceable));
        if has_lost_one {
            self.reconsider_copies();
        }
        Ok(is_settled)
    }

    fn reconsider_copies(&mut self) {
        let holders: HashSet<_> =
            self.logs.values().filter(|log| !log.is_empty()).filter_map(Log::key).collect();
        self.placed.retain(|key, _| holders.contains(key));
    }

    /// Places the files that are new or have changed, and hold no log. False says to look again.
    fn place_others(
        &mut self,
        files: &[&Seen],
        names: &LiveNames,
        now: SystemTime,
    ) -> io::Result<bool> {
        let holders: HashMap<_, _> =
            self.logs.iter().filter_map(|(&serial, log)| Some((log.key()?, serial))).collect();
        let is_open = |file: &&Seen| {
            holders.get(&file.stamp.key).is_none_or(|serial| self.logs[serial].is_empty())
                && self.placed.get(&file.stamp.key) != Some(&file.stamp)
        };
        let mut files: Vec<_> = files.iter().copied().filter(is_open).collect();
        // Originals go before their copies.
        files.sort_by_cached_key(|file| {
            let is_rotation = names.of(&file.path, true).is_some();
            let is_unwanted = self.is_start && file.kind != Kind::Matched;
            (is_unwanted, has_archive_name(&file.path), Reverse(file.stamp.size), is_rotation)
        });
        let (mut is_settled, mut found) = (true, Vec::new());
        for file in files {
            let reserved = holders.get(&file.stamp.key).copied();
            let before = self.next_serial;
            let is_placed = unless_raced(self.place(file, reserved, names), file)? == Some(true);
            if is_placed && !is_young(file, now) {
                self.placed.insert(file.stamp.key, file.stamp);
            }
            is_settled &= is_placed;
            found.extend((self.next_serial > before).then_some((&file.path, self.next_serial)));
        }
        found.sort();
        for (_, serial) in found {
            let Status { live_name, inode, contents, notes, .. } =
                self.logs[&serial].status.clone();
            let (live_name, is_old) = (live_name.into(), notes.is_old);
            self.found.push(LogId { serial, live_name, inode, contents, is_old });
        }
        Ok(is_settled)
    }

    /// `reserved` is the empty log that waits for the file's lines. False says to try again.
    fn place(&mut self, file: &Seen, reserved: Option<u64>, names: &LiveNames) -> io::Result<bool> {
        let (key, is_matched) = (file.stamp.key, file.kind == Kind::Matched);
        let rotation_of = match is_matched {
            true => names.of(&file.path, false),
            false => names.of_unmatched(&file.path, true),
        };
        let live_name = rotation_of.as_deref().unwrap_or(&file.path);
        let mut probe = Probe::open(&file.path, &file.stamp)?;
        let since = self.unsettled.get(&key).copied().unwrap_or(self.clock);
        let waited = if self.is_draining { Duration::MAX } else { self.clock - since };
        let predates_job = self.predates_job(file, live_name);
        let moment = Moment { is_start: self.is_start, waited, predates_job };
        let verdict = place(&mut self.logs, (file, live_name), &mut probe, moment)?;
        match verdict {
            Verdict::Unsettled => self.unsettled.insert(key, since),
            _ => self.unsettled.remove(&key),
        };
        if let Verdict::Copy { twin: Some(serial), .. } = verdict
            && is_matched
            && self.twins.insert(key)
        {
            let (copy, log) = (file.path.display(), self.logs[&serial].last_path.display());
            tracing::warn!("{copy} is taken for a copy of {log}, and not read unless it differs");
        }
        let new_log = || Log::new(Status { live_name: live_name.into(), ..Status::default() });
        let reserved = reserved.and_then(|serial| self.logs.get_mut(&serial));
        match (verdict, reserved) {
            (Verdict::Holds(_) | Verdict::Copy { is_fresh: false, .. }, Some(log)) => {
                (log.status.holder, log.status.inode, log.status.is_over) = (None, 0, true);
            }
            (Verdict::New, Some(log)) => {
                log.move_to((&file.path, file.stamp), &mut probe, View::Stored)?;
            }
            (Verdict::New, None) if file.kind != Kind::Other => {
                let mut log = new_log();
                log.move_to((&file.path, file.stamp), &mut probe, View::Stored)?;
                let is_sealed = has_archive_name(&file.path)
                    && rotation_of.is_some()
                    && probe.views() == [View::Stored]
                    && check_is_text(probe.head(View::Stored)).is_err();
                let (notes, is_old) = (&mut log.status.notes, self.is_old(file, live_name));
                (notes.is_sealed, notes.is_old) =
                    (is_sealed, is_old || is_sealed && !self.is_start);
                if notes.is_old && !is_old {
                    notes.doubt = seal(&mut self.logs, &file.path, live_name);
                }
                self.insert(log);
            }
            // A partition makes the watermark wait for the lines to come.
            (Verdict::Copy { is_fresh: true, .. } | Verdict::Unsettled, None)
                if is_matched && rotation_of.is_none() && !has_archive_name(&file.path) =>
            {
                let mut log = new_log();
                log.reserve(&file.path, file.stamp);
                self.insert(log);
            }
            _ => {}
        }
        Ok(verdict != Verdict::Unsettled)
    }

    /// A directory for rotations may be found only later, with all that it had at the start.
    fn predates_job(&self, file: &Seen, live_name: &Path) -> bool {
        let began = self.began.and_then(|it| UNIX_EPOCH.checked_add(it));
        (file.kind == Kind::Other || directory_of(&file.path) != directory_of(live_name))
            && file.kind != Kind::Matched
            && file.stamp.modified.zip(began).is_some_and(|(modified, began)| modified < began)
    }

    /// Whether a file with new contents was rotated before the job began, or is no rotation at all.
    fn is_old(&self, file: &Seen, live_name: &Path) -> bool {
        if file.kind == Kind::Matched {
            return false;
        }
        let is_same = |name: &Path| name.file_name() == live_name.file_name();
        // A later rotation was written to after the logs that were being read.
        let last_written = |log: &Log| {
            let made = log.lacks_old_rotations.filter(|_| is_same(&log.status.live_name))?;
            let plain = log.status.holder.as_ref().filter(|it| it.view == View::Stored);
            let is_live = plain.is_some_and(|it| it.path == live_name);
            plain.and_then(|it| it.stamp.modified).filter(|_| is_live || made.is_none()).or(made)
        };
        // Where `web.log` has become `web.log.1`, a new `web-2.log` is a log of its own.
        let has_plain_rotation = |log: &Log| {
            !log.status.notes.is_old
                && is_same(&log.status.live_name)
                && live_names(&log.last_path, false).iter().any(|it| is_same(it))
        };
        self.is_start
            || self.predates_job(file, live_name)
            || file.kind == Kind::PerhapsRotation
                && (!self.rotated.keys().any(|it| is_same(it))
                    || self.logs.values().any(has_plain_rotation))
            || file.stamp.modified < self.logs.values().filter_map(last_written).max()
    }

    /// Also forgets the logs that are over. False says to look again.
    fn tell_readers(&mut self, files: &[&Seen], names: &LiveNames) -> bool {
        let matched = files.iter().filter(|file| file.kind == Kind::Matched);
        let matched: HashMap<_, _> =
            matched.map(|it| (it.path.as_os_str(), it.stamp.key)).collect();
        let (count, has_given_up) = (self.logs.len(), give_up(&mut self.logs, self.clock));
        self.logs.retain(|_, log| {
            let successor = matched.get(log.status.live_name.as_os_str());
            let may_be_rewritten = match log.key() {
                Some(_) => !log.is_held_whole() && !log.is_rotated(),
                None => successor.is_some_and(|key| self.unsettled.contains_key(key)),
            };
            // The file must first show whether it is the same again. A drain cannot wait for that.
            if (!may_be_rewritten || self.is_draining)
                && std::mem::take(&mut log.was_live_at_checkpoint)
                && (may_be_rewritten || log.key().is_none() && successor.is_some())
            {
                doubt_after_restart(log);
            }
            let is_rotated = log.is_rotated();
            let Status { holder, live_name, is_live, notes, .. } = &mut log.status;
            notes.is_rotated = (is_rotated || holder.is_some()).then_some(is_rotated);
            notes.job_began = self.began;
            *is_live = holder.as_ref().is_some_and(|holder| {
                matched.contains_key(holder.path.as_os_str())
                    && (holder.path == *live_name
                        || !matched.contains_key(live_name.as_os_str())
                            && names.of(&holder.path, true).is_none())
            });
            log.lacks_old_rotations = None;
            log.publish();
            !log.status.is_over
        });
        let has_changed = has_given_up || self.logs.len() < count;
        if has_changed {
            self.reconsider_copies();
        }
        !has_changed
    }
}

fn is_young(file: &Seen, now: SystemTime) -> bool {
    let age = |at| now.duration_since(at).unwrap_or_else(|ahead| ahead.duration());
    file.stamp.modified.is_none_or(|at| age(at) < CLOCK_GRAIN)
}

/// Nothing, if the file changed while it was looked at, or cannot be read and was not asked for.
fn unless_raced<T>(result: io::Result<T>, file: &Seen) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(error) => match error.kind() {
            ErrorKind::NotFound | ErrorKind::Interrupted => Ok(None),
            ErrorKind::PermissionDenied if file.kind != Kind::Matched => Ok(None),
            _ => Err(naming(&file.path, &error)),
        },
    }
}
