//! Brings an instance its saved state, and takes its state to the next checkpoint.

use std::sync::Arc;

use highwater_state::plumbing::{KeyHasher, Listing, StateReader, StateWriter};
use highwater_time::BoxError;

use super::{Build, Event, Step};
use crate::checkpoint::{INPUTS, Part};
use crate::observe::Node;

/// A kind of state that a stand-in needs too, for the operators after it.
pub(super) const MISSED_INPUT: &str = "missed input";

/// One instance's link to one kind of its operator's state.
pub(crate) struct StateHandle {
    /// Without chunks.
    label: Part,
    saved: Option<Arc<Part>>,
    /// Whether no instance has saved state. A stand-in gets none either way.
    pub is_new: bool,
    discarded_fields: Vec<String>,
    hasher: KeyHasher,
    instance: usize,
    instances: usize,
}

impl StateHandle {
    /// There is none in a job without checkpoints.
    pub fn new(node: &Node, kind: &str, descriptor: String, build: &mut Build<'_>) -> Option<Self> {
        Self::accepting(node, kind, descriptor, &|_| false, build)
    }

    /// Also takes state that was saved under another descriptor, if it `accepts` that.
    pub fn accepting(
        node: &Node,
        kind: &str,
        descriptor: String,
        accepts: &dyn Fn(&str) -> bool,
        build: &mut Build<'_>,
    ) -> Option<Self> {
        if kind == "operator" {
            node.description.get_or_init(|| descriptor.clone());
        }
        let (id, saved) = build.restore.as_mut()?.claim(node, kind, &descriptor, accepts)?;
        let label = Part { id, kind: kind.into(), descriptor, ..Part::default() };
        let hasher = build.settings.hasher();
        let is_new = saved.is_none();
        let saved =
            saved.filter(|_| [INPUTS, MISSED_INPUT].contains(&kind) || !build.is_stand_in());
        let (instance, instances) = build.place();
        let discarded_fields = build.settings.discarded_fields().to_vec();
        Some(Self { label, saved, is_new, discarded_fields, hasher, instance, instances })
    }

    pub fn discarded_fields(&self) -> &[String] {
        &self.discarded_fields
    }

    /// Reads the saved state, if there is any, and lets go of it.
    pub fn restore<R>(
        &mut self,
        read: impl FnOnce(&StateReader<'_>) -> Result<R, BoxError>,
    ) -> Result<Option<R>, BoxError> {
        let restored = self.saved().as_ref().map(read).transpose();
        self.let_go();
        restored
    }

    pub fn saved(&self) -> Option<StateReader<'_>> {
        let Self { instance, instances, .. } = *self;
        let (part, hasher) = (self.saved.as_ref()?, self.hasher.clone());
        let discarded_fields = &self.discarded_fields;
        Some(StateReader {
            descriptor: &part.descriptor,
            chunks: &part.chunks,
            manifests: &part.manifests,
            discarded_fields,
            hasher,
            instance,
            instances,
        })
    }

    pub fn let_go(&mut self) {
        self.saved = None;
    }

    pub fn save(
        &self,
        step: &Step<'_>,
        write: impl FnOnce(&mut StateWriter) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut writer = StateWriter::default();
        write(&mut writer)?;
        self.hand_in(step, writer);
        Ok(())
    }

    pub fn hand_in_listing(&self, step: &Step<'_>, listing: Listing) {
        step.requests.tell(Event::Listed(Box::new((self.label.clone(), listing))));
    }

    pub fn hand_in(&self, step: &Step<'_>, writer: StateWriter) {
        step.requests.tell(Event::Saved(Part { chunks: vec![writer.bytes], ..self.label.clone() }));
    }
}
