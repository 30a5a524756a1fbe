//! The methods that change or order records.

use std::sync::Arc;

use highwater_core::Data;
use highwater_core::plumbing::{Batch, Output, Placement};
use highwater_time::BoxError;

use super::Stream;
use super::sort::Sort;
use super::stateless::{Emitter, FlatMap, PerBatch, keep_if, map_into};

/// # One record at a time
///
/// Results keep the timestamp of the record they came from.
impl<T: Send + 'static> Stream<T> {
    /// Turns each record into another.
    #[track_caller]
    pub fn map<U: Send + 'static>(self, f: impl Fn(T) -> U + Send + Sync + 'static) -> Stream<U> {
        self.per_batch("map", move |input, out| {
            map_into(input, &mut out.records, &f);
            Ok(())
        })
    }

    /// Turns each record into another. An error stops the job.
    #[track_caller]
    pub fn try_map<U: Send + 'static>(
        self,
        f: impl Fn(T) -> Result<U, BoxError> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.per_batch("try_map", move |input, out| {
            input.drain(..).try_for_each(|(ts, record)| f(record).map(|new| out.push(ts, new)))
        })
    }

    /// Keeps the records for which `keep` is true.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        self.per_batch("filter", move |input, out| {
            keep_if(input, &keep);
            std::mem::swap(input, &mut out.records);
            Ok(())
        })
    }

    /// Turns each record into another, or into nothing.
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        f: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> Stream<U> {
        self.per_batch("filter_map", move |input, out| {
            out.records.extend(input.drain(..).filter_map(|(ts, record)| Some((ts, f(record)?))));
            Ok(())
        })
    }

    /// Turns each record into any number of others. The iterator is only advanced as there is room
    /// for its items, so it may be of any length.
    #[track_caller]
    pub fn flat_map<I>(self, f: impl Fn(T) -> I + Send + Sync + 'static) -> Stream<I::Item>
    where
        I: IntoIterator<Item: Send + 'static, IntoIter: Send + 'static> + 'static,
    {
        let f = Arc::new(f);
        self.attach("flat_map").apply(None, move |_| FlatMap::new(Arc::clone(&f)))
    }

    /// Like [`flat_map`](Self::flat_map), for items that are cut from a borrowed record, such as
    /// the words of a line. All items of one record are held in memory at once.
    #[track_caller]
    pub fn flat_map_with<U: Send + 'static>(
        self,
        f: impl Fn(T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> Stream<U> {
        self.per_batch("flat_map_with", move |input, out| {
            out.fill_from(input, |ts, record, out| {
                f(record, &mut Emitter::new(&mut out.records, ts));
                Ok(())
            })
        })
    }

    /// Shows each record to `f`, and passes it on.
    #[track_caller]
    pub fn inspect(self, f: impl Fn(&T) + Send + Sync + 'static) -> Self {
        self.per_batch("inspect", move |input, out| {
            input.iter().for_each(|(_, record)| f(record));
            std::mem::swap(input, &mut out.records);
            Ok(())
        })
    }

    #[track_caller]
    fn per_batch<U: Send + 'static>(
        self,
        kind: &'static str,
        f: impl Fn(&mut Batch<T>, &mut Output<U, ()>) -> Result<(), BoxError> + Send + Sync + 'static,
    ) -> Stream<U> {
        let f = Arc::new(f);
        self.attach(kind).apply(None, move |_| PerBatch::new(Arc::clone(&f)))
    }
}

/// # Gathering and ordering
impl<T: Data> Stream<T> {
    /// Brings all records to one worker, and in a cluster to process 0. A sink that follows, with no
    /// `key_by` between, runs only there.
    #[track_caller]
    pub fn gather(self) -> Self {
        let input = self.attach("gather").gather(Placement::FirstWorker);
        let input = input.across_processes(Placement::FirstWorker);
        input.output(input.ports.clone(), "records")
    }

    /// Orders the whole stream by timestamp, then by `tie_break`, then by arrival.
    ///
    /// Each record is held until the watermark passes it. One that arrives behind the watermark is
    /// dropped and counted as late; call [`split_late`](Self::split_late) first to keep those. The
    /// order lasts up to the next `key_by` or `union`.
    #[track_caller]
    pub fn sort_by_time<K: Ord + Send + 'static>(
        self,
        tie_break: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Self {
        let mut input = self.attach("sort_by_time");
        input.hold_results();
        input.require_event_time();
        let tie_break = Arc::new(tie_break);
        let input = input
            .gather(Placement::FirstWorker)
            .across_processes(Placement::FirstWorker)
            .follow_processing_time();
        input.apply(None, move |build| Sort::new(Arc::clone(&tie_break), false, build))
    }
}
