//! Files that keep a checkpoint from counting until the program has received its records.
//!
//! A job that ends cannot wait for a channel's receiver, which may read only afterwards, and cannot
//! store its records. So it marks its checkpoint before it writes it, and the receiver removes the
//! mark with the last record. A start removes the checkpoints that are still marked.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read};
use std::path::PathBuf;
use std::sync::Arc;

use highwater_time::BoxError;
use parking_lot::Mutex;

use super::files::{self, failure};
use super::format::Unusable;
use super::names::{WHOLE, mark_name, name_of, number_in, number_in_mark};
use super::{Checkpoints, Directory, OTHER_SINKS, SINK};

/// The contents of a mark, if all exactly-once output of the checkpoint can be taken back.
const CAN_ROLL_BACK: &[u8] = b"can roll back";

/// Access to the marks, without the directory's lock.
#[derive(Clone)]
pub(crate) struct Marks {
    directory: Arc<Mutex<io::Result<Box<dyn Directory>>>>,
    path: PathBuf,
}

impl Marks {
    pub fn new(config: &Checkpoints) -> Self {
        let path = config.directory.clone();
        Self { directory: Arc::new(Mutex::new(config.disk.share(&path))), path }
    }

    /// Returns the mark's name once it is durable.
    pub fn add(&self, number: u64, can_roll_back: bool) -> Result<String, BoxError> {
        let (name, contents) = (new_name(number), if can_roll_back { CAN_ROLL_BACK } else { b"" });
        self.with(|directory| directory.write(&name, &[contents]).and_then(|()| directory.sync()))?;
        Ok(name)
    }

    /// Fails if a restart has already removed the checkpoint.
    pub fn remove(&self, name: &str) -> Result<(), BoxError> {
        self.with(|directory| directory.remove(name).and_then(|()| directory.sync()))
    }

    /// Whether any process has one.
    pub fn exist(&self) -> Result<bool, BoxError> {
        self.with(exist)
    }

    fn with<R>(
        &self,
        work: impl FnOnce(&mut dyn Directory) -> io::Result<R>,
    ) -> Result<R, BoxError> {
        let outcome = match &mut *self.directory.lock() {
            Ok(directory) => work(&mut **directory),
            Err(cause) => Err(cause.kind().into()),
        };
        let place = || format!("cannot note in {:?} whether a channel was read", self.path);
        outcome.map_err(|cause| failure(place(), cause))
    }
}

fn new_name(number: u64) -> String {
    mark_name(number, RandomState::new().hash_one(number))
}

pub(super) fn exist(directory: &mut dyn Directory) -> io::Result<bool> {
    Ok(directory.list()?.iter().any(|name| number_in_mark(name).is_some()))
}

/// The newest checkpoint that is marked, but has committed output which would be repeated.
pub(super) fn irreversible(
    directory: &mut dyn Directory,
    names: &[String],
) -> io::Result<Option<u64>> {
    let marks = names.iter().filter_map(|name| Some((number_in_mark(name)?, name)));
    let mut numbers: Vec<_> = names.iter().filter_map(|name| number_in(name, WHOLE)).collect();
    numbers.sort_unstable();
    for &number in numbers.iter().rev() {
        let Some((_, mark)) = marks.clone().find(|&(marked, _)| marked == number) else { break };
        let mut contents = Vec::new();
        directory.read(mark)?.0.read_to_end(&mut contents)?;
        if contents != CAN_ROLL_BACK && may_have_transactions(directory, number)? {
            return Ok(Some(number));
        }
    }
    Ok(None)
}

fn may_have_transactions(directory: &mut dyn Directory, number: u64) -> io::Result<bool> {
    match files::read(directory, number) {
        Ok(whole) => Ok(whole.parts.iter().any(|it| [SINK, OTHER_SINKS].contains(&&*it.kind))),
        Err(Unusable::Io(cause)) => Err(cause),
        Err(_) => Ok(true),
    }
}

/// Removes the marks among `names` with their checkpoints, and returns the numbers of those.
pub(super) fn remove_marked(
    directory: &mut dyn Directory,
    names: &[String],
) -> io::Result<Vec<u64>> {
    let mut removed = Vec::new();
    for (number, name) in names.iter().filter_map(|name| Some((number_in_mark(name)?, name))) {
        // The receiver may be reading still. Under a new name, it cannot make the checkpoint count.
        let taken = new_name(number);
        if was_there(directory.rename(name, &taken))? {
            if was_there(directory.remove(&name_of(number, WHOLE)))? {
                tracing::info!(number, "a channel was not read, so its records come again");
            }
            directory.sync()?;
            directory.remove(&taken)?;
            removed.push(number);
        }
    }
    Ok(removed)
}

fn was_there(outcome: io::Result<()>) -> io::Result<bool> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
        other => other.map(|()| true),
    }
}
