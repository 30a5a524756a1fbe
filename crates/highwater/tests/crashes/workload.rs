//! A random input, a pipeline over it, and its results worked out without the runtime.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use fastrand::Rng;
use highwater::testing::{TestInput, TestSource};
use highwater::{
    ListState, Pipeline, Session, Sliding, Timestamp, Tumbling, WatermarkStrategy, WindowResult,
};
use serde::{Deserialize, Serialize};

use crate::ledger::LedgerSink;

/// In seconds.
const LAG: i64 = 4;
const WINDOW: i64 = 10;
const EVENTS: ListState<Event> = ListState::new("events");

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Event {
    key: u8,
    /// Even, so that none is exactly one odd gap after another.
    second: i64,
    amount: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Row {
    OnTime(Event),
    Late(Event),
    /// A key's running count.
    Nth(u8, usize),
    Window(Total),
    Session(Total),
}

/// The key, the start, the end and the sum.
type Total = (u8, i64, i64, u64);

pub struct Workload {
    inputs: Vec<TestInput<Event>>,
    /// What each partition has yet to be given. `None` is its end.
    coming: Vec<VecDeque<Option<Event>>>,
    slide: i64,
    gap: i64,
    /// Whether records wait for the watermark, counts are lengths of lists, and totals are sorted.
    is_ordered: bool,
    pub expected: Vec<Row>,
}

fn seconds(count: i64) -> Duration {
    Duration::from_secs(count as u64)
}

impl Workload {
    pub fn new(rng: &mut Rng) -> Self {
        let keys = rng.u8(1..=8);
        let mut coming = vec![VecDeque::new(); rng.usize(1..=4)];
        for partition in &mut coming {
            let mut front = 10;
            for _ in 0..rng.usize(..40) {
                front += rng.i64(0..=2);
                let second = 2 * (front - rng.i64(0..=4));
                let amount = rng.u32(..).into();
                partition.push_back(Some(Event { key: rng.u8(..keys), second, amount }));
            }
            partition.push_back(None);
        }
        let inputs = coming.iter().map(|_| TestInput::new()).collect();
        let (slide, gap) = (if rng.bool() { WINDOW } else { WINDOW / 2 }, 2 * rng.i64(1..=5) + 1);
        let mut workload =
            Self { inputs, coming, slide, gap, is_ordered: rng.bool(), expected: Vec::new() };
        workload.expected = workload.model();
        workload
    }

    /// Gives a random partition its next few entries.
    pub fn feed(&mut self, rng: &mut Rng) {
        let index = rng.usize(..self.inputs.len());
        self.feed_partition(index, rng.usize(1..=3));
    }

    pub fn feed_the_rest(&mut self) {
        (0..self.inputs.len()).for_each(|index| self.feed_partition(index, usize::MAX));
    }

    fn feed_partition(&mut self, index: usize, count: usize) {
        let (input, coming) = (&self.inputs[index], &mut self.coming[index]);
        for entry in coming.drain(..count.min(coming.len())) {
            match entry {
                Some(event) => input.send_at(event, Timestamp::from_secs(event.second).unwrap()),
                None => input.end(),
            }
        }
    }

    pub fn build(&self, pipeline: &Pipeline, [records, totals]: [LedgerSink<Row>; 2]) {
        let total = |r: WindowResult<u8, u64>| (r.key, r.start.as_secs(), r.end.as_secs(), r.value);
        let (on_time, late) = pipeline
            .source(TestSource::new(&self.inputs))
            .id("events")
            .watermarks(WatermarkStrategy::bounded_out_of_orderness(seconds(LAG)))
            .split_late();
        let keyed = || on_time.clone().key_by(|event| event.key);
        let is_ordered = self.is_ordered;
        let counts = if is_ordered { keyed().in_time_order() } else { keyed() }
            .process(move |count: &mut Option<usize>, event, cx| {
                let mut nth = *count.insert(count.unwrap_or(0) + 1);
                if is_ordered {
                    let mut events = cx.list(&EVENTS)?;
                    events.push(event);
                    nth = events.iter().count();
                }
                cx.emit(Row::Nth(event.key, nth));
                Ok(())
            })
            .id("counts");
        let windows = if self.slide == WINDOW {
            keyed().window(Tumbling::of(seconds(WINDOW))).aggregate(|a| a.sum(|event| event.amount))
        } else {
            let sliding = Sliding::of(seconds(WINDOW), seconds(self.slide));
            keyed().window(sliding).aggregate(|a| a.sum(|event| event.amount))
        };
        let windows = windows.id("windows").map(move |result| Row::Window(total(result)));
        let sessions = keyed()
            .window(Session::with_gap(seconds(self.gap)))
            .aggregate(|a| a.sum(|event| event.amount))
            .id("sessions")
            .map(move |result| Row::Session(total(result)));
        let rows = on_time.map(Row::OnTime).union(late.map(Row::Late)).union(counts);
        rows.sink_exactly_once(records).id("records");
        let both = windows.union(sessions);
        let both = if is_ordered { both.sort_by_time(Row::clone).id("sorted") } else { both };
        both.sink_exactly_once(totals).id("totals");
    }

    fn model(&self) -> Vec<Row> {
        let (mut rows, mut on_time) = (Vec::new(), Vec::new());
        for partition in &self.coming {
            let mut highest = 0;
            for &event in partition.iter().flatten() {
                highest = highest.max(event.second);
                if event.second < highest - LAG {
                    rows.push(Row::Late(event));
                } else {
                    on_time.push(event);
                }
            }
        }
        on_time.sort();
        let sum = |events: &[Event]| events.iter().map(|event| event.amount).sum();
        for events in on_time.chunk_by(|a, b| a.key == b.key) {
            let key = events[0].key;
            rows.extend(events.iter().copied().map(Row::OnTime));
            rows.extend((1..=events.len()).map(|count| Row::Nth(key, count)));
            let mut windows = BTreeMap::new();
            for event in events {
                let starts = event.second - WINDOW + 1..=event.second;
                for start in starts.filter(|start| start % self.slide == 0) {
                    *windows.entry(start).or_insert(0) += event.amount;
                }
            }
            rows.extend(windows.iter().map(|(&at, &sum)| Row::Window((key, at, at + WINDOW, sum))));
            for session in events.chunk_by(|a, b| b.second - a.second < self.gap) {
                let end = session[session.len() - 1].second + self.gap;
                rows.push(Row::Session((key, session[0].second, end, sum(session))));
            }
        }
        rows.sort();
        rows
    }
}
