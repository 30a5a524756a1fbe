//! The stages of the windowed jobs, which timely and Renoir each run in an operator of their own.

use std::hash::Hash;

use compact_str::CompactString;
use hashbrown::HashMap;

use crate::state::{CountSum, CountSumMax, Panes, Sessions, Sliding};
use crate::{Event, Line, word_key};

/// Key, window start, window end and aggregates.
pub type Row = (u64, u64, u64, [u64; 3]);
/// A key's aggregate in the pane that starts at this time.
pub type Partial<K, A> = (K, u64, A);

pub trait Stage<In>: Clone + Send + 'static {
    type Out;

    fn add(&mut self, record: In);

    fn close(&mut self, watermark: u64, emit: impl FnMut(Self::Out));
}

/// Aggregates each pane before the exchange.
#[derive(Clone)]
pub struct Local<K, A>(Panes<HashMap<K, A>>);

impl<K, A> Local<K, A> {
    pub fn new(width: u64) -> Self {
        Self(Panes::new(width))
    }

    fn drain(&mut self, watermark: u64, mut emit: impl FnMut(Partial<K, A>)) {
        self.0.close(watermark, |start, pane| {
            pane.drain().for_each(|(key, part)| emit((key, start, part)))
        });
    }
}

macro_rules! local_of_events {
    ($aggregate:ty) => {
        impl Stage<Event> for Local<u64, $aggregate> {
            type Out = Partial<u64, $aggregate>;

            #[inline]
            fn add(&mut self, event: Event) {
                self.0.at(event.time).entry(event.key).or_default().add(event.value);
            }

            fn close(&mut self, watermark: u64, emit: impl FnMut(Self::Out)) {
                self.drain(watermark, emit);
            }
        }
    };
}

local_of_events!(CountSum);
local_of_events!(CountSumMax);

impl Stage<Line> for Local<CompactString, u64> {
    type Out = Partial<CompactString, u64>;

    #[inline]
    fn add(&mut self, line: Line) {
        let pane = self.0.at(line.time);
        for word in line.text.split_ascii_whitespace() {
            *pane.raw_entry_mut().from_key(word).or_insert_with(|| (word.into(), 0)).1 += 1;
        }
    }

    fn close(&mut self, watermark: u64, emit: impl FnMut(Self::Out)) {
        self.drain(watermark, emit);
    }
}

/// Tumbling windows after the exchange.
#[derive(Clone)]
pub struct Tumbling<K, A>(Local<K, A>);

impl<K: Hash + Eq, A> Tumbling<K, A> {
    pub fn new(size: u64) -> Self {
        Self(Local::new(size))
    }
}

impl Stage<Partial<u64, CountSum>> for Tumbling<u64, CountSum> {
    type Out = Row;

    #[inline]
    fn add(&mut self, (key, time, part): Partial<u64, CountSum>) {
        self.0.0.at(time).entry(key).or_default().merge(part);
    }

    fn close(&mut self, watermark: u64, mut emit: impl FnMut(Row)) {
        let size = self.0.0.width();
        self.0.drain(watermark, |(key, start, all)| emit((key, start, start + size, all.fields())));
    }
}

impl Stage<Event> for Tumbling<u64, CountSum> {
    type Out = Row;

    #[inline]
    fn add(&mut self, event: Event) {
        self.0.add(event);
    }

    fn close(&mut self, watermark: u64, emit: impl FnMut(Row)) {
        Stage::<Partial<u64, CountSum>>::close(self, watermark, emit);
    }
}

impl Stage<Partial<CompactString, u64>> for Tumbling<CompactString, u64> {
    type Out = Row;

    #[inline]
    fn add(&mut self, (word, start, count): Partial<CompactString, u64>) {
        *self.0.0.at(start).entry(word).or_default() += count;
    }

    fn close(&mut self, watermark: u64, mut emit: impl FnMut(Row)) {
        let size = self.0.0.width();
        self.0.drain(watermark, |(word, start, n)| {
            emit((word_key(&word), start, start + size, [n, 0, 0]))
        });
    }
}

impl Stage<Partial<u64, CountSumMax>> for Sliding {
    type Out = Row;

    #[inline]
    fn add(&mut self, (key, start, part): Partial<u64, CountSumMax>) {
        self.at(key, start).merge(part);
    }

    fn close(&mut self, watermark: u64, mut emit: impl FnMut(Row)) {
        self.close(watermark, |key, start, end, fields| emit((key, start, end, fields)));
    }
}

impl Stage<Event> for Sessions {
    type Out = Row;

    #[inline]
    fn add(&mut self, event: Event) {
        self.add(event.key, event.time, event.value);
    }

    fn close(&mut self, watermark: u64, mut emit: impl FnMut(Row)) {
        self.close(watermark, |key, start, end, fields| emit((key, start, end, fields)));
    }
}
