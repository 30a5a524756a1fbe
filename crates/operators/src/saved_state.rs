//! A checkpoint's state, read with no job running.

use std::fmt;

use highwater_core::Checkpoints;
use highwater_core::plumbing::LatestCheckpoint;
use highwater_state::{Data, Key};
use highwater_time::BoxError;

use crate::aggregate::{in_places, places};
use crate::keyed::read_keys;
use crate::over::{Totals, total_of};
use crate::process::{ValuesOnly, value_of};
use crate::{Aggregate, Aggregates};

/// The latest checkpoint in a directory. Reading it changes nothing there.
///
/// ```
/// use highwater::{Checkpoints, Pipeline, SavedState, sources};
///
/// # let directory = tempfile::tempdir()?;
/// let checkpoints = Checkpoints::new(directory.path());
/// let pipeline = Pipeline::new().checkpoints(checkpoints.clone());
/// let sales = pipeline.source(sources::iter([('a', 2), ('a', 3)])).id("sales");
/// sales.key_by(|sale| sale.0).running().aggregate(|a| a.sum(|sale| sale.1)).id("totals").discard();
/// pipeline.run()?;
///
/// let mut totals = Vec::new();
/// SavedState::open(&checkpoints)?.for_each_total(
///     "totals",
///     |a| a.sum(|sale: &(char, i32)| sale.1),
///     |key: char, total| totals.push((key, total)),
/// )?;
/// assert_eq!(totals, [('a', 5)]);
/// # Ok::<(), highwater::BoxError>(())
/// ```
pub struct SavedState(LatestCheckpoint);

/// An operator, a source or a sink that has state in a checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SavedOperator {
    /// The id that the program gave it.
    pub id: String,
    /// Its kind and settings, in words.
    pub description: String,
    /// The size of its state, with the files that it shares with other checkpoints.
    pub bytes: u64,
}

impl SavedState {
    /// Reads the latest checkpoint in the directory that these settings name.
    pub fn open(checkpoints: &Checkpoints) -> Result<Self, BoxError> {
        LatestCheckpoint::open(checkpoints).map(Self)
    }

    /// The checkpoint's number.
    pub fn number(&self) -> u64 {
        self.0.number()
    }

    /// All that has state in it.
    pub fn operators(&self) -> Vec<SavedOperator> {
        let own = |(id, what, bytes): (&str, &str, u64)| SavedOperator {
            id: id.into(),
            description: what.into(),
            bytes,
        };
        self.0.parts().map(own).collect()
    }

    /// Hands `take` each key of the process function with this id, and its state. They come in no
    /// order, and need not fit in memory together.
    pub fn for_each_value<K: Key, V: Data>(
        &self,
        id: &str,
        mut take: impl FnMut(K, V),
    ) -> Result<(), BoxError> {
        self.0.read(id, |state, runs| {
            if !state.descriptor.starts_with("a process function") {
                return Err(
                    format!("{id:?} is {}, and no process function", state.descriptor).into()
                );
            }
            read_keys::<K, (), ValuesOnly<V>>(state, runs, &mut |key, state| {
                value_of(state).into_iter().for_each(|value| take(key.clone(), value));
                Ok(())
            })
        })
    }

    /// The same for a [running aggregate](crate::KeyedStream::running). `choose` must give the
    /// aggregate that the job had.
    pub fn for_each_total<K: Key, T: Data, A: Aggregate<T>>(
        &self,
        id: &str,
        choose: impl FnOnce(Aggregates<T>) -> A,
        mut take: impl FnMut(K, A::Out),
    ) -> Result<(), BoxError> {
        let aggregate = choose(Aggregates::new());
        let asked = Totals::descriptor_of(&aggregate);
        self.0.read(id, |state, runs| {
            if places(state.descriptor, &asked).is_none() {
                return Err(format!("{id:?} is {}, and not {asked}", state.descriptor).into());
            }
            in_places(state.descriptor, &asked, || {
                read_keys::<K, T, Totals<A>>(state, runs, &mut |key, total| {
                    total_of(&aggregate, &total).map(|value| take(key, value))
                })
            })
        })
    }
}

impl fmt::Debug for SavedState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SavedState").field(&self.number()).finish()
    }
}
