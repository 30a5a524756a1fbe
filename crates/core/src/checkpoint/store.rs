//! A locked directory of checkpoints.

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use highwater_state::plumbing::{Sharers, run_of_segment};
use highwater_time::BoxError;

use super::files::{self, failure};
use super::format::{self, Unusable, VERSION};
use super::names::{PARTIAL, WHOLE, name_of, number_in, number_in_share};
use super::{Checkpoint, Checkpoints, Directory, marks};

pub(crate) struct Store {
    /// The number for the next checkpoint: higher than any in the directory, damaged or not.
    pub next_number: u64,
    /// The damaged checkpoints that were passed over, with the user's consent. Newest first.
    pub skipped: Vec<u64>,
    /// Higher than that of any segment in the directory.
    pub next_run: u64,
    /// Of the checkpoints that can be read.
    pub segments: Sharers,
    directory: Box<dyn Directory>,
    path: PathBuf,
    /// The checkpoints in the directory, oldest first.
    numbers: Vec<u64>,
    /// The files of other processes, each with its checkpoint's number.
    shares: Vec<(u64, String)>,
    keep: usize,
}

impl Store {
    /// Takes the lock, which lasts until the store is dropped, and reads the latest checkpoint.
    pub fn open(config: &Checkpoints) -> Result<(Self, Option<Checkpoint>), BoxError> {
        let path = config.directory.clone();
        if config.keep == 0 {
            return Err("`Checkpoints::keep` is 0; keep at least 1 checkpoint".into());
        }
        if path.as_os_str().is_empty() {
            return Err("the checkpoint directory's path is empty; name a directory".into());
        }
        let unusable = |cause: io::Error| match cause.kind() {
            ErrorKind::WouldBlock => format!(
                "the checkpoint directory {path:?} is in use by another job; stop that job, or \
                 give each its own directory"
            )
            .into(),
            _ => failure(format!("cannot use the checkpoint directory {path:?}"), cause),
        };
        let mut directory = config.disk.lock(&path).map_err(unusable)?;
        // The last run may have died between a rename and its sync. This one is about to commit
        // output on the strength of that checkpoint, which a power cut must then not take away.
        directory.sync().map_err(unusable)?;
        let names = directory.list().map_err(unusable)?;
        let mut numbers: Vec<_> = names.iter().filter_map(|name| number_in(name, WHOLE)).collect();
        numbers.sort_unstable();

        let next_number = numbers.last().map_or(1, |last| last + 1);
        if !config.allows_fallback
            && let Some(number) = marks::irreversible(&mut *directory, &names).map_err(unusable)?
        {
            return Err(format!(
                "checkpoint {number} in {path:?} covers records that were never received from a \
                 `sinks::channel`, and exactly-once output that cannot be taken back; use \
                 `Checkpoints::allow_fallback` to have both come again, or delete its \
                 `.unreceived` files to do without those records"
            )
            .into());
        }
        let removed = marks::remove_marked(&mut *directory, &names).map_err(unusable)?;
        numbers.retain(|number| !removed.contains(number));
        let shares = names.iter().filter_map(|name| Some((number_in_share(name)?, name.clone())));
        let shares = shares.collect();
        let (skipped, keep) = (Vec::new(), config.keep);
        let runs = names.iter().filter_map(|name| run_of_segment(name));
        let (next_run, segments) =
            (runs.max().map_or(0, |run| run.wrapping_add(1)), Sharers::default());
        let mut store = Self {
            next_number,
            skipped,
            next_run,
            segments,
            directory,
            path,
            numbers,
            shares,
            keep,
        };
        store.list_segments(&names).map_err(|cause| {
            failure(format!("cannot read the checkpoints in {:?}", store.path), cause)
        })?;
        let latest = store.latest(config)?;
        // Until then a damaged checkpoint, which may yet be put back, does not say what it needs.
        if store.segments.lock().len() == store.numbers.len() {
            store.remove_unlisted(names.iter().filter(|name| run_of_segment(name).is_some()));
        }
        for name in names.iter().filter(|name| number_in(name, PARTIAL).is_some()) {
            store.tidy(name);
        }
        store.remove_stray_shares();
        Ok((store, latest))
    }

    fn list_segments(&mut self, names: &[String]) -> io::Result<()> {
        let has_any = names.iter().any(|name| run_of_segment(name).is_some());
        for &number in &self.numbers {
            match has_any.then(|| files::segments(&mut *self.directory, number)).transpose() {
                Ok(listed) => _ = self.segments.lock().insert(number, listed.unwrap_or_default()),
                Err(Unusable::Io(cause)) => return Err(cause),
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// What is wrong with a checkpoint's segments. Their blocks are checked as they are read, and
    /// beforehand only if a fallback is allowed.
    fn damage_in_segments(
        &mut self,
        checkpoint: &Checkpoint,
        config: &Checkpoints,
    ) -> Result<Option<String>, BoxError> {
        for manifest in checkpoint.manifests() {
            let mut damaged = None;
            for (name, length) in manifest.files() {
                match self.directory.read(name) {
                    Ok((_, found)) if found == length => {}
                    Err(cause) if cause.kind() != ErrorKind::NotFound => {
                        return Err(failure(
                            format!("cannot read {:?}", self.path.join(name)),
                            cause,
                        ));
                    }
                    _ => damaged = Some(name),
                }
            }
            if damaged.is_none() && config.allows_fallback {
                damaged = manifest.find_damage(&config.segment_files()?)?;
            }
            if let Some(name) = damaged {
                let sharers = self.segments.lock().values().filter(|it| it.contains(name)).count();
                let shared = if sharers > 1 {
                    format!(", which {sharers} checkpoints share,")
                } else {
                    String::new()
                };
                return Ok(Some(format!("its file {name}{shared} is missing or has changed")));
            }
        }
        Ok(None)
    }

    fn latest(&mut self, config: &Checkpoints) -> Result<Option<Checkpoint>, BoxError> {
        for (older, number) in self.numbers.clone().into_iter().enumerate().rev() {
            let file = self.path.join(name_of(number, WHOLE));
            let damage = match files::read(&mut *self.directory, number) {
                Ok(checkpoint) => match self.damage_in_segments(&checkpoint, config)? {
                    None => return Ok(Some(checkpoint)),
                    Some(damage) => damage,
                },
                Err(Unusable::Damaged(damage)) => damage.into(),
                // This may pass, so it is no reason to fall back.
                Err(Unusable::Io(cause)) => {
                    return Err(failure(format!("cannot read the checkpoint {file:?}"), cause));
                }
                Err(Unusable::Newer { version }) => {
                    return Err(format!(
                        "the checkpoint {file:?} has format {version}, and this version of \
                         highwater reads only formats up to {VERSION}; run the newer version that wrote \
                         it, or start afresh in another directory"
                    )
                    .into());
                }
            };
            let advice = if older == 0 {
                "no older one is left, so put back a copy, or start afresh in another directory"
            } else if !config.allows_fallback {
                "put back a copy, or use `Checkpoints::allow_fallback` to start from an older \
                 one, which may repeat output"
            } else {
                tracing::warn!(
                    ?file,
                    damage,
                    "falling back from a damaged checkpoint; output may be repeated"
                );
                self.skipped.push(number);
                continue;
            };
            let which = if self.skipped.is_empty() { "" } else { ", like all the later ones" };
            return Err(
                format!("the checkpoint {file:?} is damaged ({damage}){which}; {advice}").into()
            );
        }
        Ok(None)
    }

    /// Has a checkpoint name the files that the other processes have written for it.
    pub fn include(
        &mut self,
        shares: &[String],
        checkpoint: &mut Checkpoint,
    ) -> Result<(), BoxError> {
        for name in shares {
            let (file, length) = self.directory.read(name).map_err(|cause| {
                format!(
                    "cannot find {name}, which another process has written, in {:?}: {cause}; give \
                     all processes one checkpoint directory that they share",
                    self.path
                )
            })?;
            self.shares.push((checkpoint.number, name.clone()));
            let share = format::read(file, length).map_err(|problem| {
                format!(
                    "cannot read {:?}, which another process has written: {problem:?}",
                    self.path.join(name)
                )
            })?;
            self.segments
                .lock()
                .entry(checkpoint.number)
                .or_default()
                .extend(files::segments_of(&share));
        }
        checkpoint.parts.extend((!shares.is_empty()).then(|| files::listing(shares)));
        Ok(())
    }

    /// Returns once the checkpoint is durable. After an error, a restart may or may not find it.
    pub fn write(&mut self, checkpoint: &Checkpoint) -> Result<(), BoxError> {
        let number = checkpoint.number;
        self.next_number = self.next_number.max(number.saturating_add(1));
        let partial = name_of(number, PARTIAL);
        let pieces = format::pieces(checkpoint);
        let pieces: Vec<&[u8]> = pieces.iter().map(AsRef::as_ref).collect();
        let own = files::segments_of(checkpoint);
        // The names of its segments must be durable before its own is.
        let written = (if own.is_empty() { Ok(()) } else { self.directory.sync() })
            .and_then(|()| self.directory.write(&partial, &pieces))
            .and_then(|()| self.directory.rename(&partial, &name_of(number, WHOLE)))
            .inspect_err(|_| self.tidy(&partial))
            .and_then(|()| self.directory.sync());
        written.map_err(|cause| {
            failure(format!("cannot write checkpoint {number} in {:?}", self.path), cause)
        })?;
        self.numbers.push(number);
        self.segments.lock().entry(number).or_default().extend(own);
        self.remove_old();
        Ok(())
    }

    fn remove_old(&mut self) {
        // A damaged checkpoint does not take the place of a good one.
        let good = self.numbers.iter().rev().filter(|number| !self.skipped.contains(number));
        let Some(&oldest_kept) = good.take(self.keep).last() else { return };
        let old = self.numbers.partition_point(|&n| n < oldest_kept);
        // Nor does one that may never count.
        let old =
            if old > 0 && marks::exist(&mut *self.directory).unwrap_or(true) { 0 } else { old };
        let kept = self.numbers.split_off(old);
        let mut segments = BTreeSet::new();
        for number in std::mem::replace(&mut self.numbers, kept) {
            self.tidy(&name_of(number, WHOLE));
            segments.extend(self.segments.lock().remove(&number).unwrap_or_default());
        }
        self.remove_stray_shares();
        // A running job needs none of these: the latest checkpoint lists all that it had then.
        self.remove_unlisted(segments.iter());
    }

    fn remove_unlisted<'a>(&mut self, segments: impl Iterator<Item = &'a String>) {
        for name in segments {
            if !self.segments.lock().values().any(|listed| listed.contains(name)) {
                self.tidy(name);
            }
        }
    }

    fn remove_stray_shares(&mut self) {
        let strays = self.shares.extract_if(.., |(number, _)| !self.numbers.contains(number));
        strays.collect::<Vec<_>>().iter().for_each(|(_, name)| self.tidy(name));
    }

    /// Removes a file that is of no more use. If that fails, the next run tries again.
    fn tidy(&mut self, name: &str) {
        if let Err(error) = self.directory.remove(name)
            && error.kind() != ErrorKind::NotFound
        {
            tracing::warn!(file = ?self.path.join(name), %error, "cannot remove an old checkpoint");
        }
    }
}
