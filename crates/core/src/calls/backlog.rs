//! The records that have come and not left yet, and the watermarks between them.

use std::collections::VecDeque;
use std::ops::Range;

use highwater_time::{Progress, Timestamp};

use crate::flow::Batch;

/// Records are numbered in the order of their arrival.
pub(super) struct Backlog<T, U> {
    /// The first has not left. A later one that has is `None`.
    entries: VecDeque<Option<Entry<T, U>>>,
    first: u64,
    /// The first for which no call has been made.
    uncalled: u64,
    /// Each with the number of the record after it.
    marks: VecDeque<(u64, Progress)>,
    /// Those that have their result, and may overtake others.
    done: VecDeque<u64>,
    /// How many marks say idle. No record may overtake the one that ends an idleness.
    idle_marks: usize,
    pub sent: Progress,
    pub len: usize,
}

struct Entry<T, U> {
    ts: Timestamp,
    record: T,
    result: Option<U>,
}

impl<T, U> Backlog<T, U> {
    pub fn new() -> Self {
        let (entries, first, uncalled, marks, done, idle_marks, sent, len) = Default::default();
        Self { entries, first, uncalled, marks, done, idle_marks, sent, len }
    }

    fn end(&self) -> u64 {
        self.first + self.entries.len() as u64
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0 && self.marks.is_empty()
    }

    /// The records from the oldest that has not left on.
    pub fn span(&self) -> usize {
        self.entries.len()
    }

    pub fn uncalled(&self) -> usize {
        (self.end() - self.uncalled) as usize
    }

    pub fn extend(&mut self, records: impl ExactSizeIterator<Item = (Timestamp, T)>) {
        self.len += records.len();
        self.entries.extend(records.map(|(ts, record)| Some(Entry { ts, record, result: None })));
    }

    pub fn mark(&mut self, progress: Progress) {
        let end = self.end();
        self.marks.pop_back_if(|(at, last)| *at == end && !last.idle && !progress.idle);
        self.idle_marks += usize::from(progress.idle);
        self.marks.push_back((end, progress));
    }

    /// The numbers of up to `most` records for a new call.
    pub fn next_call(&mut self, most: usize) -> Range<u64> {
        let start = self.uncalled;
        self.uncalled += most.min(self.uncalled()) as u64;
        start..self.uncalled
    }

    pub fn records(&self, numbers: Range<u64>) -> impl Iterator<Item = (Timestamp, &T)> {
        let places = (numbers.start - self.first) as usize..(numbers.end - self.first) as usize;
        self.entries.range(places).flatten().map(|entry| (entry.ts, &entry.record))
    }

    pub fn all(&self) -> impl Iterator<Item = (Timestamp, &T)> {
        self.records(self.first..self.end())
    }

    pub fn complete(&mut self, number: u64, result: U, is_ordered: bool) {
        if let Some(entry) = &mut self.entries[(number - self.first) as usize] {
            entry.result = Some(result);
        }
        if !is_ordered {
            self.done.push_back(number);
        }
    }

    /// Moves the results that may leave to `out`, and returns the watermark that may follow them.
    pub fn take(&mut self, most: usize, out: &mut Batch<U>) -> Option<Progress> {
        let mut leave = |entry: &mut Option<Entry<T, U>>, out: &mut Batch<U>| {
            if let Some(Entry { ts, result: Some(result), .. }) =
                entry.take_if(|it| it.result.is_some())
            {
                out.push((ts, result));
                self.len -= 1;
            }
        };
        while out.len() < most
            && self.idle_marks == 0
            && !self.sent.idle
            && let Some(number) = self.done.pop_front()
        {
            let place = number.checked_sub(self.first);
            place.into_iter().for_each(|place| leave(&mut self.entries[place as usize], out));
        }
        while self.marks.front().is_none_or(|&(at, _)| at > self.first) {
            let first = self.entries.front_mut().filter(|it| it.is_none() || out.len() < most)?;
            leave(first, out);
            self.entries.pop_front_if(|first| first.is_none())?;
            self.first += 1;
        }
        (_, self.sent) = self.marks.pop_front()?;
        self.idle_marks -= usize::from(self.sent.idle);
        Some(self.sent)
    }
}
