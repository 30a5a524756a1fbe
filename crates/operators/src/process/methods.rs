//! The methods that run a process function on a keyed stream.

use highwater_core::Data;
use highwater_time::BoxError;

use super::{Process, ProcessContext, StateSetup, TimeToLive};
use crate::{KeySelector, KeyedStream, Stream};

/// # Your own state and timers
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Calls `f` for each record, with its key's state and a context that takes the results.
    ///
    /// The state starts as `None`, and stays until `f` sets it back to that. The stream needs no
    /// timestamps, and no record is late. Records come as they arrive, unless the stream is
    /// [connected](Self::connect) or [in time order](Self::in_time_order). An error stops the job.
    /// For timers, see [`process_with`](Self::process_with).
    ///
    /// ```
    /// # use highwater::{Pipeline, sinks, sources};
    /// # let (pipeline, totals) = (Pipeline::new().workers(1), sinks::Collector::new());
    /// pipeline
    ///     .source(sources::iter([('a', 1), ('b', 5), ('a', 2)]))
    ///     .key_by(|sale| sale.0)
    ///     .process(|total: &mut Option<u64>, sale, cx| {
    ///         let total = total.get_or_insert(0);
    ///         *total += sale.1;
    ///         cx.emit((*cx.key(), *total));
    ///         Ok(())
    ///     })
    ///     .sink(totals.clone());
    /// pipeline.run()?;
    /// assert_eq!(totals.take(), [('a', 1), ('b', 5), ('a', 3)]);
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn process<V: Data, O: Send + 'static>(
        self,
        f: impl Fn(&mut Option<V>, T, &mut ProcessContext<'_, S::Key, O>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Stream<O> {
        StateSetup::new(self).process(f)
    }

    /// Like [`process`](Self::process), with state that expires.
    #[track_caller]
    pub fn process_expiring<V: Data, O: Send + 'static>(
        self,
        time_to_live: TimeToLive,
        f: impl Fn(&mut Option<V>, T, &mut ProcessContext<'_, S::Key, O>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Stream<O> {
        StateSetup::new(self).process_expiring(time_to_live, f)
    }

    /// Like [`process`](Self::process), for a function that has timers too. On a stream with event
    /// time, it sees each key's records and timers [in that order](Self::in_time_order).
    #[track_caller]
    pub fn process_with<P: Process<S::Key, T>>(self, function: P) -> Stream<P::Out> {
        StateSetup::new(self).process_with(function)
    }
}
