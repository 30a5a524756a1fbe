//! Keeps a pipeline's sinks off its inputs, and off each other's files.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use crate::connector::{FileKey, Overlap, PathTest, is_regular_or_missing, real_path};
use crate::observe::Node;

/// The files that a pipeline reads and writes.
#[derive(Default)]
pub(crate) struct FileUses {
    pub inputs: Vec<(Arc<Node>, PathTest)>,
    outputs: HashMap<FileKey, Arc<Node>>,
    /// Whether the job may turn out to go on from a checkpoint. Its output is then its own, even
    /// in a subdirectory of its input. A new job might write over an input file there.
    pub may_resume: bool,
    /// Why it is refused if it does not.
    pub problem_if_new: Option<(Arc<Node>, String)>,
}

impl FileUses {
    /// Gives the file at `path` to `sink`, or says why not. Pipes and devices can be shared.
    pub fn claim(&mut self, sink: &Arc<Node>, path: &Path) -> Result<(), String> {
        if !is_regular_or_missing(path) {
            return Ok(());
        }
        for (source, reads) in &self.inputs {
            let problem = format!(
                "{path:?} would be among the input files of {source}; write to another place"
            );
            match reads(path) {
                Overlap::None => {}
                Overlap::LeftOut if self.may_resume => {
                    self.problem_if_new = Some((Arc::clone(sink), problem));
                }
                Overlap::LeftOut | Overlap::Read => return Err(problem),
            }
        }
        // A sink that is made per worker may create its file between two claims.
        let keys = [FileKey::of(path), FileKey::Path(real_path(path))];
        if let Some(other) = keys.iter().find_map(|key| self.outputs.get(key)) {
            let other = match Arc::ptr_eq(other, sink) {
                true => "this sink on another worker".into(),
                false => other.to_string(),
            };
            return Err(format!(
                "{path:?} is also written by {other}; give each a file of its own"
            ));
        }
        self.outputs.extend(keys.map(|key| (key, Arc::clone(sink))));
        Ok(())
    }
}
