//! Orders a stream by event time.
//!
//! Ties are broken only when the watermark has passed them or they go to disk, so no tie-break value
//! is held while a record waits.

use std::marker::PhantomData;
use std::sync::Arc;
use std::time::Duration;

use highwater_core::plumbing::{Batch, Build, Operator, Output, StateStats};
use highwater_state::Data;
use highwater_state::plumbing::{
    AnyItems, Items, Listing, SavedRuns, StateReader, StateWriter, Storage, Waiting, sort_by_time,
    take, wait_for,
};
use highwater_time::{BoxError, Clock, Timestamp, Watermark};

pub(super) struct Sort<T: Data, K: Ord + Send + 'static> {
    waiting: Waiting<AnyItems<T, K>>,
    storage: Storage,
    watermark: Watermark,
    /// Whether late records pass, and an idle input lets all out.
    keeps_all: bool,
    is_flushing: bool,
}

struct Ranked<T, F>(Arc<F>, PhantomData<fn(T)>);

impl<T: Data, K: Ord + Send + 'static, F: Fn(&T) -> K + Send + Sync + 'static> Items
    for Ranked<T, F>
{
    type Item = T;
    type Rank = K;

    fn order(&self, _: &T) -> u64 {
        0
    }

    fn rank(&self, record: &T) -> K {
        self.0(record)
    }

    fn sort(&self, records: &mut [(Timestamp, T)]) {
        sort_by_time(records, |_| 0);
        let ties = records.chunk_by_mut(|a, b| a.0 == b.0).filter(|ties| ties.len() > 1);
        ties.for_each(|ties| ties.sort_by_cached_key(|(_, record)| self.0(record)));
    }

    fn encode(&self, record: &T, to: &mut StateWriter) -> Result<(), BoxError> {
        to.put::<T>(record)
    }

    fn decode(&self, mut bytes: &[u8], discarded_fields: &[String]) -> Result<T, BoxError> {
        take(&mut bytes, discarded_fields)
    }
}

impl<T: Data, K: Ord + Send + 'static> Sort<T, K> {
    pub fn new(
        tie_break: Arc<impl Fn(&T) -> K + Send + Sync + 'static>,
        keeps_all: bool,
        build: &Build<'_>,
    ) -> Self {
        let storage = build.storage();
        let waiting = Waiting::new(Box::new(Ranked(tie_break, PhantomData)) as Box<_>, &storage);
        let watermark = Watermark::at(Timestamp::MIN);
        Self { waiting, storage, watermark, keeps_all, is_flushing: false }
    }
}

impl<T: Data, K: Ord + Send + 'static> Operator for Sort<T, K> {
    type In = T;
    type Out = T;
    type Late = ();

    fn heeds_idleness(&self) -> bool {
        true
    }

    fn process(&mut self, input: &mut Batch<T>, out: &mut Output<T, ()>) -> Result<(), BoxError> {
        self.waiting.hold_on_time(input, self.watermark);
        for (ts, record) in input.drain(..) {
            if self.keeps_all {
                out.push(ts, record);
            } else {
                out.late(ts, ());
            }
        }
        Ok(())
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

    fn descriptor(&self) -> Option<String> {
        Some("a sort by time".into())
    }

    fn save(&mut self, state: &mut StateWriter) -> Result<Option<Listing>, BoxError> {
        let mut listing = Listing::new(&self.storage).with_layout(self.storage.layout::<Self>(()));
        self.waiting.list(&mut listing)?;
        self.waiting.numbered().try_for_each(|entry| state.put::<(Timestamp, u64, T)>(&entry))?;
        Ok(Some(listing).filter(|it| !it.is_empty()))
    }

    fn restore(&mut self, state: &StateReader<'_>) -> Result<(), BoxError> {
        let saved = SavedRuns { manifests: state.manifests, storage: &self.storage };
        let is_usable = saved.have_layout(self.storage.layout::<Self>(()));
        // There is only one instance, whatever the number of workers.
        self.waiting.restore((&saved, is_usable), state.entries().collect::<Result<_, _>>()?)
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn go_idle(&mut self) {
        self.is_flushing = self.keeps_all;
    }

    fn resume(&mut self, out: &mut Output<T, ()>) -> Result<bool, BoxError> {
        let up_to = if self.is_flushing { Watermark::END } else { self.watermark };
        while out.room() > 0 {
            if self.waiting.release(up_to, out.room(), &mut out.records)? == 0 {
                self.is_flushing = false;
                return self.waiting.fit().map(|()| true);
            }
        }
        Ok(false)
    }

    fn due_in(&self, _: &Clock) -> Option<Duration> {
        self.waiting.account.is_over().then_some(Duration::ZERO)
    }
}
