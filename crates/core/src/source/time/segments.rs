//! A batch, cut wherever a watermark must go between two of its records.

use std::collections::VecDeque;
use std::{mem, vec};

use highwater_time::{Progress, Timestamp, Watermark};

use crate::flow::{Batch, Signal};

pub(crate) struct Segments<T> {
    /// What is left of records that are leaving in several segments. It comes before `records`.
    leaving: vec::IntoIter<(Timestamp, T)>,
    records: Batch<T>,
    /// Each with the number of the batch's records that go before it.
    cuts: VecDeque<(usize, Signal)>,
    taken: usize,
    /// The last signal's watermark, if it was that of an active stream.
    sent: Option<Watermark>,
}

impl<T> Segments<T> {
    pub fn new() -> Self {
        Self {
            leaving: Default::default(),
            records: Vec::new(),
            cuts: VecDeque::new(),
            taken: 0,
            sent: None,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0 && self.cuts.is_empty()
    }

    /// How many records wait.
    pub fn len(&self) -> usize {
        self.leaving.len() + self.records.len()
    }

    /// Takes the next records, and leaves an empty buffer in their place.
    pub fn load(&mut self, batch: &mut Batch<T>) {
        if self.records.is_empty() {
            mem::swap(&mut self.records, batch)
        } else {
            self.records.append(batch)
        }
    }

    /// Puts a signal after `at` of the records that are loaded next.
    pub fn cut(&mut self, at: usize, signal: Signal) {
        let at = self.taken + self.len() + at;
        match (self.cuts.back_mut(), signal) {
            // A watermark directly behind another says all that the first did.
            (Some((last_at, Signal::Progress(last))), Signal::Progress(new))
                if *last_at == at && last.idle == new.idle =>
            {
                *last = new
            }
            _ => self.cuts.push_back((at, signal)),
        }
    }

    /// Takes watermarks to put after `at` of the records that are loaded next.
    pub fn cut_at(&mut self, at: usize) -> impl FnMut(Progress) {
        move |progress| self.cut(at, Signal::Progress(progress))
    }

    /// Drops each cut whose watermark is as good as the one before it, or if it is the last, moves it
    /// to the end. Otherwise a stream with many late records would fall into tiny batches.
    pub fn drop_needless_cuts(&mut self, tells_apart: impl Fn(Watermark, Watermark) -> bool) {
        let (mut before, mut left, end) = (self.sent, self.cuts.len(), self.taken + self.len());
        self.cuts.retain_mut(|(at, signal)| {
            left -= 1;
            let now = active_at(*signal);
            let is_needed = before.zip(now).is_none_or(|(a, b)| tells_apart(a, b));
            if is_needed {
                before = now;
            } else {
                *at = end;
            }
            is_needed || left == 0
        });
    }

    /// Starts a restored stream. What was queued on the way to its progress says nothing more.
    pub fn resume_at(&mut self, progress: Progress) {
        self.cuts.retain(|(_, signal)| matches!(signal, Signal::Highest(_)));
        self.cuts.push_back((0, Signal::Restored(progress)));
    }

    /// Moves the next segment into the empty `batch`, and returns what follows it.
    pub fn next(&mut self, batch: &mut Batch<T>) -> Option<Signal> {
        let cut = self.cuts.pop_front();
        let count = cut.map_or(self.len(), |(at, _)| at - self.taken);
        if count == self.records.len() && self.leaving.len() == 0 {
            mem::swap(batch, &mut self.records);
        } else {
            batch.extend(self.leaving.by_ref().take(count));
            if batch.len() < count {
                self.leaving = mem::take(&mut self.records).into_iter();
                batch.extend(self.leaving.by_ref().take(count - batch.len()));
            }
        }
        self.taken = if self.is_empty() { 0 } else { self.taken + count };
        cut.map(|(_, signal)| signal).inspect(|&signal| self.sent = active_at(signal))
    }
}

fn active_at(signal: Signal) -> Option<Watermark> {
    match signal {
        Signal::Progress(Progress { watermark, idle: false }) => watermark,
        _ => None,
    }
}
