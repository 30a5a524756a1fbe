//! Reads the latest checkpoint without a job. It takes no lock, and changes nothing.

use std::sync::Arc;

use highwater_state::plumbing::{KeyHasher, SavedRuns, Spill, StateReader, Storage};
use highwater_time::BoxError;

use super::files::{self, failure};
use super::format::Unusable;
use super::names::{WHOLE, number_in};
use super::{Checkpoint, Checkpoints, INPUTS, Part};

/// The latest checkpoint of a directory, with the settings to read its state.
pub struct LatestCheckpoint {
    checkpoint: Checkpoint,
    config: Checkpoints,
}

impl LatestCheckpoint {
    /// Fails if there is none, or if it is damaged.
    pub fn open(config: &Checkpoints) -> Result<Self, BoxError> {
        let path = &config.directory;
        let unusable = |cause| failure(format!("cannot read the checkpoints in {path:?}"), cause);
        let mut directory = config.disk.share(path).map_err(unusable)?;
        let names = directory.list().map_err(unusable)?;
        let number = names.iter().filter_map(|name| number_in(name, WHOLE)).max();
        let number =
            number.ok_or_else(|| format!("{path:?} holds no checkpoint; check the path"))?;
        let checkpoint = files::read(&mut *directory, number).map_err(|problem| match problem {
            Unusable::Io(cause) => unusable(cause),
            Unusable::Damaged(why) => {
                format!("checkpoint {number} in {path:?} is damaged ({why})").into()
            }
            Unusable::Newer { version } => format!(
                "checkpoint {number} in {path:?} has format {version}; use a newer highwater"
            )
            .into(),
        })?;
        Ok(Self { checkpoint, config: config.clone() })
    }

    /// The number in its file name.
    pub fn number(&self) -> u64 {
        self.checkpoint.number
    }

    /// Each operator, source and sink: its id, what it is, and the bytes of its state.
    pub fn parts(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        let is_shown = |part: &&Part| {
            !part.id.is_empty()
                && ![INPUTS, "setting", "missed input", "policy", "other sinks"]
                    .contains(&&*part.kind)
        };
        self.checkpoint.parts.iter().filter(is_shown).map(|part| {
            let whole = part.chunks.iter().map(|chunk| chunk.len() as u64);
            let files = part.manifests.iter().flat_map(|it| it.files()).map(|(_, length)| length);
            (&*part.id, &*part.descriptor, whole.chain(files).sum())
        })
    }

    /// Hands `read` an operator's state, as if one instance had all its keys.
    pub fn read<R>(
        &self,
        id: &str,
        read: impl FnOnce(&StateReader<'_>, &SavedRuns<'_>) -> Result<R, BoxError>,
    ) -> Result<R, BoxError> {
        let part = self.checkpoint.parts.iter().find(|it| it.id == id && it.kind == "operator");
        let Part { descriptor, chunks, manifests, .. } = part.ok_or_else(|| {
            let ids = Vec::from_iter(self.parts().map(|(id, ..)| id));
            format!("the checkpoint has no operator with the id {id:?}; its ids are {ids:?}")
        })?;
        let discarded_fields = &self.config.discarded_fields;
        let mut spill = Spill::new(self.config.segment_files()?, usize::MAX, 0);
        spill.discarded_fields.clone_from(discarded_fields);
        let (storage, hasher) = (Storage::new(&Arc::new(spill), (0, 1)), KeyHasher::new(0));
        let state = StateReader {
            descriptor,
            chunks,
            manifests,
            discarded_fields,
            hasher,
            instance: 0,
            instances: 1,
        };
        read(&state, &SavedRuns { manifests, storage: &storage })
    }
}
