//! A stream whose records are grouped by key.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use highwater_core::plumbing::{Node, Placement};
use highwater_state::{Data, Key};

use super::router::{KeyRouter, MakeCombiner};
use super::selector::{Beside, ByRef, ByValue};
use super::{KeySelector, KeyedInput, KeyedOperator, Order};
use crate::stream::{TableSources, Timing};
use crate::{Either, Stream};

/// A stream grouped by [`Stream::key_by`]. All records with one key go to one worker.
///
/// `S` stands for the closure that picks the key. A function that returns a keyed stream writes
/// `KeyedStream<Request, impl KeySelector<Request, Key = String>>`.
#[must_use = "a keyed stream does nothing without an operator such as `window`"]
pub struct KeyedStream<T, S: KeySelector<T>> {
    stream: Stream<S::Input>,
    selector: Arc<S>,
    routing: Arc<Node>,
    /// Absent until the program chooses.
    order: Option<Order>,
    is_queryable: bool,
}

/// # Grouping
impl<T: Data> Stream<T> {
    /// Groups records by a key that `key` makes, once for each record. For a key that is a part of
    /// the record, [`key_by_ref`](Self::key_by_ref) is faster.
    #[track_caller]
    pub fn key_by<K: Key>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> KeyedStream<T, impl KeySelector<T, Key = K>> {
        KeyedStream::new(self, ByValue(key))
    }

    /// Groups records by a part of them, which `key` points to whenever it is needed. Unlike
    /// [`key_by`](Self::key_by) with a `clone`, this copies a key only when it is new.
    #[track_caller]
    pub fn key_by_ref<K>(
        self,
        key: impl Fn(&T) -> &K + Send + Sync + 'static,
    ) -> KeyedStream<T, impl KeySelector<T, Key = K::Owned>>
    where
        K: ToOwned<Owned: Key> + Hash + Eq + ?Sized + 'static,
    {
        KeyedStream::new(self, ByRef::<K, _>::new(key))
    }
}

impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    #[track_caller]
    pub(crate) fn new(stream: Stream<S::Input>, selector: impl Into<Arc<S>>) -> Self {
        Self {
            routing: stream.new_node("key_by"),
            stream,
            selector: selector.into(),
            order: None,
            is_queryable: false,
        }
    }

    /// Keeps the records for which `keep` holds. They stay grouped, with no further exchange.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        let kept = self.stream.filter(move |input| keep(S::input_record(input)));
        Self {
            order: self.order,
            is_queryable: self.is_queryable,
            ..Self::new(kept, self.selector)
        }
    }

    /// Turns each record into another, which keeps its key. There is no further exchange.
    ///
    /// ```
    /// # use highwater::{Pipeline, sources};
    /// # let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([('a', 5), ('a', -1), ('a', 2)]))
    ///     .key_by(|sale| sale.0)
    ///     .map(|sale| sale.1)
    ///     .filter(|&amount| amount > 0)
    ///     .count_window(2)
    ///     .aggregate(|a| a.sum(|amount| *amount))
    ///     .for_each(|total| assert_eq!((total.key, total.value), ('a', 7)));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    #[track_caller]
    pub fn map<U: Data>(
        self,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> KeyedStream<U, impl KeySelector<U, Key = S::Key>> {
        let (order, is_queryable, sides) = (self.order, self.is_queryable, self.selector.sides());
        let selector = Beside::<S::Key, U> { sides, key_of: Box::new(|_| None) };
        KeyedStream::<U, Beside<S::Key, U>> {
            order,
            is_queryable,
            ..KeyedStream::new(self.with_keys(0, f), selector)
        }
    }

    /// Has the next operator see each key's records and timers in the order of event time. That is
    /// the default for [`process_with`](Self::process_with) and after [`connect`](Self::connect),
    /// and this gives it to closures, count windows and deduplication.
    ///
    /// A record waits until the watermark has passed it. Records with one timestamp come in the order
    /// of their arrival, but the first of two connected streams comes first, and all come before the
    /// timers for that time. A record behind the watermark does not wait. Time windows and joins
    /// need no order, and ignore this.
    pub fn in_time_order(self) -> Self {
        Self { order: Some(Order::EventTime), ..self }
    }

    /// Has the next operator see records as they arrive, without waiting for the watermark. A record
    /// can then overtake an earlier one, or a timer.
    pub fn in_arrival_order(self) -> Self {
        Self { order: Some(Order::Arrival), ..self }
    }

    /// Lets [`JobHandle::state`](highwater_core::JobHandle::state) read the next operator's state
    /// while the job runs. A window then sees each record by itself, which makes it slower.
    pub fn queryable(self) -> Self {
        Self { is_queryable: true, ..self }
    }

    /// Puts two streams with one type of key together, so that one function and its state serve
    /// both. This stream's records are [`Either::Left`].
    ///
    /// The watermark is that of a [union](Stream::union). If both have event time, each key's records
    /// come [in its order](Self::in_time_order).
    #[track_caller]
    pub fn connect<U: Data, R: KeySelector<U, Key = S::Key>>(
        self,
        other: KeyedStream<U, R>,
    ) -> KeyedStream<Either<T, U>, impl KeySelector<Either<T, U>, Key = S::Key>> {
        let order = self.order.or(other.order).or(Some(Order::EventTimeIfAny));
        KeyedStream { order, ..self.beside(other) }
    }

    /// Two keyed streams as one, so that the channels of both reach a single watermark merge.
    #[track_caller]
    #[expect(clippy::type_complexity, reason = "it is the type that `connect` hides")]
    pub(crate) fn beside<U: Data, R: KeySelector<U, Key = S::Key>>(
        self,
        other: KeyedStream<U, R>,
    ) -> KeyedStream<Either<T, U>, Beside<S::Key, Either<T, U>>> {
        let is_queryable = self.is_queryable || other.is_queryable;
        let (left, right) = (Arc::clone(&self.selector), Arc::clone(&other.selector));
        let both =
            self.with_keys(0, Either::Left).union(other.with_keys(left.sides(), Either::Right));
        let selector = Beside {
            sides: left.sides().saturating_add(right.sides()),
            key_of: Box::new(move |record: &Either<T, U>| match record {
                Either::Left(record) => left.key_of(record),
                Either::Right(record) => right.key_of(record),
            }),
        };
        KeyedStream { is_queryable, ..KeyedStream::new(both, selector) }
    }

    /// As [`Stream::as_table`].
    pub(crate) fn as_table(&mut self) -> TableSources {
        self.stream.as_table()
    }

    pub(crate) fn timing(&self) -> Timing {
        self.stream.timing()
    }

    /// Each record with its key and its side, which counts from `first_side`.
    #[track_caller]
    fn with_keys<U: Data>(
        self,
        first_side: u8,
        f: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> Stream<(S::Key, u8, U)> {
        let selector = self.selector;
        self.stream.map(move |input| {
            let (key, side, record) = selector.split(selector.route(input));
            (key, side.saturating_add(first_side), f(record))
        })
    }

    /// Sends each record to the worker that owns its key, as the input of a new operator.
    #[track_caller]
    pub(crate) fn attach(self, kind: &'static str) -> KeyedInput<T, S> {
        let Self { stream, selector, routing, order, is_queryable } = self;
        let placement =
            if S::IS_CONSTANT { Placement::FirstWorker } else { Placement::EveryWorker };
        let combiner = MakeCombiner::default();
        let parts = (Arc::clone(&selector), Arc::clone(&combiner));
        let input = stream.attach(kind).exchange(&routing, placement, move |build| {
            let (selector, combiner) = parts.clone();
            KeyRouter::<T, S> { selector, hasher: build.settings.hasher(), combiner }
        });
        let input = input.across_processes(placement).follow_processing_time();
        KeyedInput { input, selector, combiner, order, is_queryable }
    }

    /// Runs an operator that needs no settings from the job.
    #[doc(hidden)]
    #[track_caller]
    pub fn run_operator<O: KeyedOperator<S::Key, T> + Clone>(
        self,
        kind: &'static str,
        operator: O,
    ) -> Stream<O::Out> {
        let keyed = self.attach(kind);
        keyed.input.require_event_time();
        keyed.apply(Order::Arrival, None, move |_| operator.clone())
    }
}

impl<T: Data, S: KeySelector<T>> Clone for KeyedStream<T, S> {
    fn clone(&self) -> Self {
        Self {
            stream: self.stream.clone(),
            routing: Arc::clone(&self.routing),
            selector: Arc::clone(&self.selector),
            ..*self
        }
    }
}

impl<T, S: KeySelector<T>> fmt::Debug for KeyedStream<T, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("KeyedStream").field(&self.stream).finish()
    }
}
