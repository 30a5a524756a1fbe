//! Finds the files of a source, and opens each as a partition.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use highwater_core::{Discovery, OpenContext, Source};
use highwater_formats::codec::{Decoder, ReadOptions};
use highwater_time::BoxError;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Files;
use super::encoding::Charset;
use super::follow::{Follower, POLL};
use super::identity::{Identity, directory_of};
use super::listing::{Listed, STANDARD_INPUT, list};
use super::partition::{Bookmark, FilePartition, OpenFile};
use super::pipe::Pipe;
use super::reader::FileReader;
use super::rotation::{Followed, Rotations};
use super::seats::Seats;
use super::stored::{Medium, Stored};

pub(super) type DecoderFor<T> =
    dyn Fn(&Path, &ReadOptions) -> Result<Box<dyn Decoder<T>>, BoxError> + Send + Sync;

/// [`Files`] and the way to decode them: a source of `T`.
pub struct FileSource<T> {
    files: Arc<Files>,
    decoder_for: Arc<DecoderFor<T>>,
    seats: Arc<Seats<Mutex<OpenFile<T>>>>,
    rotations: Rotations,
    /// The followed files that have been found and not yet opened.
    unopened: HashMap<FileId, Followed>,
}

impl<T> fmt::Debug for FileSource<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FileSource").field("paths", &self.files.paths).finish_non_exhaustive()
    }
}

/// Identifies a file from one run to the next.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileId(Id);

/// Paths are not `PathBuf`s, which serde refuses unless they are UTF-8.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Id {
    /// `repeat` is how often the same path was given before.
    Named {
        path: OsString,
        repeat: u32,
    },
    Pipe {
        path: OsString,
    },
    Followed {
        directory: OsString,
        identity: Identity,
    },
}

impl<T> FileSource<T> {
    pub(super) fn new(files: Files, decoder_for: Arc<DecoderFor<T>>) -> Self {
        let (rotations, unopened) = Default::default();
        let (files, seats) = (Arc::new(files), Arc::new(Seats::new()));
        Self { files, decoder_for, seats, rotations, unopened }
    }

    fn charset(&self) -> Result<Option<Charset>, String> {
        self.files.encoding.as_deref().map(Charset::for_label).transpose()
    }
}

impl<T: Send + 'static> Source for FileSource<T> {
    type Item = T;
    type Partition = FileId;
    type Reader = FilePartition<T>;

    fn discover(&mut self, cx: &mut Discovery<'_, FileId>) -> Result<(), BoxError> {
        self.charset()?;
        let files = &*self.files;
        if let Some(contents) = &files.contents {
            files.progress.set_total(Some(contents.len() as u64));
            cx.add(FileId(Id::Named { path: files.paths[0].clone().into(), repeat: 0 }));
            return Ok(());
        }
        let (mut repeats, mut matched, mut distinct) = (HashMap::new(), Vec::new(), HashSet::new());
        let (mut total, mut may_find_more) = ((!files.follows).then_some(0), false);
        for given in &files.paths {
            let listed = list(given, files.follows)?;
            may_find_more |= files.follows && !matches!(listed[..], [Listed::Pipe(_)]);
            for found in listed {
                match found {
                    Listed::Pipe(path) => {
                        total = None;
                        cx.add(FileId(Id::Pipe { path: path.into() }));
                    }
                    Listed::File(path, file) if files.follows => {
                        matched.push((path, Identity::of(&file)));
                    }
                    Listed::File(path, file) => {
                        total = total.map(|total| total + file.len());
                        if path.canonicalize().is_ok_and(|real| !distinct.insert(real)) {
                            tracing::warn!("{path:?} is among the inputs twice, and is read twice");
                        }
                        let repeat = repeats.entry(path.clone()).and_modify(|count| *count += 1);
                        let repeat = *repeat.or_insert(0);
                        cx.add(FileId(Id::Named { path: path.into(), repeat }));
                    }
                }
            }
        }
        files.progress.set_total(total);
        if may_find_more {
            for file in self.rotations.look(matched)? {
                let directory = directory_of(&file.path).into();
                let id = FileId(Id::Followed { directory, identity: file.identity });
                cx.add(id.clone());
                self.unopened.insert(id, file);
            }
            cx.look_again_in(POLL);
        }
        Ok(())
    }

    fn open(
        &mut self,
        id: &FileId,
        resume: Option<Bookmark>,
        cx: &OpenContext<'_>,
    ) -> Result<FilePartition<T>, BoxError> {
        let on_disk = |path, identity| Medium::Disk { path, identity, file: None };
        let (medium, live_name, follower) = match &id.0 {
            Id::Named { path, .. } => {
                let in_memory = self.files.contents.clone().map(Medium::Memory);
                (in_memory.unwrap_or_else(|| on_disk(path.into(), None)), path.into(), None)
            }
            Id::Pipe { path } => {
                (Medium::Pipe(Pipe::open(path.as_ref(), cx.waker().clone())?), path.into(), None)
            }
            &Id::Followed { identity, .. } => {
                let found = self.unopened.remove(id);
                let resumed = resume.as_ref().map(|bookmark| PathBuf::from(&bookmark.live_name));
                resumed.iter().for_each(|name| self.rotations.resume(name, identity));
                let live_name = resumed.or_else(|| Some(found.as_ref()?.live_name.clone()));
                let live_name = live_name.ok_or("the file has neither a name nor a position")?;
                let path = found.map_or_else(|| live_name.clone(), |found| found.path);
                let follower =
                    Follower::new(identity, live_name.clone(), self.rotations.wanted.clone());
                (on_disk(path, Some(identity)), live_name, Some(follower))
            }
        };
        let mut stored = Stored::new(medium, follower.is_some(), self.files.progress.clone());
        stored.charset = self.charset()?;
        let start = resume.map(|bookmark| bookmark.restore(&mut stored)).transpose()?;

        let (files, decoder_for) = (self.files.clone(), self.decoder_for.clone());
        let name: PathBuf = live_name.clone();
        let opener = Box::new(move |bytes, resume| {
            Ok(FileReader::new(bytes, decoder_for(&name, &files.options)?, &files.options, resume))
        });
        let file = OpenFile::new(stored, opener, start.unwrap_or_default());
        Ok(FilePartition::new(file, self.seats.clone(), live_name, self.charset()?, follower))
    }

    fn partition_name(&self, id: &FileId) -> String {
        match (&id.0, self.unopened.get(id)) {
            (Id::Pipe { path }, _) if path == STANDARD_INPUT => "standard input".into(),
            (Id::Named { path, .. } | Id::Pipe { path }, _) => path.display().to_string(),
            (Id::Followed { .. }, Some(file)) => file.path.display().to_string(),
            (Id::Followed { directory, .. }, None) => {
                format!("a rotated file in {}", Path::new(".").join(directory).display())
            }
        }
    }
}
