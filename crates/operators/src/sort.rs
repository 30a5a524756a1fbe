//! Orders a stream by event time.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use highwater_core::Data;
use highwater_core::plumbing::{Batch, Operator, Output, StateReader, StateWriter};
use highwater_time::{BoxError, Timestamp, Watermark};

pub(crate) struct Sort<T, K, F> {
    tie_break: Arc<F>,
    held: BinaryHeap<Held<T, K>>,
    arrivals: u64,
    watermark: Watermark,
}

struct Held<T, K> {
    rank: (Timestamp, K, u64),
    record: T,
}

/// Stored for each record, with its timestamp and its number in order of arrival.
type Entry<T> = (Timestamp, u64, T);

impl<T, K: Ord, F> Sort<T, K, F> {
    pub fn new(tie_break: Arc<F>) -> Self {
        Self {
            tie_break,
            held: BinaryHeap::new(),
            arrivals: 0,
            watermark: Watermark::at(Timestamp::MIN),
        }
    }
}

impl<T: Data, K, F> Operator for Sort<T, K, F>
where
    K: Ord + Send + 'static,
    F: Fn(&T) -> K + Send + Sync + 'static,
{
    type In = T;
    type Out = T;
    type Late = ();

    fn process(&mut self, input: &mut Batch<T>, out: &mut Output<T, ()>) -> Result<(), BoxError> {
        for (ts, record) in input.drain(..) {
            if self.watermark.has_passed(ts) {
                out.late(ts, ());
            } else {
                self.arrivals += 1;
                self.held
                    .push(Held { rank: (ts, (self.tie_break)(&record), self.arrivals), record });
            }
        }
        Ok(())
    }

    fn shape(&self) -> Option<String> {
        Some("a sort by time".into())
    }

    fn save(&self, state: &mut StateWriter) -> Result<(), BoxError> {
        self.held.iter().try_for_each(|Held { rank: (ts, _, arrival), record }| {
            state.put::<Entry<T>>(&(ts, arrival, record))
        })
    }

    fn restore(&mut self, state: &StateReader<'_>) -> Result<(), BoxError> {
        // There is only one instance, whatever the number of workers.
        for entry in state.entries::<Entry<T>>() {
            let (ts, arrival, record) = entry?;
            self.arrivals = self.arrivals.max(arrival);
            self.held.push(Held { rank: (ts, (self.tie_break)(&record), arrival), record });
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Watermark) {
        self.watermark = watermark;
    }

    fn resume(&mut self, out: &mut Output<T, ()>) -> Result<bool, BoxError> {
        while let Some(first) = self.held.peek_mut()
            && self.watermark.has_passed(first.rank.0)
        {
            if out.room() == 0 {
                return Ok(false);
            }
            let Held { rank, record } = PeekMut::pop(first);
            out.push(rank.0, record);
        }
        Ok(true)
    }
}

/// Reversed, as the heap gives its greatest first.
impl<T, K: Ord> Ord for Held<T, K> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.rank.cmp(&self.rank)
    }
}

impl<T, K: Ord> PartialOrd for Held<T, K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T, K: Ord> PartialEq for Held<T, K> {
    fn eq(&self, other: &Self) -> bool {
        self.rank == other.rank
    }
}

impl<T, K: Ord> Eq for Held<T, K> {}
