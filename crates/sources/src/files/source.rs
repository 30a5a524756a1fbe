//! Finds the files of a source, and opens each as a partition.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use highwater_core::PathTest;
use highwater_core::plumbing::{FileKey, located};
use highwater_core::{Discovery, OpenContext, Source};
use highwater_formats::codec::{Decoder, ReadOptions};
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::Files;
use super::bookmark::{Bookmark, has_grown};
use super::encoding::Charset;
use super::file_id::{FileId, Id};
use super::finished::{Finished, is_among};
use super::followed::Followed;
use super::frames::Frames;
use super::input::Bytes;
use super::listing::{Listed, STANDARD_INPUT, covers, is_per_process, key_of};
use super::open_file::OpenFile;
use super::partition::FilePartition;
use super::pipe::Pipe;
use super::reader::FileReader;
use super::seats::Seats;
use super::stored::{Medium, Stored};

pub(super) type DecoderFor<T> =
    dyn Fn(&Path, &ReadOptions) -> Result<Box<dyn Decoder<T>>, BoxError> + Send + Sync;

/// [`Files`] and the way to decode them: a source of `T`.
pub struct FileSource<T> {
    files: Arc<Files>,
    decoder_for: Arc<DecoderFor<T>>,
    ignored_option: Option<String>,
    seats: Arc<Seats<Mutex<OpenFile<T>>>>,
    followed: Followed,
    /// The files of an earlier run that the paths no longer lead to, and so the total lacks.
    unlisted: HashSet<FileId>,
    finished: Vec<Finished>,
    /// The added files that may be among `finished`, with their sizes.
    held_back: Option<Vec<(FileId, u64)>>,
    is_shared: bool,
    has_looked: bool,
    /// Whether some path may lead to a file to follow.
    may_find_more: bool,
    /// Whether the decoder finds a missing column only in a row, as serde does.
    needs_a_row: bool,
}

impl<T> fmt::Debug for FileSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("paths", &self.files.paths).finish_non_exhaustive()
    }
}

impl<T> FileSource<T> {
    pub(super) fn new(
        files: Files,
        decoder_for: Arc<DecoderFor<T>>,
        ignored_option: Option<String>,
    ) -> Self {
        // Clones of the files may be in other jobs.
        let files = Files { left_out: Arc::default(), ..files };
        let (files, seats) = (Arc::new(files), Arc::new(Seats::new()));
        Self {
            followed: Followed::new(files.clone()),
            files,
            decoder_for,
            ignored_option,
            seats,
            unlisted: HashSet::new(),
            finished: Vec::new(),
            held_back: None,
            may_find_more: false,
            is_shared: false,
            has_looked: false,
            needs_a_row: false,
        }
    }

    pub(super) fn checked_by_a_row(self) -> Self {
        Self { needs_a_row: true, ..self }
    }

    fn charset(&self) -> Result<Option<Charset>, String> {
        self.files.encoding.as_deref().map(Charset::for_label).transpose()
    }

    fn named(&self, path: &OsString) -> Medium {
        let on_disk = || Medium::Disk { path: path.into(), file: None };
        self.files.contents.clone().map_or_else(on_disk, Medium::Memory)
    }

    /// Fails as the first read of the file would. A new job does this for all its files before any
    /// record leaves, so that a missing column in the last one spoils no output.
    fn check_start(&self, path: &Path, mut stored: Stored) -> Result<(), BoxError> {
        stored.charset = self.charset()?;
        let (stored, options) = (Arc::new(Mutex::new(stored)), &self.files.options);
        let checked = (self.decoder_for)(path, options).and_then(|mut decoder| {
            Frames::new(Bytes::new(stored.clone()), options, None)
                .check_start(&mut *decoder, self.needs_a_row)
        });
        let stored = stored.lock();
        match checked {
            Err(cause) if !stored.is_gone => Err(located(path.display(), cause)),
            _ => Ok(()),
        }
    }

    fn stored(&mut self, id: &FileId, medium: Medium) -> Stored {
        let mut stored = Stored::new(medium, self.files.progress.clone());
        if self.unlisted.remove(id) {
            self.files.progress.expect(stored.size().unwrap_or(0));
        }
        stored
    }

    fn find_logs(&mut self, cx: &mut Discovery<'_, FileId>, is_new: bool) -> Result<(), BoxError> {
        let (found, wait) = self.followed.look(is_new, cx.is_draining())?;
        for (id, status) in found {
            if let Some(holder) = status.holder.filter(|_| is_new && !status.notes.is_old) {
                let mut stored = Stored::followed(holder.path, Default::default());
                stored.expect(holder.stored);
                self.check_start(&status.live_name, stored)?;
            }
            cx.add(id);
        }
        cx.look_again_in(wait);
        Ok(())
    }
}

/// Refuses a restart under which a file would get a second partition, and so be read twice.
/// `added` has the files that are not followed, and that the checkpoint does not list by their paths.
fn check_restart(
    saved: &[FileId],
    follows: bool,
    unlisted: &HashSet<FileId>,
    added: &HashSet<FileKey>,
) -> Result<(), String> {
    let respelled = |old: &OsString| {
        format!("the checkpoint knows these files by the path {old:?}; spell it the same way")
    };
    for id in saved {
        match &id.0 {
            Id::Pipe { .. } => {}
            _ if id.is_followed() != follows => {
                let was = if follows { "did not follow" } else { "followed" };
                return Err(format!(
                    "the job that took the checkpoint {was} its files; do the same, or use a new checkpoint directory"
                ));
            }
            Id::Named { path, .. } => {
                if unlisted.contains(id) && added.contains(&key_of(path.as_ref())) {
                    return Err(respelled(path));
                }
            }
            Id::Followed { .. } | Id::Log(_) => {}
        }
    }
    Ok(())
}

impl<T: Send + 'static> Source for FileSource<T> {
    type Item = T;
    type Partition = FileId;
    type Reader = FilePartition<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, FileId>) -> Result<(), BoxError> {
        if self.may_find_more {
            return self.find_logs(cx, false);
        }
        if let Some(added) = self.held_back.take() {
            let finished = std::mem::take(&mut self.finished);
            for (id, size) in added {
                let Id::Named { path, .. } = &id.0 else { continue };
                if !is_among(&finished, path.as_ref())? {
                    self.files.progress.expect(size);
                    cx.add(id);
                }
            }
            return Ok(());
        }
        // A source that wraps this one hides the problem from `spawn`.
        self.problem().map_or(Ok(()), Err)?;
        self.charset()?;
        self.is_shared = cx.is_shared();
        let is_new_job = !std::mem::replace(&mut self.has_looked, true) && !cx.is_restored();
        let files = &*self.files;
        if let Some(contents) = &files.contents {
            if is_new_job {
                let stored = Stored::new(Medium::Memory(contents.clone()), Default::default());
                self.check_start(&files.paths[0], stored)?;
            }
            files.progress.set_total(Some(contents.len() as u64));
            cx.add(FileId(Id::Named { path: files.paths[0].clone().into(), repeat: 0 }));
            return Ok(());
        }
        if let Some(path) = files.paths.iter().find(|path| cx.is_shared() && is_per_process(path)) {
            return Err(format!(
                "{path:?} is another input in each process, while the other paths are shared out \
                 among the processes; give it a source of its own"
            )
            .into());
        }
        let (mut repeats, mut inputs) = (HashMap::new(), Vec::new());
        let mut total = (!files.follows).then_some(0);
        let named = cx.saved().iter().filter(|id| matches!(id.0, Id::Named { .. }));
        self.unlisted.extend(named.cloned());
        for given in &files.paths {
            // Files that have been read to their end may be deleted.
            let was_read = |id: &FileId| matches!(&id.0, Id::Named { path, .. } if covers(given, path.as_ref()));
            let listed = match files.list(given, files.follows) {
                Err(_) if cx.saved().iter().any(was_read) => files.list(given, true)?,
                listed => listed?,
            };
            self.may_find_more |= files.follows && !matches!(listed[..], [Listed::Pipe(_)]);
            for found in listed {
                match found {
                    Listed::Pipe(path) => {
                        inputs.push((key_of(&path), FileId(Id::Pipe { path: path.into() }), None));
                    }
                    Listed::File(..) if files.follows => {}
                    Listed::File(path, file) => {
                        let repeat = repeats.entry(path.clone()).and_modify(|count| *count += 1);
                        let (key, repeat) = (key_of(&path), *repeat.or_insert(0));
                        let id = FileId(Id::Named { path: path.into(), repeat });
                        inputs.push((key, id, Some(file.len())));
                    }
                }
            }
        }
        // Of the paths to one file the first counts, and the checkpoint's go first.
        let saved: HashSet<_> = cx.saved().iter().cloned().collect();
        inputs.sort_by_key(|(_, id, _)| !saved.contains(id));
        let (mut distinct, mut added) = (HashSet::new(), HashSet::new());
        let mut held_back = Vec::new();
        for (key, id, size) in inputs {
            let (is_first, is_saved) = (distinct.insert(key.clone()), saved.contains(&id));
            if !is_first && !is_saved {
                continue;
            }
            if let Id::Named { path, .. } = &id.0
                && is_new_job
            {
                self.check_start(path.as_ref(), Stored::new(self.named(path), Default::default()))?;
            }
            added.extend((!is_saved).then_some(key));
            if let Some(size) = size.filter(|_| !is_saved && !saved.is_empty()) {
                held_back.push((id, size));
                continue;
            }
            total = total.zip(size).map(|(total, size)| total + size);
            self.unlisted.remove(&id);
            cx.add(id);
        }
        check_restart(cx.saved(), files.follows, &self.unlisted, &added)?;
        files.progress.set_total(total);
        if !held_back.is_empty() {
            // Only the bookmarks tell an added file from a renamed one.
            self.held_back = Some(held_back);
            cx.postpone(Duration::ZERO);
        } else if self.may_find_more && is_new_job {
            self.find_logs(cx, true)?;
        } else if self.may_find_more {
            // Files can be told apart only once the bookmarks have come.
            self.followed.restore(cx.saved());
            cx.postpone(Duration::ZERO);
        }
        Ok(())
    }

    fn open(
        &mut self,
        id: &FileId,
        resume: Option<Bookmark>,
        cx: &OpenContext<'_>,
    ) -> Result<FilePartition<T>, BoxError> {
        let (mut stored, live_name, follower) = match &id.0 {
            Id::Named { path, .. } => (self.stored(id, self.named(path)), path.into(), None),
            Id::Pipe { path } => {
                let pipe = Pipe::open(path.as_ref(), cx.waker().clone())?;
                (self.stored(id, Medium::Pipe(pipe)), path.into(), None)
            }
            Id::Followed { .. } | Id::Log(_) => {
                let log = self.followed.open(id, resume.as_ref(), self.is_shared, cx.waker())?;
                let name = log.status.live_name.clone();
                (Stored::followed(name.clone(), self.files.progress.clone()), name, Some(log))
            }
        };
        stored.charset = self.charset()?;
        let start = resume.map(|bookmark| bookmark.restore(&mut stored)).transpose()?;

        let (files, decoder_for) = (self.files.clone(), self.decoder_for.clone());
        let name: PathBuf = live_name.clone();
        let helpers = cx.helpers().filter(|_| matches!(id.0, Id::Named { .. }));
        let opener = Box::new(move |bytes, resume| {
            let decoder = decoder_for(&name, &files.options)?;
            Ok(FileReader::new(bytes, decoder, &files.options, resume, helpers.clone()))
        });
        let file = OpenFile::new(stored, opener, start.unwrap_or_default());
        Ok(FilePartition::new(file, self.seats.clone(), live_name, follower))
    }

    fn reopens(&mut self, id: &FileId, bookmark: Bookmark) -> Result<bool, BoxError> {
        let Id::Named { path, .. } = &id.0 else { return Ok(id.is_followed()) };
        let mut stored = Stored::new(self.named(path), Default::default());
        Ok(bookmark.has_grown(&mut stored)? && bookmark.ended_with_a_line(&mut stored)?)
    }

    fn forgets(&self, id: &FileId) -> bool {
        id.is_followed()
    }

    fn already_ended(&mut self, id: &FileId, bookmark: Bookmark) -> Result<(), BoxError> {
        let name = self.partition_name(id);
        match &id.0 {
            Id::Named { path, .. } => {
                if bookmark.has_grown(&mut self.stored(id, self.named(path)))? {
                    return Err(has_grown(name).into());
                } else if self.held_back.is_some() && !Path::new(path).exists() {
                    self.finished.push(Finished::new(path.into(), &bookmark));
                }
            }
            Id::Pipe { .. } => {
                tracing::warn!("{name} had ended in an earlier run, so it is not read");
            }
            Id::Followed { .. } | Id::Log(_) => self.followed.resume(id, &bookmark, true),
        }
        Ok(())
    }

    fn will_resume(&mut self, id: &FileId, bookmark: Bookmark) -> Result<(), BoxError> {
        self.followed.resume(id, &bookmark, false);
        Ok(())
    }

    fn fills_one_core(&self) -> bool {
        let is_one_input = |path: &Path| is_per_process(path) || path.is_file();
        self.files.contents.is_none() && matches!(&self.files.paths[..], [it] if is_one_input(it))
    }

    fn input_files(&self) -> Option<PathTest> {
        Some(self.files.overlap_test())
    }

    fn problem(&self) -> Option<String> {
        let no_path = || "its list of paths is empty; give it at least one".into();
        self.ignored_option.clone().or_else(|| self.files.paths.is_empty().then(no_path))
    }

    fn is_live(&self) -> bool {
        self.files.follows
    }

    fn is_local(&self) -> bool {
        self.files.contents.is_none() && self.files.paths.iter().all(|path| is_per_process(path))
    }

    fn partition_name(&self, id: &FileId) -> String {
        match (&id.0, self.followed.path_of(id)) {
            (_, Some(path)) => path.display().to_string(),
            (Id::Pipe { path }, _) if path == STANDARD_INPUT => "standard input".into(),
            (Id::Named { path, .. } | Id::Pipe { path }, _) => path.display().to_string(),
            (Id::Log(log), _) => log.live_name.display().to_string(),
            (Id::Followed { directory, .. }, _) => {
                format!("a file in {}", Path::new(".").join(directory).display())
            }
        }
    }
}
