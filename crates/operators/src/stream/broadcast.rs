//! Small state that every worker has a copy of.
//!
//! The updates are put in order on one worker, so that all copies take them in the same order.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Batch, Build, Operator, Output, Placement, Router, StateStats};
use highwater_state::Data;
use highwater_state::plumbing::{
    Items, Listing, SavedRuns, StateReader, StateWriter, Storage, Waiting, take, wait_for,
};
use highwater_time::{BoxError, Clock, Timestamp, Watermark};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::sort::Sort;
use super::{Either, Stream, TableSources};

type Apply<B, U> = Arc<dyn Fn(&mut B, U) + Send + Sync>;

/// State `B` that every worker sees, and that a stream of updates `U` changes.
/// [`Stream::broadcast`] makes it, and [`Stream::join_broadcast`] uses it.
#[must_use = "a broadcast does nothing without `join_broadcast`"]
pub struct Broadcast<U, B> {
    updates: Stream<U>,
    sources: TableSources,
    initial: B,
    apply: Apply<B, U>,
}

impl<U, B> Broadcast<U, B> {
    /// Lets records wait for the updates' watermark however long it takes. That suits updates that
    /// come all the time.
    pub fn wait_for_table(mut self) -> Self {
        self.sources.stalling = None;
        self
    }
}

/// # Broadcasts
impl<T: Data> Stream<T> {
    /// Makes this stream the updates of some small state, such as rules or a side file. The state
    /// starts as `initial`, and `apply` changes it for each update, in the order of event time.
    ///
    /// A stream that ends needs no timestamps. Its updates then all come first. One that may be quiet
    /// for long needs an idle timeout, as [a table](crate::AsOfJoin) does.
    #[track_caller]
    pub fn broadcast<B: Data>(
        mut self,
        initial: B,
        apply: impl Fn(&mut B, T) + Send + Sync + 'static,
    ) -> Broadcast<T, B> {
        let sources = self.as_table();
        Broadcast { updates: self, sources, initial, apply: Arc::new(apply) }
    }

    /// Calls `f` for each record, with the broadcast state as it was at the record's timestamp, and
    /// sends on what it returns. The records need no key, and stay on their worker.
    ///
    /// A record waits for the watermark of both streams, and is late if it is behind that. To keep
    /// late records, call [`split_late`](Self::split_late) first. A late update still counts.
    ///
    /// ```
    /// use std::collections::HashMap;
    ///
    /// use highwater::{Pipeline, Timestamp, WatermarkStrategy, sinks, sources};
    ///
    /// let (pipeline, named) = (Pipeline::new(), sinks::Collector::new());
    /// let cities = pipeline
    ///     .source(sources::iter([(1, "Oslo".to_owned())]))
    ///     .broadcast(HashMap::new(), |cities, (id, name)| _ = cities.insert(id, name));
    /// pipeline
    ///     .source(sources::iter([(1, 10), (2, 20)]))
    ///     .try_timestamps(|visit| Ok(Timestamp::from_secs(visit.1)?))
    ///     .watermarks(WatermarkStrategy::monotonous())
    ///     .join_broadcast(cities, |visit, cities| cities.get(&visit.0).cloned())
    ///     .sink(named.clone());
    /// pipeline.run()?;
    /// assert_eq!(named.take(), ["Oslo"]);
    /// # Ok::<(), highwater::BoxError>(())
    /// ```
    #[track_caller]
    pub fn join_broadcast<U: Data, B: Data, I: IntoIterator<Item: Send + 'static>>(
        self,
        broadcast: Broadcast<U, B>,
        f: impl Fn(T, &B) -> I + Send + Sync + 'static,
    ) -> Stream<I::Item> {
        let Broadcast { updates, mut sources, initial, apply } = broadcast;
        let updates = updates.attach("broadcast").gather(Placement::FirstWorker);
        let updates = updates.across_processes(Placement::FirstWorker);
        let ordered = updates.apply(None, |build| Sort::new(Arc::new(|_: &U| ()), true, build));
        let records = self.timing();
        sources.inputs = ordered.ports.len();
        let both = ordered.map(Either::Left).union(self.map(Either::Right));

        let input = both.attach("join_broadcast");
        input.node.lend_id(&updates.node, "updates");
        let node = Arc::clone(&input.node);
        let mut input =
            input.exchange(&node, Placement::EveryWorker, |build| ToAll(build.place().0));
        sources.check(&mut input, records);
        input.hold_results();
        let (f, initial) = (Arc::new(f), Arc::new(Mutex::new(initial)));
        input.across_processes(Placement::EveryWorker).apply(None, move |build| {
            Joiner::new(initial.lock().clone(), Arc::clone(&apply), Arc::clone(&f), build)
        })
    }
}

impl<U, B> fmt::Debug for Broadcast<U, B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Broadcast").field(&self.updates).finish()
    }
}

/// Sends updates to every receiver, and records to the one with this number.
struct ToAll(usize);

impl<U: Clone, T> Router<Either<U, T>> for ToAll {
    type Out = Either<U, T>;

    fn route(&mut self, batch: &mut Batch<Self::Out>, buffers: &mut [Batch<Self::Out>]) {
        let own = self.0 % buffers.len();
        for (ts, item) in batch.drain(..) {
            match item {
                Either::Left(update) => {
                    buffers.iter_mut().for_each(|it| it.push((ts, Either::Left(update.clone()))));
                }
                record => buffers[own].push((ts, record)),
            }
        }
    }
}

/// A waiting record has no key, so it carries an order that tells who takes it after a restart.
struct Placed<T>(PhantomData<fn(T)>);

impl<T: Data> Items for Placed<T> {
    type Item = (u64, T);
    type Rank = ();

    fn order(&self, (order, _): &(u64, T)) -> u64 {
        *order
    }

    fn rank(&self, _: &(u64, T)) {}

    fn encode(&self, item: &(u64, T), to: &mut StateWriter) -> Result<(), BoxError> {
        to.put::<(u64, T)>(item)
    }

    fn decode(&self, mut bytes: &[u8], discarded: &[String]) -> Result<(u64, T), BoxError> {
        take(&mut bytes, discarded)
    }
}

/// The names are stored.
#[derive(Serialize, Deserialize)]
enum Entry<B, U, T> {
    State(B),
    Update(Timestamp, U),
    Waiting(Timestamp, u64, T),
}

type Stored<B, U, T> = Entry<B, U, (u64, T)>;

struct Joiner<T: Data, U, B, F> {
    state: B,
    updates: VecDeque<(Timestamp, U)>,
    apply: Apply<B, U>,
    f: Arc<F>,
    waiting: Waiting<Placed<T>>,
    released: Batch<(u64, T)>,
    storage: Storage,
    watermark: Watermark,
}

impl<T: Data, U, B, F> Joiner<T, U, B, F> {
    fn new(state: B, apply: Apply<B, U>, f: Arc<F>, build: &Build<'_>) -> Self {
        let (storage, watermark) = (build.storage(), Watermark::at(Timestamp::MIN));
        let waiting = Waiting::new(Placed(PhantomData), &storage);
        let (updates, released) = Default::default();
        Self { state, updates, apply, f, waiting, released, storage, watermark }
    }

    fn apply_while(&mut self, is_due: impl Fn(Timestamp) -> bool) {
        while let Some((_, update)) = self.updates.pop_front_if(|(ts, _)| is_due(*ts)) {
            (self.apply)(&mut self.state, update);
        }
    }
}

impl<T: Data, U: Data, B: Data, I, F> Operator for Joiner<T, U, B, F>
where
    I: IntoIterator<Item: Send + 'static>,
    F: Fn(T, &B) -> I + Send + Sync + 'static,
{
    type In = Either<U, T>;
    type Out = I::Item;
    type Late = ();

    fn process(
        &mut self,
        input: &mut Batch<Self::In>,
        out: &mut Output<I::Item, ()>,
    ) -> Result<(), BoxError> {
        let (order, mut records) = (self.storage.first_order(), Vec::with_capacity(input.len()));
        for (ts, item) in input.drain(..) {
            let is_late = self.watermark.has_passed(ts);
            match item {
                Either::Left(update) => {
                    out.partly_late += usize::from(is_late && order == 0);
                    let place = self.updates.partition_point(|(time, _)| *time <= ts);
                    self.updates.insert(place, (ts, update));
                }
                Either::Right(_) if is_late => out.late(ts, ()),
                Either::Right(record) => records.push((ts, (order, record))),
            }
        }
        self.waiting.expect(&records);
        records.into_iter().for_each(|(ts, record)| self.waiting.push(ts, record));
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn resume(&mut self, out: &mut Output<I::Item, ()>) -> Result<bool, BoxError> {
        let watermark = self.watermark;
        if self.released.is_empty() {
            self.waiting.release(watermark, out.room().max(1), &mut self.released)?;
        }
        let mut run = std::mem::take(&mut self.released);
        out.fill_from(&mut run, |ts, (_, record), out| {
            self.apply_while(|time| time <= ts);
            out.records.extend((self.f)(record, &self.state).into_iter().map(|it| (ts, it)));
            Ok(())
        })?;
        self.released = run;
        if !self.released.is_empty() || self.waiting.has_passed(watermark) {
            return Ok(false);
        }
        self.apply_while(|time| watermark.has_passed(time));
        self.waiting.fit().map(|()| true)
    }

    fn descriptor(&self) -> Option<String> {
        Some("a join with a broadcast".into())
    }

    fn save(&mut self, to: &mut StateWriter) -> Result<Option<Listing>, BoxError> {
        let mut listing = Listing::new(&self.storage).with_layout(self.storage.layout::<Self>(()));
        self.waiting.list(&mut listing)?;
        let mut put = |entry: Entry<&B, &U, &(u64, T)>| to.put::<Stored<B, U, T>>(&entry);
        if self.storage.has_order(0) {
            put(Entry::State(&self.state))?;
            self.updates.iter().try_for_each(|(ts, update)| put(Entry::Update(*ts, update)))?;
        }
        self.waiting.numbered().try_for_each(|(ts, n, it)| put(Entry::Waiting(ts, n, it)))?;
        Ok(Some(listing).filter(|it| !it.is_empty()))
    }

    fn restore(&mut self, from: &StateReader<'_>) -> Result<(), BoxError> {
        let mut records = Vec::new();
        for entry in from.entries::<Stored<B, U, T>>() {
            match entry? {
                Entry::State(state) => self.state = state,
                Entry::Update(ts, update) => self.updates.push_back((ts, update)),
                Entry::Waiting(ts, number, record) => {
                    records
                        .extend(self.storage.has_order(record.0).then_some((ts, number, record)));
                }
            }
        }
        let saved = SavedRuns { manifests: from.manifests, storage: &self.storage };
        self.waiting.restore((&saved, saved.have_layout(self.storage.layout::<Self>(()))), records)
    }

    fn state_stats(&self) -> StateStats {
        StateStats {
            waits_for: self.waiting.earliest().and_then(|ts| wait_for(ts, self.watermark)),
            waiting_records: self.waiting.len(),
            memory_bytes: self.waiting.account.bytes,
            disk_bytes: self.waiting.disk_bytes(),
            disk_wait: self.storage.waited(),
            ..StateStats::default()
        }
    }

    fn due_in(&self, _: &Clock) -> Option<Duration> {
        self.waiting.account.is_over().then_some(Duration::ZERO)
    }
}
