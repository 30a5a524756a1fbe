//! Windows computed by the user's closures rather than by an [`Aggregate`](crate::Aggregate).

use highwater_core::Data;

use super::{WindowResult, WindowedStream, Windows};
use crate::aggregate::Records;
use crate::{KeySelector, Stream};

impl<T: Data, S: KeySelector<T>, W: Windows<T>> WindowedStream<T, S, W> {
    /// Combines each window's records into one. This is short for [`aggregate`](Self::aggregate)
    /// with [`Aggregates::reduce`](crate::Aggregates::reduce), which has the rules for `combine`.
    pub fn reduce(
        self,
        combine: impl Fn(T, T) -> T + Send + Sync + 'static,
    ) -> Stream<WindowResult<S::Key, T>> {
        self.aggregate(|a| a.reduce(combine))
    }

    /// Folds each window's records into a value. This is short for [`aggregate`](Self::aggregate)
    /// with [`Aggregates::fold`](crate::Aggregates::fold), which has the rules for the closures.
    pub fn fold<V: Data>(
        self,
        create: impl Fn() -> V + Send + Sync + 'static,
        add: impl Fn(&mut V, &T) + Send + Sync + 'static,
        merge: impl Fn(&mut V, &V) + Send + Sync + 'static,
    ) -> Stream<WindowResult<S::Key, V>> {
        self.aggregate(|a| a.fold(create, add, merge))
    }

    /// Calls `f` with all of a window's records, in event-time order, each time the window fires.
    /// Every record is held in memory until its windows are over.
    ///
    /// The order of records with the same timestamp depends on how they arrived. To fix it, or to
    /// see the key and the window's bounds too, aggregate with
    /// [`Aggregates::records`](crate::Aggregates::records) and `map` the results.
    pub fn apply<V: Send + 'static>(
        self,
        f: impl Fn(Vec<T>) -> V + Send + Sync + 'static,
    ) -> Stream<WindowResult<S::Key, V>> {
        self.aggregate(|_| Records { tie_break: |_: &T| (), then: f })
    }
}
