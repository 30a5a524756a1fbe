//! Matches a checkpoint's state to a pipeline's operators, by id.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Part;
use crate::error::Error;
use crate::observe::Node;

/// The kind of state that is only an input's watermark. It needs no id and no owner.
pub(crate) const INPUTS: &str = "inputs";

/// The kind of a part that is one of the program's own settings. Its id is the setting's name.
const SETTING: &str = "setting";

/// The parts that store a program's own settings.
pub(crate) fn setting_parts(settings: &BTreeMap<String, String>) -> Vec<Part> {
    let part = |(name, value): (&String, &String)| Part {
        id: name.clone(),
        kind: SETTING.into(),
        descriptor: value.clone(),
        ..Part::default()
    };
    settings.iter().map(part).collect()
}

type Name = (String, String);

/// The state that a job with checkpoints starts from.
pub(crate) struct Restore {
    /// Whether there was a checkpoint.
    pub is_resuming: bool,
    parts: BTreeMap<Name, Arc<Part>>,
    claimed: BTreeSet<Name>,
    /// The operators that have state but no id.
    without_ids: Vec<String>,
    problem: Option<Error>,
}

fn consent(id: &str) -> String {
    format!("allow the loss with `Checkpoints::discard_state({id:?})`")
}

impl Restore {
    pub fn new(
        parts: Option<Vec<Part>>,
        discarded: &[String],
        settings: &BTreeMap<String, String>,
    ) -> Self {
        let is_resuming = parts.is_some();
        let (saved, parts): (Vec<_>, _) =
            parts.into_iter().flatten().partition(|part| part.kind == SETTING);
        let problem = saved.iter().find_map(|Part { id, descriptor: old, .. }| {
            let new = settings.get(id).filter(|&new| new != old)?;
            let problem = format!(
                "the checkpoint was made with {id} {old}, but it is now {new}; change it back, or \
                 start anew with another checkpoint directory"
            );
            Some(Error::invalid(None, problem))
        });
        let kept = parts.into_iter().filter(|part| !discarded.contains(&part.id));
        let parts =
            kept.map(|part| ((part.id.clone(), part.kind.clone()), Arc::new(part))).collect();
        Self { is_resuming, parts, claimed: BTreeSet::new(), without_ids: Vec::new(), problem }
    }

    pub fn claim(
        &mut self,
        node: &Node,
        kind: &str,
        descriptor: &str,
        accepts: &dyn Fn(&str) -> bool,
    ) -> Option<(String, Option<Arc<Part>>)> {
        let Some(id) = node.id() else {
            let operator = node.to_string();
            if kind != INPUTS && !self.without_ids.contains(&operator) {
                self.without_ids.push(operator);
            }
            return None;
        };
        let name = (id.clone(), kind.to_owned());
        let saved = self.parts.get(&name).cloned();
        if let Some(saved) = saved
            .as_ref()
            .filter(|saved| saved.descriptor != descriptor && !accepts(&saved.descriptor))
        {
            let (old, consent) = (&saved.descriptor, consent(&id));
            let problem = format!(
                "its saved state is for {old}, but it is now {descriptor}; change it back, or {consent}"
            );
            self.problem.get_or_insert(Error::invalid(Some(node.to_string()), problem));
        }
        self.claimed.insert(name);
        Some((id, saved))
    }

    /// Once every task has been built: why the checkpoint and the pipeline do not fit, if so.
    /// Only process 0 has every sink, so only it can tell that some state has no owner.
    pub fn check(self, is_first: bool) -> Result<(), Error> {
        if let [first, others @ ..] = &self.without_ids[..] {
            let mut problem = "it has state, which checkpoints find by id; add `.id(\"a name\")` \
                               directly after it"
                .to_owned();
            if !others.is_empty() {
                problem += &format!(", and after {}", others.join(", "));
            }
            return Err(Error::invalid(Some(first.clone()), problem));
        }
        let is_orphan = |name: &Name| is_first && name.1 != INPUTS && !self.claimed.contains(name);
        let orphan = self.parts.iter().find(|(name, _)| is_orphan(name)).map(|((id, _), part)| {
            let (descriptor, consent) = (&part.descriptor, consent(id));
            let problem = format!(
                "the checkpoint holds state with the id {id:?}, for {descriptor}, that no operator claims; \
                 give that id to the operator that had it, or {consent}"
            );
            Error::invalid(None, problem)
        });
        self.problem.or(orphan).map_or(Ok(()), Err)
    }
}
