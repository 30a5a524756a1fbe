//! Digests results into a count and a checksum that does not depend on their order.

use std::sync::mpsc;

use highwater::sinks::{Sink, SinkContext};
use highwater::{BoxError, Error, Pipeline, Stream, WindowResult};

use crate::records::{GAMMA, mix};

/// A result as the checksum sees it: key, start, end and three values, 0 where unused.
pub(crate) type Row = [u64; 6];

pub(crate) fn window_row<K, V>(key: u64, window: &WindowResult<K, V>, [a, b, c]: [u64; 3]) -> Row {
    [key, window.start.as_millis() as u64, window.end.as_millis() as u64, a, b, c]
}

/// The number that stands for a word in a row (FNV-1a).
pub(crate) fn word_key(word: &str) -> u64 {
    word.bytes()
        .fold(0xCBF2_9CE4_8422_2325, |h, byte| (h ^ u64::from(byte)).wrapping_mul(0x100_0000_01B3))
}

/// What a run produced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The number of results.
    pub results: u64,
    /// The wrapping sum of their digests.
    pub checksum: u64,
}

impl Tally {
    /// Runs the pipeline, with each worker keeping its own tally of `results`.
    pub(crate) fn of<T: Send + 'static>(
        pipeline: Pipeline,
        results: Stream<T>,
        row: impl Fn(T) -> Row + Copy + Send + Sync + 'static,
    ) -> Result<Self, Error> {
        let (done, parts) = mpsc::channel();
        results.sink_per_worker(move |_| TallySink {
            row,
            tally: Self::default(),
            done: done.clone(),
        });
        pipeline.run()?;
        Ok(parts.try_iter().fold(Self::default(), Self::plus))
    }

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self {
            results: self.results + other.results,
            checksum: self.checksum.wrapping_add(other.checksum),
        }
    }
}

struct TallySink<F> {
    row: F,
    tally: Tally,
    done: mpsc::Sender<Tally>,
}

impl<T, F: Fn(T) -> Row + Send + 'static> Sink<T> for TallySink<F> {
    #[inline]
    fn write(&mut self, result: T, _: &SinkContext<'_>) -> Result<(), BoxError> {
        let fields = (self.row)(result).into_iter();
        let h = fields.fold(0u64, |h, field| h.wrapping_add(field).wrapping_mul(GAMMA));
        self.tally = self.tally.plus(Tally { results: 1, checksum: mix(h) });
        Ok(())
    }

    fn finish(&mut self) -> Result<(), BoxError> {
        Ok(self.done.send(self.tally)?)
    }
}
