//! Where a process function's state comes from: seeds, and checkpoints of an earlier type.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use highwater_state::Data;
use highwater_time::BoxError;
use parking_lot::Mutex;

use super::function::FromFn;
use super::key_state::KeyState;
use super::operator::{Processor, descriptor};
use super::{Process, ProcessContext, TimeToLive};
use crate::keyed::{Order, Origins, ReadOld, Seeds, restore_whole};
use crate::{KeySelector, KeyedStream, Stream};

/// Stands for any process function with this state, where only the stored form matters.
pub(crate) type ValuesOnly<V> = Processor<Nothing<V>, 0>;

pub(crate) struct Nothing<V>(PhantomData<fn(V)>);

impl<K, T, V: Data> Process<K, T> for Nothing<V> {
    type State = V;
    type Out = ();

    fn on_record(
        &self,
        _: &mut Option<V>,
        _: T,
        _: &mut ProcessContext<'_, K, ()>,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

pub(crate) fn value_of<V>(state: KeyState<V, 0>) -> Option<V> {
    state.value
}

/// # State from elsewhere
impl<T: Data, S: KeySelector<T>> KeyedStream<T, S> {
    /// Gives the next process function these keys and their state, before its first record. The
    /// iterator is read only if no checkpoint has that function's state. In a cluster, each process
    /// must have the same.
    ///
    /// ```
    /// # use highwater::{Pipeline, sources};
    /// # let pipeline = Pipeline::new();
    /// pipeline
    ///     .source(sources::iter([('a', 5)]))
    ///     .key_by(|payment| payment.0)
    ///     .seed([('a', 100), ('b', 20)])
    ///     .process(|balance, payment, cx| {
    ///         cx.emit(*balance.insert(balance.unwrap_or(0) - payment.1));
    ///         Ok(())
    ///     })
    ///     .for_each(|balance| assert_eq!(balance, 95));
    /// pipeline.run()?;
    /// # Ok::<(), highwater::Error>(())
    /// ```
    pub fn seed<V: Data>(
        self,
        all: impl IntoIterator<Item = (S::Key, V), IntoIter: Send + 'static>,
    ) -> StateSetup<T, S, V> {
        StateSetup::new(self).seed(all)
    }

    /// Has the next process function take over state that was saved as version `version`, in the type
    /// `Old`. State starts as version 0, and this makes it version `version + 1`. Timers, lists and
    /// maps stay as they are.
    pub fn migrate_from<Old: Data, V: Data>(
        self,
        version: u32,
        convert: impl Fn(Old) -> V + Send + Sync + 'static,
    ) -> StateSetup<T, S, V> {
        StateSetup::new(self).migrate_from(version, convert)
    }

    /// Says which version the next process function's state is, once no migration is needed any more.
    pub fn state_version<V: Data>(self, version: u32) -> StateSetup<T, S, V> {
        StateSetup { version, ..StateSetup::new(self) }
    }
}

type SeedIterator<K, V> = Box<dyn Iterator<Item = (K, V)> + Send>;

/// With the version that it reads.
type Migration<T, S, V> = (u32, ReadOld<T, S, KeyState<V, 0>>);

/// A keyed stream with seeds or migrations for state `V`. Finish it with a process function.
#[must_use = "this does nothing without `process`"]
pub struct StateSetup<T, S: KeySelector<T>, V> {
    stream: KeyedStream<T, S>,
    seeds: Option<SeedIterator<S::Key, V>>,
    migrations: Vec<Migration<T, S, V>>,
    version: u32,
}

impl<T: Data, S: KeySelector<T>, V: Data> StateSetup<T, S, V> {
    pub(super) fn new(stream: KeyedStream<T, S>) -> Self {
        Self { stream, seeds: None, migrations: Vec::new(), version: 0 }
    }

    /// As [`KeyedStream::seed`]. Of two seeds for one key, the later counts.
    pub fn seed(
        mut self,
        all: impl IntoIterator<Item = (S::Key, V), IntoIter: Send + 'static>,
    ) -> Self {
        self.seeds = Some(Box::new(self.seeds.take().into_iter().flatten().chain(all)));
        self
    }

    /// As [`KeyedStream::migrate_from`]. Each version is converted straight to the present type.
    pub fn migrate_from<Old: Data>(
        mut self,
        version: u32,
        convert: impl Fn(Old) -> V + Send + Sync + 'static,
    ) -> Self {
        let read: ReadOld<T, S, KeyState<V, 0>> = Arc::new(move |selector, state, runs, add| {
            restore_whole::<T, S, ValuesOnly<Old>>(selector, state, runs, &mut |key, old| {
                add(key, KeyState::new(old.value.map(&convert), old.schedule))
            })
        });
        self.migrations.push((version, read));
        self.version = self.version.max(version.saturating_add(1));
        self
    }

    /// As [`KeyedStream::process`].
    #[track_caller]
    pub fn process<O: Send + 'static>(
        self,
        f: impl Fn(&mut Option<V>, T, &mut ProcessContext<'_, S::Key, O>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Stream<O> {
        self.run::<_, 0>(Order::Arrival, FromFn { f, time_to_live: None, types: PhantomData })
    }

    /// As [`KeyedStream::process_expiring`]. A seed's time to live starts with its key's first record.
    #[track_caller]
    pub fn process_expiring<O: Send + 'static>(
        self,
        time_to_live: TimeToLive,
        f: impl Fn(&mut Option<V>, T, &mut ProcessContext<'_, S::Key, O>) -> Result<(), BoxError>
        + Send
        + Sync
        + 'static,
    ) -> Stream<O> {
        let time_to_live = Some(time_to_live);
        self.run::<_, 0>(Order::Arrival, FromFn { f, time_to_live, types: PhantomData })
    }

    /// As [`KeyedStream::process_with`].
    #[track_caller]
    pub fn process_with<P: Process<S::Key, T, State = V>>(self, function: P) -> Stream<P::Out> {
        self.run::<_, 5>(Order::EventTimeIfAny, function)
    }

    #[track_caller]
    fn run<P: Process<S::Key, T, State = V>, const NEAR: usize>(
        self,
        usual: Order,
        function: P,
    ) -> Stream<P::Out> {
        let Self { stream, seeds, migrations, version } = self;
        let (keyed, time_to_live) = (stream.attach("process"), function.time_to_live());
        if let Some(TimeToLive::EventTime(_)) = time_to_live {
            keyed.input.require_event_time();
        }
        let migration = |(version, read): Migration<T, S, V>| {
            let read: ReadOld<T, S, KeyState<V, NEAR>> =
                Arc::new(move |selector, state, runs, add| {
                    read(selector, state, runs, &mut |key, it| {
                        add(key, KeyState::new(it.value, it.schedule))
                    })
                });
            (descriptor(time_to_live, version), read)
        };
        let seeds =
            seeds.map(|all| all.map(|(key, value)| (key, KeyState::new(Some(value), None))));
        let origins = Origins {
            seeds: seeds.map(|all| Arc::new(Mutex::new(Seeds::new(all)))),
            migrations: migrations.into_iter().map(migration).collect(),
        };
        let (function, timing) = (Arc::new(function), keyed.input.timing.clone());
        keyed.apply_from(origins, usual, None, move |build| {
            Processor::<P, NEAR>::new(
                Arc::clone(&function),
                (time_to_live, version),
                &timing,
                build,
            )
        })
    }
}

impl<T, S: KeySelector<T>, V> fmt::Debug for StateSetup<T, S, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateSetup").field("version", &self.version).finish_non_exhaustive()
    }
}
